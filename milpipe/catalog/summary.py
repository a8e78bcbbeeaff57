"""From fold results to one figure per dataset, method, level and metric."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog.arrays import codes, group_numbers, groups
from milpipe.catalog.pooling import pooled_values
from milpipe.catalog.storage.files import CatalogFiles, utc
from milpipe.catalog.storage.schema import CELLS, P_VALUE, Row
from milpipe.selection.metrics import RANKING_METRICS

FIGURE = ("study", "dataset", "method", "metric")
SUMMARY_COLUMNS = ("value", "instance_value", "converged", "predicts_one_class", "data_fingerprint")
"""What `figures` needs of the results."""


def study_summary(catalog: CatalogFiles, study: str | None, history: bool = False) -> list[Row]:
    """The figures of a study's current cells. With `history`, also superseded ones, each under its last run."""
    current = catalog.current(study)
    if not history:
        return summarise(catalog, current.cells)
    rows: list[Row] = []
    seen: set[frozenset[str]] = set()
    for run in catalog.runs_of(current.study):
        keys = run.cells["key"].to_numpy()
        by_keys = [(frozenset(keys[positions]), positions) for positions in groups(run.cells, FIGURE)]
        if fresh := [positions for own, positions in by_keys if own not in seen]:
            summary = summarise(catalog, run.cells.take(np.concatenate(fresh)))
            rows += [row | {"run": utc(run.time_ns)} for row in summary]
        seen.update(own for own, _ in by_keys)
    return rows


def summarise(catalog: CatalogFiles, cells: list[Row] | pa.Table) -> list[Row]:
    table = cells if isinstance(cells, pa.Table) else pa.Table.from_pylist(cells, CELLS)
    return figures(catalog, catalog.joined(table, SUMMARY_COLUMNS))


def _is_pooled(cells: pa.Table) -> np.ndarray:
    pooled = [text for text in cells["protocol"].unique().to_pylist() if json.loads(text)["aggregate"] == "pooled"]
    return pc.is_in(cells["protocol"], pa.array(pooled, pa.string())).to_numpy() & (
        pc.not_equal(cells["metric"], P_VALUE).to_numpy()
    )


def figures(catalog: CatalogFiles, folds: pa.Table) -> list[Row]:
    """A figure that lacks any of its folds has no value: the folds that survive are not a fair sample."""
    return list(_figures(catalog, folds)) if len(folds) else []


def _figures(catalog: CatalogFiles, folds: pa.Table) -> Iterator[Row]:
    group = group_numbers(folds, FIGURE)

    def count(which: np.ndarray) -> list[int]:
        return np.bincount(group[which], minlength=group.max() + 1).tolist()

    failed = folds["error"].is_valid().to_numpy()
    done = folds["written_ns"].is_valid().to_numpy() & ~failed
    sizes, n_failed, n_done, n_stale = np.bincount(group).tolist(), count(failed), count(done), count(_stale(folds))
    with_instances = count(done & folds["instance_value"].is_valid().to_numpy())
    unconverged = count(done & ~folds["converged"].fill_null(True).to_numpy())
    one_class = count(done & folds["predicts_one_class"].fill_null(False).to_numpy())
    first_error = dict(zip(group[failed][::-1].tolist(), folds["error"].drop_null().to_pylist()[::-1], strict=True))
    moments = _moments(catalog, folds, group, np.equal(n_done, sizes)[group])
    firsts = np.unique(group, return_index=True)[1]
    for at, place in enumerate(folds.select([*FIGURE, "kind"]).take(firsts).to_pylist()):
        for level in ("bag", "instance") if with_instances[at] else ("bag",):
            mean, std = moments[level][at]
            if n_failed[at]:
                status, note = "failed", f"{n_failed[at]} of {sizes[at]} folds failed: {first_error[at]}"
            elif n_done[at] < sizes[at]:
                status, note = "incomplete", f"{n_done[at]} of {sizes[at]} folds are done"
            elif n_stale[at]:
                status, note = (
                    "stale",
                    "the dataset had other contents than for the newest results; run the study again",
                )
            elif np.isnan(mean):
                status, note = (
                    "undefined",
                    "a test fold lacks a class, so the metric is undefined; try aggregate: pooled",
                )
            else:
                doubts = {
                    "the solver did not converge": unconverged[at],
                    "one class was predicted for all test bags": one_class[at]
                    * (place["metric"] not in RANKING_METRICS),
                }
                status, note = "ok", _doubts(doubts.items(), sizes[at]) if level == "bag" else ""
            yield {
                "dataset": place["dataset"],
                "method": place["method"],
                "level": level,
                "metric": place["metric"],
                "value": mean if status == "ok" else None,
                "std": std if status == "ok" and not np.isnan(std) else None,
                "folds": sizes[at],
                "status": status,
                "note": note,
                "study": place["study"],
                "kind": place["kind"],
            }


def _moments(catalog: CatalogFiles, folds: pa.Table, group: np.ndarray, wanted: np.ndarray) -> dict[str, list[Any]]:
    """By level, each group's mean and sample deviation: over its folds or, pooled, over its passes."""
    pooled = wanted & _is_pooled(folds)
    values = np.column_stack([folds["value"].to_numpy(), folds["instance_value"].to_numpy()])[wanted & ~pooled]
    owners, n_groups = group[wanted & ~pooled], group.max() + 1
    if pooled.any():
        firsts, of_passes = pooled_values(catalog, folds if pooled.all() else folds.filter(pooled))
        values, owners = np.concatenate([values, of_passes]), np.concatenate([owners, group[pooled][firsts]])
    counts, moments = np.bincount(owners, minlength=n_groups), {}
    with np.errstate(invalid="ignore", divide="ignore"):
        for level, own in zip(("bag", "instance"), values.T, strict=True):
            means = np.bincount(owners, own, n_groups) / counts
            variances = np.bincount(owners, (own - means[owners]) ** 2, n_groups) / (counts - 1)
            moments[level] = np.column_stack([means, np.where(counts > 1, np.sqrt(variances), np.nan)]).tolist()
    return moments


def _stale(folds: pa.Table) -> np.ndarray:
    """Results for other contents of a dataset than its newest result's, which must not stand beside that one."""
    dataset, contents = group_numbers(folds, ("study", "dataset")), codes(folds["data_fingerprint"])
    known = folds["data_fingerprint"].is_valid().to_numpy()
    written = folds["written_ns"].fill_null(0).to_numpy() * known
    latest, expected = np.zeros((2, dataset.max() + 1), np.int64)
    np.maximum.at(latest, dataset, written)
    newest = written == latest[dataset]
    expected[dataset[newest]] = contents[newest]
    return known & (contents != expected[dataset])


def _doubts(counts: Iterable[tuple[str, int]], n_folds: int) -> str:
    return "; ".join(f"{what} in {count} of {n_folds} folds" for what, count in counts if count)
