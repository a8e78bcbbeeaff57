"""Tiles as GeoJSON, with the properties that QuPath 0.4 and later import."""

import json
from typing import BinaryIO

import numpy as np
from matplotlib.cm import ScalarMappable

from milpipe.models.heatmap.tiles import ScoredSlide

_TILE = (
    '{{"type":"Feature","geometry":{{"type":"Polygon","coordinates":[[[{0},{1}],[{2},{1}],[{2},{3}],[{0},{3}],'
    '[{0},{1}]]]}},"properties":{{"objectType":"tile","color":[{4},{5},{6}],"measurements":{{{7}:{8:.6g}}}}}}}'
)


def write_geojson(slide: ScoredSlide, scale: ScalarMappable, pixel_size: float, file: BinaryIO) -> None:
    """Write a square for each tile, with its score and its colour. Coordinates are divided by `pixel_size`."""
    bounds = np.hstack([slide.corners, slide.corners + slide.tile_size]) / pixel_size
    bounds = bounds.astype(np.int64) if (bounds % 1 == 0).all() else bounds.round(6)
    colours, name = scale.to_rgba(slide.scores, bytes=True)[:, :3], json.dumps(slide.subject)
    rows = zip(bounds.tolist(), colours.tolist(), slide.scores.tolist(), strict=True)
    features = ",\n".join(_TILE.format(*square, *colour, name, score) for square, colour, score in rows)
    file.write(f'{{"type":"FeatureCollection","features":[\n{features}\n]}}\n'.encode())
