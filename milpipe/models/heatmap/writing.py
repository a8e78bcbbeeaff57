"""`write_heatmaps`: from a model and its data to a folder of pictures and GeoJSON files."""

import hashlib
import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from milpipe.data.labels import class_position
from milpipe.errors import InputError, option
from milpipe.locations import is_remote, location, protect_inputs, replacing, storage
from milpipe.models.fitted import FittedModel
from milpipe.models.heatmap.geojson import write_geojson
from milpipe.models.heatmap.picture import colour_scale, write_picture
from milpipe.models.heatmap.thumbnails import image_files, match_thumbnails, placed
from milpipe.models.heatmap.tiles import from_own_zero, require_coordinates, scored_slides, slide_rows, title_of
from milpipe.models.reading import input_files, new_data
from milpipe.progress import steps

log = logging.getLogger(__name__)

_MOST_NAME_BYTES = 180
_RESERVED_ON_WINDOWS = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?"


def write_heatmaps(
    model: FittedModel,
    data: Any,
    folder: str | PathLike[str],
    *,
    thumbnails: str | PathLike[str] | None = None,
    downsample: float | None = None,
    tile_size: float | None = None,
    pixel_size: float | None = None,
    show: Any = None,
    limits: tuple[float, float] | None = None,
    overwrite: bool = False,
    protect: Iterable[str | Path] = (),
    **reading: Any,
) -> dict[str, Path]:
    """Write a PNG and a GeoJSON file of the instance scores of each slide, on one colour scale.

    Parameters
    ----------
    model : FittedModel
        Its method must score instances.
    data : path, dataset's name, data frame or Dataset
        Bags with coordinates: x to the right and y downwards. A bag that joins files gets a heatmap for each.
    folder : path
        Where the files go. They are named like the slides, with a checksum added to a name that is unsafe or taken.
    thumbnails : path, optional
        A folder of images that each show a whole slide and are named like it, or one such image. Bags that were made
        from pictures are drawn over those.
    downsample : float, optional
        A slide's width, in the unit of the coordinates, divided by its thumbnail's. By default the feature files must
        record the slide's size, or the tiles must cover the whole picture.
    tile_size : float, optional
        The side of a tile, in the unit of the coordinates. By default it is the one that the files record, or else
        the distance between neighbouring tiles.
    pixel_size : float, optional
        The size of the slides' pixels in the unit of the coordinates, such as 0.25 for micrometres at 40×. The
        GeoJSON is then in pixels, as QuPath needs.
    show : label, optional
        Of many classes or labels, the one whose scores are drawn. By default it is each bag's highest-scoring one.
    limits : (float, float), optional
        The scores at the two ends of the colour bar, for comparing maps from several calls.
    overwrite : bool, default False
        Replace heatmaps that exist. An input is never replaced.
    protect : list of paths
        Further files that count as inputs, such as the model's.
    **reading
        The options of `read_bags`.

    Returns
    -------
    dict
        The path of each slide's PNG, by the slide's name. The GeoJSON file differs from it only in its suffix.

    Examples
    --------
    >>> import tempfile
    >>> import milpipe
    >>> slides = milpipe.load_dataset("slides", n_bags=10, min_size=20, max_size=30, n_features=8)
    >>> model = milpipe.fit_model(slides, "Attention", folds=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pictures = milpipe.write_heatmaps(model, slides.take([0]), folder)
    ...     sorted(path.suffix for path in next(iter(pictures.values())).parent.iterdir())
    ['.geojson', '.png']
    """
    _check_numbers(limits, downsample=downsample, tile_size=tile_size, pixel_size=pixel_size)
    if downsample is not None and thumbnails is None:
        raise InputError(f"{option('downsample')} is the scale of {option('thumbnails')}, and there are none.")
    inputs = list(map(location, protect))
    output = _shown_output(model, show)
    dataset = replace(new_data(data, reading, model.layout, labelled=False), failed={})
    require_coordinates(dataset)
    names = [title_of(dataset, name) for name, _, _ in slide_rows(dataset)]
    place = location(str(folder))
    images: list[Path | None] = [None] * len(names)
    if thumbnails is None and "image" in dataset.columns and dataset.origins is not None:
        images = [dataset.origins[rows.start] for _, _, rows in slide_rows(dataset)]
        inputs += filter(None, images)
    elif thumbnails is not None:
        thumbnails = Path(thumbnails).expanduser()
        images, inputs = match_thumbnails(thumbnails, names), inputs + image_files(thumbnails)
        if thumbnails.resolve() == place.resolve():
            raise InputError(f"{folder} holds the thumbnails, which are an input. Choose another folder for the maps.")
    outputs = [(place / f"{stem}.png", place / f"{stem}.geojson") for stem in file_stems(names)]
    _check_outputs(
        place, [path for pair in outputs for path in pair], [*inputs, *input_files(data, reading)], overwrite
    )

    found = from_own_zero(model.predictions(dataset, instances=True), model.threshold)
    slides = scored_slides(found, output, tile_size)
    backgrounds = [
        placed(image, slide, downsample) if image else None for image, slide in zip(images, slides, strict=True)
    ]
    if pixel_size is None and any(slide.about.in_microns for slide in slides):
        log.warning("The coordinates are in micrometres. QuPath needs pixels: pass %s too.", option("pixel_size"))
    signed = model.target.kind in ("binary", "multiclass", "multilabel")
    scale = colour_scale(slides, signed, limits)
    for slide, background, (picture, shapes) in steps(list(zip(slides, backgrounds, outputs, strict=True))):
        with storage(place), replacing(picture) as png, replacing(shapes) as geojson:
            write_picture(slide, scale, signed, background, png)
            write_geojson(slide, scale, pixel_size or 1, geojson)
    log.info("Wrote %s heatmaps to %s, on a scale from %.3g to %.3g.", f"{len(slides):,}", folder, *scale.get_clim())
    keys = names if len(set(names)) == len(names) else [picture.stem for picture, _ in outputs]
    return {key: picture for key, (picture, _) in zip(keys, outputs, strict=True)}


def file_stems(names: list[str]) -> list[str]:
    """Return a file name without suffix for each name: safe, and distinct even where letter case does not count."""
    stems = []
    for name in names:
        safe = re.sub(r"[^\w .,+=()-]|^[ .-]|[ .]$", "_", name)
        safe = safe.encode()[:_MOST_NAME_BYTES].decode(errors="ignore")
        stems.append(f"_{safe}" if not safe or re.fullmatch(_RESERVED_ON_WINDOWS, safe) else safe)
    folded = [unicodedata.normalize("NFKC", stem).casefold() for stem in stems]
    counts = Counter(key for key, stem, name in zip(folded, stems, names, strict=True) if stem == name)
    seen: Counter[str] = Counter()
    for at, name in enumerate(names):
        if stems[at] != name or counts[folded[at]] > 1:  # no name that is kept as it is has a "~"
            stems[at] += "~" + hashlib.sha256(f"{seen[name]} {name}".encode()).hexdigest()[:10]
            seen[name] += 1
    return stems


def _check_numbers(limits: Any, **lengths: Any) -> None:
    for name, value in lengths.items():
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"{option(name)} takes a number above 0; got {value!r}.")
    if limits is not None:
        is_pair = isinstance(limits, tuple | list) and len(limits) == 2 and all(isinstance(x, Real) for x in limits)
        if not (is_pair and -math.inf < limits[0] < limits[1] < math.inf):
            raise InputError(f"{option('limits')} takes two numbers, the lower one first; got {limits!r}.")


def _shown_output(model: FittedModel, show: Any) -> int | None:
    if show is None:
        return None
    if model.target.kind not in ("multiclass", "multilabel"):
        raise InputError(f"{option('show')} chooses among many classes or labels. This model gives a single score.")
    return class_position(model.target.classes, show)


def _check_outputs(folder: Path, outputs: list[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, to replace an input or, unless `overwrite`, anything else."""
    with storage(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give a folder for the heatmaps.")
        existing = [path for path in outputs if path.exists()]
    if existing and not is_remote(folder):
        by_inode = {path.stat().st_ino: path for path in inputs if not is_remote(path)}  # there may be thousands
        for path in existing:
            protect_inputs(path, filter(None, [by_inode.get(path.stat().st_ino)]))
    if existing and not overwrite:
        raise InputError(f"{existing[0]} exists. Pass {option('overwrite', True)} to replace earlier heatmaps.")
