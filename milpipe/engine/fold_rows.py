"""A fold's labels: what its learner is given of them, and what its results record."""

import json
from typing import Any

import numpy as np

from milpipe.catalog.files import Row
from milpipe.engine.prepared import Prepared
from milpipe.experiments.measures import measure_results
from milpipe.experiments.nested_cv import Refit, Search
from milpipe.kernels.geometry import Geometry
from milpipe.learners.context import Context


def fold_context(prepared: Prepared, geometry: Geometry) -> Context:
    """With the labels of the geometry's reference bags, and no others."""
    (positive,), train = prepared.arrays("positive"), geometry.reference
    signs = np.zeros(len(positive))
    signs[train] = np.where(positive[train], 1.0, -1.0)
    return Context(geometry, signs, np.array(prepared.about["classes"]), np.ones(len(signs)))


def held_out_columns(prepared: Prepared, test: np.ndarray) -> Row:
    """What every result of a fold says of its test bags."""
    positive, ids, sizes, instance_positive = prepared.arrays("positive", "ids", "sizes", "instance_positive")
    held_out = np.repeat(np.isin(np.arange(len(sizes)), test), sizes)
    return {
        "target": "binary",
        "bag_ids": ids[test].tolist(),
        "is_positive": positive[test],
        "bag_sizes": sizes[test],
        "instance_is_positive": None if instance_positive is None else instance_positive[held_out],
        "positive_label": str(prepared.about["classes"][1]),
        "data_fingerprint": prepared.about["fingerprint"],
    }


def result_row(known: Row, search: Search, refit: Refit) -> Row:
    """`known` is the cell with its `held_out_columns`."""
    row: Row = known | {
        "params": as_json(refit.params),
        "converged": refit.converged,
        "predicts_one_class": len(np.unique(refit.decisions.predicted)) < len(np.unique(known["is_positive"])),
        "scores": refit.decisions.scores,
        "predicted": refit.decisions.predicted,
        "instance_scores": refit.instance_scores,
        "candidates": as_json(search.candidates),
        "inner_scores": search.choices[known["metric"]].inner_scores,
        "search_seconds": search.seconds,
        "fit_seconds": refit.seconds,
        "seed": refit.seed,
    }
    row["value"] = measure_results(row["metric"], [row], "bag")
    if refit.instance_scores is not None:
        row["instance_value"] = measure_results(row["metric"], [row], "instance")
    return row


def as_json(value: Any) -> str:
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))
