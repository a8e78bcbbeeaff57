"""Drawing one slide's heatmap, on a colour scale that all slides share."""

import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter, MaxNLocator, StrMethodFormatter

from milpipe.models.heatmap.thumbnails import Thumbnail
from milpipe.models.heatmap.tiles import ScoredSlide

_DPI = 150
_MAP_INCHES = 6.0  # along a map's longer side
_MARGINS = {"left": 0.8, "right": 1.25, "top": 0.9, "bottom": 0.65, "between": 0.15}  # in inches
_SMALLEST_PANEL = 2.5  # inches, which leave room for the title and the colour bar beside a narrow slide
_MOST_MARKED, _MARKED_ABOVE = 5, 0.7  # rings, and how far up the colour bar their tiles must be
_SMALLEST_RING, _LARGEST_RING = 26, 100  # pixels across
_LEGIBLE_PIXELS = 6  # a smaller tile is enlarged to this inside its ring
_TYPICAL_SLIDE = 0.9  # the share of slides whose most extreme tile lies within the colour bar
_BACKGROUND_SHARE = 0.9  # of a typical slide's tiles are to stay pale
_CALM = 4  # times their scores is where the scale bends
_MOST_STRETCH = 100
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.edgecolor": "0.75",
    "xtick.color": "0.4",
    "ytick.color": "0.4",
}


def colour_scale(slides: Sequence[ScoredSlide], signed: bool, limits: tuple[float, float] | None) -> ScalarMappable:
    """Return one scale for all slides. If scores are `signed`, it runs from blue through grey at zero to red.

    Its ends come from each slide's extreme tiles. A quantile of all tiles would hide the few that matter. Where
    nearly all scores lie close to zero, as with attention, the scale is linear only there, and logarithmic beyond.
    """
    if signed and limits is None:
        limits = _limits(slides, signed)
        background = np.median([np.quantile(np.abs(slide.scores), _BACKGROUND_SHARE) for slide in slides])
        if (linear_width := max(_CALM * background, limits[1] / _MOST_STRETCH)) < limits[1] / _CALM:
            return ScalarMappable(AsinhNorm(linear_width, *limits), "coolwarm")
    return ScalarMappable(Normalize(*(limits or _limits(slides, signed))), "coolwarm" if signed else "viridis")


def _limits(slides: Sequence[ScoredSlide], signed: bool) -> tuple[float, float]:
    low = np.quantile([slide.scores.min() for slide in slides], 1 - _TYPICAL_SLIDE, method="lower")
    high = np.quantile([slide.scores.max() for slide in slides], _TYPICAL_SLIDE, method="higher")
    reach = max(abs(high), abs(low) / 2) or 1.0  # evidence for the class matters more than evidence against
    if signed:
        return -reach, reach
    return (low, high) if low < high else (low - reach, high + reach)


def write_picture(
    slide: ScoredSlide, scale: ScalarMappable, signed: bool, thumbnail: Thumbnail | None, file: BinaryIO
) -> None:
    """Write a PNG of the tiles with a colour bar. A thumbnail is shown twice: as it is, and in grey under the tiles."""
    with matplotlib.rc_context(matplotlib.rcParamsDefault | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        start, end = slide.corners.min(axis=0), slide.far_corner
        start, end = start - 0.03 * (end - start).max(), end + 0.03 * (end - start).max()
        if thumbnail is not None:
            start, end = np.zeros(2), np.array([thumbnail.width, thumbnail.height])
        figure, maps, bar = _layout(start, end, n_maps=1 if thumbnail is None else 2)
        colours = scale.to_rgba(slide.scores)
        if thumbnail is not None:
            pixels, extent = thumbnail.pixels(), (0, thumbnail.width, thumbnail.height, 0)
            maps[0].imshow(pixels, extent=extent, aspect="auto")
            maps[1].imshow(pixels.mean(axis=2), cmap="gray", vmin=-80, vmax=255, extent=extent, aspect="auto")
            strength = np.abs(2 * np.clip(scale.norm(slide.scores), 0, 1) - 1)
            colours[:, 3] = 0.35 + 0.55 * strength if signed else 0.6  # the tissue shows through tiles near zero
        tile_pixels = slide.tile_size / (end - start).max() * _MAP_INCHES * _DPI
        _draw_tiles(maps[-1], slide, colours, tile_pixels)
        ring_pixels = max(_SMALLEST_RING, min(3.5 * tile_pixels, _LARGEST_RING))
        best = (
            _peaks(slide, scale, 2 * ring_pixels / tile_pixels * slide.tile_size)
            if tile_pixels < _SMALLEST_RING * 2
            else []
        )
        for axes in maps:
            fill = scale.to_rgba(slide.scores[best]) if axes is maps[-1] and tile_pixels < _LEGIBLE_PIXELS else "none"
            _mark(axes, slide.corners[best] + slide.tile_size / 2, ring_pixels, fill)
        _draw_colour_bar(figure, bar, scale, slide.subject)
        _write_texts(figure, slide, len(best))
        figure.savefig(file, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})


def _layout(start: np.ndarray, end: np.ndarray, n_maps: int) -> tuple[Figure, list[Axes], Axes]:
    """Return a figure with maps of the area from `start` to `end` side by side, and the axes of its colour bar."""
    left, right, top, bottom, between = _MARGINS.values()
    inches_per_unit = _MAP_INCHES / (end - start).max()
    padding = np.maximum(_SMALLEST_PANEL / inches_per_unit - (end - start), 0) / 2
    start, end = start - padding, end + padding
    width, height = (end - start) * inches_per_unit
    maps_width = n_maps * (width + between)
    size = np.array([max(left + maps_width, _MAP_INCHES) + right, top + height + bottom])
    figure = Figure(figsize=tuple(size))

    def add_axes(x: float, inches: float) -> Axes:
        return figure.add_axes((x / size[0], bottom / size[1], inches / size[0], height / size[1]))

    maps = [add_axes(left + number * (width + between), width) for number in range(n_maps)]
    for axes in maps:
        axes.set(xlim=(start[0], end[0]), ylim=(end[1], start[1]), autoscale_on=False)
        for axis, inches in ((axes.xaxis, width), (axes.yaxis, height)):
            axis.set_major_locator(MaxNLocator(int(inches), steps=[1, 2, 5, 10]))
            axis.set_major_formatter(StrMethodFormatter("{x:,.9g}"))
        axes.tick_params(labelleft=axes is maps[0], left=axes is maps[0], labelsize=8)
    return figure, maps, add_axes(left + maps_width, 0.18)


def _draw_tiles(axes: Axes, slide: ScoredSlide, colours: np.ndarray, tile_pixels: float) -> None:
    """Draw the highest scores last. A tile smaller than a pixel gets an edge, or it could vanish."""
    order = np.argsort(slide.scores, kind="stable")
    edges = "face" if tile_pixels < 1.5 else "none"
    tiles = PolyCollection(
        list(slide.outlines()[order]),
        facecolors=colours[order],
        edgecolors=edges,
        linewidths=72 / _DPI,
        antialiaseds=False,
    )
    axes.add_collection(tiles, autolim=False)


def _peaks(slide: ScoredSlide, scale: ScalarMappable, distance: float) -> list[int]:
    """Return the highest-scoring tiles that lie `distance` apart, among those in the top of the colour bar."""
    left, peaks = np.flatnonzero(np.asarray(scale.norm(slide.scores)) > _MARKED_ABOVE), list[int]()
    while len(left) and len(peaks) < _MOST_MARKED:
        peaks.append(int(left[slide.scores[left].argmax()]))
        left = left[np.linalg.norm(slide.corners[left] - slide.corners[peaks[-1]], axis=1) > distance]
    return peaks


def _mark(axes: Axes, centres: np.ndarray, ring_pixels: float, fill: Any) -> None:
    area, halo = (ring_pixels * 72 / _DPI) ** 2, [withStroke(linewidth=2, foreground="white")]
    x, y = centres.T
    axes.scatter(x, y, s=area, facecolors="none", edgecolors="black", linewidths=0.9, path_effects=halo)
    axes.scatter(x, y, s=(_LEGIBLE_PIXELS * 72 / _DPI) ** 2, marker="s", facecolors=fill, linewidths=0)


def _draw_colour_bar(figure: Figure, axes: Axes, scale: ScalarMappable, label: str) -> None:
    numbers = FuncFormatter(lambda value, _: f"{value:.6g}".replace("-", "−"))
    bar = figure.colorbar(scale, cax=axes, extend="both", extendfrac=0.03, format=numbers, label=label)
    bar.outline.set_visible(False)
    if isinstance(scale.norm, AsinhNorm):  # its own ticks crowd around zero
        bend, end = scale.norm.linear_width, scale.get_clim()[1]
        ticks = np.outer(10.0 ** np.arange(np.floor(np.log10(bend)), np.log10(end)), [1, 3]).ravel()
        ticks = ticks[(bend <= ticks) & (ticks <= end)]
        bar.set_ticks([*-ticks[::-1], 0, *ticks])
        bar.minorticks_off()


def _write_texts(figure: Figure, slide: ScoredSlide, n_marked: int) -> None:
    width, height = figure.get_size_inches()
    name = "".join(letter if letter.isprintable() else "?" for letter in slide.name)
    title = name if len(name) <= 70 else f"{name[:45]}…{name[-24:]}"
    title = f"Bag {title}" if title.isdigit() else title
    unit = " µm" if slide.about.in_microns else ""
    note = f"{len(slide.scores):,} tile{'' if len(slide.scores) == 1 else 's'} of side {slide.tile_size:,.6g}{unit}."
    if n_marked:
        note += " A ring marks the highest score." if n_marked == 1 else " Rings mark the highest peaks."
    x = _MARGINS["left"] / width
    figure.text(x, 1 - 0.4 / height, title, size=12 if len(title) < 45 else 9, weight="bold")
    figure.text(x, 1 - 0.68 / height, slide.caption, size=10)
    figure.text(x, 0.17 / height, note, size=8, color="0.4")
