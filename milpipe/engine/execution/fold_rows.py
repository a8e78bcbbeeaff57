"""A fold's labels: what its learner is given of them, and what its results record."""

import json
from typing import Any

import numpy as np

from milpipe.catalog.storage.files import Row
from milpipe.data.targets import Target
from milpipe.engine.planning.prepared import Prepared
from milpipe.experiments.measures import as_column, measure_results
from milpipe.experiments.nested_cv import Refit, Search
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.context import Context


def target_of(prepared: Prepared) -> Target:
    return Target(prepared.about["target"], np.array(prepared.about["classes"]))


def fold_context(prepared: Prepared, geometry: Geometry) -> Context:
    """With the labels of the geometry's reference bags, and no others."""
    target = target_of(prepared)
    truth, groups = prepared.arrays("positive" if target.kind == "binary" else "truth", "groups")
    return Context.of(geometry, target, truth, groups).weighted(prepared.about["class_weight"])


def held_out_columns(prepared: Prepared, test: np.ndarray) -> Row:
    """What every result of a fold says of its test bags."""
    target, (ids, sizes) = target_of(prepared), prepared.arrays("ids", "sizes")
    row: Row = {
        "target": target.kind,
        "bag_ids": ids[test].tolist(),
        "bag_sizes": sizes[test],
        "instance_is_positive": None,
        "data_fingerprint": prepared.about["fingerprint"],
    }
    if target.kind != "binary":
        truth = as_column(target.kind, prepared.arrays("truth")[0][..., test])
        return row | {"classes": [str(name) for name in prepared.about["classes"]], "truth": truth}
    positive, instance_positive = prepared.arrays("positive", "instance_positive")
    if instance_positive is not None:
        row["instance_is_positive"] = instance_positive[np.repeat(np.isin(np.arange(len(sizes)), test), sizes)]
    return row | {"is_positive": positive[test], "positive_label": str(prepared.about["classes"][1])}


def result_row(known: Row, search: Search, refit: Refit) -> Row:
    """`known` is the cell with its `held_out_columns`."""
    target, choice = known["target"], search.choices[known["metric"]]
    decisions = choice.applied_to(refit.decisions)
    row: Row = known | {
        "params": as_json(refit.params),
        "converged": refit.converged,
        "predicts_one_class": decisions.all_alike() and _has_several_classes(known),
        "scores": decisions.scores.T.ravel(),
        "instance_scores": refit.instance_scores,
        "candidates": as_json(search.candidates),
        "inner_scores": choice.inner_scores,
        "search_seconds": search.seconds,
        "fit_seconds": refit.seconds,
        "seed": refit.seed,
    }
    if target == "binary":
        row["predicted"] = decisions.predicted
    else:
        row["estimates"] = as_column(target, decisions.predicted)
    if choice.threshold is not None and target == "binary":
        row["threshold"] = float(choice.threshold)
    elif choice.threshold is not None:
        row["details"] = as_json({"thresholds": choice.threshold})
    row["value"] = measure_results(row["metric"], [row], "bag")
    if refit.instance_scores is not None:
        row["instance_value"] = measure_results(row["metric"], [row], "instance")
    return row


def _has_several_classes(known: Row) -> bool:
    labels = np.reshape(known["is_positive" if known["target"] == "binary" else "truth"], (len(known["bag_ids"]), -1))
    return known["target"] != "regression" and bool((labels != labels[0]).any())


def as_json(value: Any) -> str:
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))
