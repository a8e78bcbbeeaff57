"""Pooled metrics. Each is computed over one pass through a dataset: all folds of one repeat and repetition.

Decoding the predictions takes far longer than the rest of a summary, so the values are cached in `pooled/`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog.arrays import groups, row_views
from milpipe.catalog.storage import parts
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.schema import PASSES
from milpipe.experiments.measures import measure_stored
from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

METRICS_VERSION = 1  # raise it when a metric's definition changes
_PASS = ("study", "dataset", "method", "metric", "repeat", "repetition")
_OF_BAGS = ("target", "classes", "truth", "scores", "estimates")
_OF_INSTANCES = ("thresholds", "instance_is_positive", "instance_scores")


def pooled_values(catalog: CatalogFiles, folds: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the position in `folds` of each pass's first fold, and a row with its metric for bags and instances."""
    passes, folder = groups(folds, _PASS), catalog.root / "pooled"
    keys, files = _keys(folds, passes), parts.listing(folder)
    cached = {
        key: both for _, table in parts.read_each(files, PASSES) for key, *both in parts.rows(table, *PASSES.names)
    }
    values = np.array([cached.get(key, (np.nan, np.nan)) for key in keys])
    if new := [number for number, key in enumerate(keys) if key not in cached]:
        results, positions = catalog.find_results(folds["key"], _OF_BAGS + _OF_INSTANCES)
        positions, all_metrics = positions.to_numpy(), folds["metric"].to_numpy()
        new = [number for number in new if (positions[passes[number]] >= 0).all()]  # a file may have gone bad since
        rows = [positions[passes[number]].astype(np.int64).tolist() for number in new]
        metrics = [all_metrics[passes[number][0]] for number in new]
        values[new] = np.column_stack([_of_bags(results, rows, metrics), _of_instances(results, rows, metrics)])
        cached |= dict(zip(_keys(results, rows), values[new].tolist(), strict=True))
        with suppress(OSError):  # a catalog may be read-only
            parts.write(folder, pa.table([list(cached), *np.reshape(list(cached.values()), (-1, 2)).T], schema=PASSES))
            parts.remove(files)
    return np.array([own[0] for own in passes]), values


def _keys(results: pa.Table, passes: list[Any]) -> list[str]:
    """Return a key for each pass. It covers when each result was written, since `--redo` keeps a result's key."""
    keys, written = results["key"].to_numpy(), results["written_ns"].fill_null(0).to_numpy()
    version = str(METRICS_VERSION).encode()
    return [
        hashlib.sha256(version + "".join(keys[own].tolist()).encode() + written[own].tobytes()).hexdigest()[:32]
        for own in passes
    ]


def _of_bags(results: pa.Table, passes: list[list[int]], metrics: list[str]) -> np.ndarray:
    """Return each pass's metric for its bags. A pass is given as positions in `results`."""
    truth, scores, estimates = (row_views(results[name]) for name in ("truth", "scores", "estimates"))
    targets, n_classes = results["target"].to_numpy(), pc.list_value_length(results["classes"]).fill_null(0).to_numpy()
    tasks = [(metric, targets[own[0]], n_classes[own[0]]) for metric, own in zip(metrics, passes, strict=True)]
    values = np.full(len(passes), np.nan)
    for (metric, target, n_outputs), labels, numbers in _with_equal_labels(truth, passes, tasks):
        alike = [passes[number] for number in numbers]
        columns = {"truth": labels, "scores": _stacked(scores, alike), "estimates": _stacked(estimates, alike)}
        values[numbers] = measure_stored(metric, target, n_outputs, columns)
    return values


def _of_instances(results: pa.Table, passes: list[list[int]], metrics: list[str]) -> np.ndarray:
    """Return each pass's metric for its instances, or NaN if they lack labels or scores."""
    truth, scores = row_views(results["instance_is_positive"]), row_views(results["instance_scores"])
    sizes, values = np.array(list(map(len, scores))), np.full(len(passes), np.nan)
    thresholds = np.nan_to_num(pc.list_element(results["thresholds"], 0).to_numpy())
    tasks = [metric if sizes[own].all() else None for metric, own in zip(metrics, passes, strict=True)]
    for metric, labels, numbers in _with_equal_labels(truth, passes, tasks):
        alike = [passes[number] for number in numbers]
        stacked, rows = _stacked(scores, alike), [row for own in alike for row in own]
        cuts = np.repeat(thresholds[rows], sizes[rows]).reshape(stacked.shape) if thresholds[rows].any() else 0
        values[numbers] = measure(metric, labels, Decisions(stacked, stacked > cuts))
    return values


def _with_equal_labels(truth: list[np.ndarray], passes: list[list[int]], tasks: list[Any]) -> Iterator[Any]:
    """Yield a task, labels, and the numbers of the passes that share both, so that one call can measure them all.

    Methods and repetitions see the same bags in the same order. Passes whose task is None are left out.
    """
    alike = defaultdict(list)
    for number, task in enumerate(tasks):
        if task:
            alike[task, np.concatenate([truth[row] for row in passes[number]]).tobytes()].append(number)
    for (task, _), numbers in alike.items():
        yield task, _stacked(truth, [passes[numbers[0]]])[0], numbers


def _stacked(column: list[np.ndarray], passes: list[list[int]]) -> np.ndarray:
    """Return a matrix with a row for each pass, which holds its folds' lists end to end."""
    return np.concatenate([column[row] for own in passes for row in own]).reshape(len(passes), -1)
