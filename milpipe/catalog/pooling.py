"""Metrics over whole passes through a dataset: all folds of one repeat and repetition, taken together.

Decoding the predictions takes far longer than the rest of a summary, so `pooled/` keeps what they gave.
"""

import hashlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from milpipe.catalog.arrays import groups, row_views
from milpipe.catalog.storage import parts
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.schema import PASSES
from milpipe.experiments.measures import PREDICTION_COLUMNS, measure_results
from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

PASS = ("study", "dataset", "method", "metric", "repeat", "repetition")
METRICS_VERSION = 1  # raise it when a metric's definition changes


def pooled_values(catalog: CatalogFiles, folds: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The position in `folds` of each pass's first fold, and a row of its metric for bags and for instances."""
    passes, folder = groups(folds, PASS), catalog.root / "pooled"
    keys, files = _keys(folds, passes), parts.listing(folder)
    known = {
        key: both
        for _, table in parts.read_each(files, PASSES)
        for key, *both in zip(*table.to_pydict().values(), strict=True)
    }
    values = np.array([known.get(key, (np.nan, np.nan)) for key in keys])
    if new := [number for number, key in enumerate(keys) if key not in known]:
        results, rows = catalog.found(folds["key"], PREDICTION_COLUMNS)
        rows = rows.to_numpy()
        new = [number for number in new if (rows[passes[number]] >= 0).all()]  # a file may have gone bad since
        metrics, own = folds["metric"].to_numpy(), [rows[passes[number]].astype(np.int64) for number in new]
        values[new] = _measured(results, own, [metrics[passes[number][0]] for number in new])
        _keep(folder, known | dict(zip(_keys(results, own), values[new].tolist(), strict=True)), files)
    return np.array([own[0] for own in passes]), values


def _keys(results: pa.Table, passes: list[np.ndarray]) -> list[str]:
    """They cover when each result was written, since `--redo` replaces one under its old key."""
    keys, written = results["key"].to_numpy(), results["written_ns"].fill_null(0).to_numpy()
    version = str(METRICS_VERSION).encode()
    return [
        hashlib.sha256(version + "".join(keys[own].tolist()).encode() + written[own].tobytes()).hexdigest()[:32]
        for own in passes
    ]


def _keep(folder: Path, known: dict[str, list[float]], replaced: list[Path]) -> None:
    with suppress(OSError):  # a catalog may be read-only
        parts.write(folder, pa.table([list(known), *np.reshape(list(known.values()), (-1, 2)).T], schema=PASSES))
        parts.remove(replaced)


def _measured(results: pa.Table, passes: list[np.ndarray], metrics: list[str]) -> np.ndarray:
    """For each pass, given as positions in `results`, its metric for bags and for instances."""
    rows = [own.tolist() for own in passes]
    values = np.column_stack([_binary(results, rows, metrics, prefix) for prefix in ("", "instance_")])
    targets = results["target"].to_numpy()
    if others := [number for number, own in enumerate(rows) if targets[own[0]] not in (None, "binary")]:
        of_bags = results.drop_columns(["instance_is_positive", "instance_scores"]).combine_chunks()
        for number in others:
            values[number, 0] = measure_results(metrics[number], of_bags.take(rows[number]).to_pylist(), "bag")
    return values


def _binary(results: pa.Table, passes: list[list[int]], metrics: list[str], prefix: str) -> np.ndarray:
    """NaN for a pass without such labels and scores."""
    truth, scores = row_views(results[f"{prefix}is_positive"]), row_views(results[f"{prefix}scores"])
    predicted = [] if prefix else row_views(results["predicted"])
    sizes, thresholds = np.array(list(map(len, scores))), np.nan_to_num(results["threshold"].to_numpy())

    # Methods and repetitions see the same bags in the same order, so one call measures all their passes.
    alike, values = defaultdict(list), np.full(len(passes), np.nan)
    for number, own in enumerate(passes):
        labels = np.concatenate([truth[row] for row in own]).tobytes()
        if 0 < len(labels) == sizes[own].sum():
            alike[metrics[number], labels].append(number)
    for (metric, labels), numbers in alike.items():
        rows = [row for number in numbers for row in passes[number]]
        joined = np.concatenate([scores[row] for row in rows])
        if prefix:
            above = joined > (np.repeat(thresholds[rows], sizes[rows]) if thresholds[rows].any() else 0)
        else:
            above = np.concatenate([predicted[row] for row in rows])
        decisions = Decisions(joined.reshape(len(numbers), -1), above.reshape(len(numbers), -1))
        values[numbers] = measure(metric, np.frombuffer(labels, bool), decisions)
    return values
