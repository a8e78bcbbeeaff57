"""Maps of each method's parameter search, which flag a best value at the edge of its range."""

import json
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog.arrays import Ragged
from milpipe.catalog.formats import figure
from milpipe.catalog.report.blocks import Block, Heatmap, Table, choice
from milpipe.catalog.report.study import StudyResults
from milpipe.catalog.sheets import Sheet
from milpipe.selection.metrics import LOWER_IS_BETTER

_BINS = 6
_DRAWS_PER_EDGE = 40  # of many random draws, the outermost few count as the edge


class Axis(NamedTuple):
    """A searched parameter. `places` gives each candidate's position among `labels`, and `numbers` its value."""

    name: str
    labels: list[str]
    places: np.ndarray
    numbers: np.ndarray | None


def search_blocks(study: StudyResults) -> list[Block]:
    """Return a map of each search, and a table of those whose best value lies at an edge."""
    maps: dict[str, list[Block]] = {}
    flagged = []
    for dataset in study.datasets:
        metric, by_method = study.finished(dataset, ["candidates", "inner_scores"])
        for method, folds in by_method.items():
            if made := search_map(dataset, method, metric, folds):
                maps.setdefault(dataset, []).append(made)
                flagged += [[dataset, method, made.warning]] if made.warning else []
    title = f"Best values at an edge: {len(flagged)} of {sum(map(len, maps.values()))} searches"
    edges = Table("edges", title, Sheet(["dataset", "method", "finding"], flagged, 3), folded=True)
    return [*choice("Dataset", maps), edges] if flagged else choice("Dataset", maps)


def search_map(dataset: str, method: str, metric: str, folds: pa.Table) -> Heatmap | None:
    """Return the mean inner scores over the two parameters with most values, or None if nothing was searched.

    Candidates are averaged by position, since a bandwidth that follows the data may shift from fold to fold.
    """
    folds = folds.filter(folds["inner_scores"].is_valid())
    if not len(folds):
        return None
    coded = folds["candidates"].combine_chunks()
    n_candidates, axes = _axes(coded.dictionary[np.bincount(coded.indices.to_numpy()).argmax()].as_py())
    usual = folds["inner_scores"].filter(pc.equal(pc.list_value_length(folds["inner_scores"]), n_candidates))
    sign = -1 if metric in LOWER_IS_BETTER else 1
    quality = sign * Ragged.of(usual).values.reshape(-1, n_candidates).mean(axis=0)
    if not axes or not np.isfinite(quality).any():
        return None
    quality = np.where(np.isnan(quality), -np.inf, quality)
    shown = sorted(axes[:2], key=lambda axis: axis.name, reverse=True)  # so that C runs the same way in every map
    across, down = shown[0], shown[1] if len(axes) > 1 else Axis("", [""], np.zeros(n_candidates, int), None)
    cells = np.full((len(down.labels), len(across.labels)), np.nan)
    np.fmax.at(cells, (down.places, across.places), np.where(np.isfinite(quality), quality, np.nan))
    low, high, best = np.nanmin(cells), np.nanmax(cells), int(quality.argmax())
    texts = [["" if math.isnan(cell) else figure(sign * cell, metric) for cell in line] for line in cells.tolist()]
    caption = f"Inner {metric} from {figure(sign * low, metric)} (light) to {figure(sign * high, metric)} (dark)."
    if figure(low, metric) == figure(high, metric):
        low, caption = high, f"Inner {metric} is {figure(sign * high, metric)} throughout."
    caption += f" Best over {', '.join(axis.name for axis in axes[2:])}." if axes[2:] else ""
    edges = [edge for axis in axes if (edge := _edge(axis, quality))]
    return Heatmap(
        f"search {dataset} {method}",
        method,
        *(down.name, down.labels, across.name, across.labels),
        np.maximum((cells - low) / (high - low or 1), 0) ** 2,  # squared, to tell the good ones apart
        texts,
        caption,
        warning=f"Best at the {' and the '.join(edges)}." if edges else "",
        best=(int(down.places[best]), int(across.places[best])),
        shows_texts=False,
    )


def _edge(axis: Axis, quality: np.ndarray) -> str | None:
    """Describe the edge of this axis at which the best candidate lies, unless one inside ties with it."""
    if axis.numbers is None or len(axis.labels) < 3:
        return None
    distinct, best = np.unique(axis.numbers), axis.numbers[quality.argmax()]
    margin = len(distinct) // _DRAWS_PER_EDGE
    edges = {"lowest": axis.numbers <= distinct[margin], "highest": axis.numbers >= distinct[-1 - margin]}
    for side, at_edge in edges.items():
        if at_edge[quality.argmax()] and not np.isclose(quality[~at_edge].max(), quality.max(), rtol=1e-9, atol=0):
            return f"{side} {axis.name} ({_number(best)})"
    return None


@lru_cache(maxsize=256)
def _axes(text: str) -> tuple[int, list[Axis]]:
    """Return the number of candidates, and the parameters that vary, from the one with most values."""
    candidates = json.loads(text)
    names = dict.fromkeys(name for candidate in candidates for name in candidate)
    settings = {name: [candidate.get(name) for candidate in candidates] for name in names}
    counts = {name: len(set(map(repr, values))) for name, values in settings.items()}
    is_grid = math.prod(counts.values()) <= len(candidates) and max(counts.values(), default=0) <= 32
    varied = sorted((name for name in names if counts[name] > 1), key=lambda name: -counts[name])
    few = min(16, len(candidates) // 4)  # so few values, so often repeated, need no bins
    return len(candidates), [_axis(name, settings[name], is_grid or counts[name] <= few) for name in varied]


def _axis(name: str, values: list[Any], is_grid: bool) -> Axis:
    if not all(type(value) in (int, float) for value in values):
        labels, places = np.unique([str(value) for value in values], return_inverse=True)
        return Axis(name, labels.tolist(), places, None)
    distinct, places = np.unique(values, return_inverse=True)
    if is_grid or len(distinct) <= _BINS:
        return Axis(name, [_number(value) for value in distinct], places, np.array(values))
    tops = [own[-1] for own in np.array_split(distinct, _BINS)]
    return Axis(name, [f"≤ {_number(top)}" for top in tops], np.searchsorted(tops, values), np.array(values))


def _number(value: float) -> str:
    text = f"{value:.4g}" if 10 <= abs(value) < 1e4 else f"{value:.2g}"
    return text.replace("e+0", "e").replace("e-0", "e-")
