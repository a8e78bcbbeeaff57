"""From fold results to one figure per dataset, method, level and metric."""

import json
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from milpipe.catalog.files import CatalogFiles, Row
from milpipe.experiments.measures import PREDICTION_COLUMNS, measure_results
from milpipe.selection.metrics import RANKING_METRICS

_SCALARS = ("value", "instance_value", "converged", "predicts_one_class")


def study_summary(catalog: CatalogFiles, study: str | None, history: bool = False) -> list[Row]:
    """The figures of a study's current cells. With `history`, also superseded ones, each under its last run."""
    rows: list[Row] = []
    seen: set[frozenset[str]] = set()
    for run, cells in catalog.runs(study):
        fresh = [group for group in _groups(cells) if frozenset(cell["key"] for cell in group) not in seen]
        seen.update(frozenset(cell["key"] for cell in group) for group in fresh)
        summary = summarise(catalog, [cell for group in fresh for cell in group])
        if not history:
            return summary
        rows += [row | {"run": run} for row in summary]
    if not rows:
        raise catalog.missing_study(study)
    return rows


def summarise(catalog: CatalogFiles, cells: list[Row]) -> list[Row]:
    """A figure that lacks any of its folds has no value: the folds that survive are not a fair sample."""
    pooled = any(_is_pooled(protocol) for protocol in {cell["protocol"] for cell in cells})
    results = catalog.results({cell["key"] for cell in cells}, _SCALARS + PREDICTION_COLUMNS if pooled else _SCALARS)
    return [row for group in _groups(cells) for row in _figures(group, results)]


def _groups(cells: list[Row]) -> list[list[Row]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[cell["dataset"], cell["method"], cell["metric"]].append(cell)
    return list(groups.values())


def _is_pooled(protocol: str) -> bool:
    return bool(json.loads(protocol)["aggregate"] == "pooled")


def _figures(cells: list[Row], results: dict[str, Row]) -> Iterator[Row]:
    found = [results[cell["key"]] for cell in cells if cell["key"] in results]
    errors = [result["error"] for result in found if result["error"]]
    done = [result for result in found if not result["error"]]
    first = cells[0]
    for level in ("bag", "instance") if any(result["instance_value"] is not None for result in done) else ("bag",):
        values = _values(cells, results, level) if len(done) == len(cells) else np.array([np.nan])
        if errors:
            status, note = "failed", f"{len(errors)} of {len(cells)} folds failed: {errors[0]}"
        elif len(done) < len(cells):
            status, note = "incomplete", f"{len(done)} of {len(cells)} folds are done"
        elif np.isnan(values).any():
            status, note = "undefined", "a test fold lacks a class, so the metric is undefined; try aggregate: pooled"
        else:
            status, note = "ok", _doubts(done, first["metric"]) if level == "bag" else ""
        yield {
            "dataset": first["dataset"],
            "method": first["method"],
            "level": level,
            "metric": first["metric"],
            "value": float(values.mean()) if status == "ok" else None,
            "std": float(values.std(ddof=1)) if status == "ok" and len(values) > 1 else None,
            "folds": len(cells),
            "status": status,
            "note": note,
            "study": first["study"],
        }


def _values(cells: list[Row], results: dict[str, Row], level: str) -> np.ndarray:
    """One value per fold or, pooled, one per pass over the dataset."""
    if not _is_pooled(cells[0]["protocol"]):
        column = "value" if level == "bag" else "instance_value"
        return np.array([results[cell["key"]][column] for cell in cells], dtype=np.float64)
    passes = defaultdict(list)
    for cell in cells:
        passes[cell["repeat"], cell["repetition"]].append(results[cell["key"]])
    return np.array([measure_results(cells[0]["metric"], folds, level) for folds in passes.values()])


def _doubts(results: list[Row], metric: str) -> str:
    one_class = 0 if metric in RANKING_METRICS else sum(result["predicts_one_class"] for result in results)
    counts = {
        "the solver did not converge": sum(not result["converged"] for result in results),
        "one class was predicted for all test bags": one_class,
    }
    return "; ".join(f"{what} in {count} of {len(results)} folds" for what, count in counts.items() if count)
