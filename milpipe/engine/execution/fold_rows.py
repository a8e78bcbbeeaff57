"""The rows of the catalog that record a fold's results."""

import json
from typing import Any

import numpy as np

from milpipe.catalog.storage.files import Row
from milpipe.data.survival import times_and_events
from milpipe.data.targets import WITHOUT_CLASSES
from milpipe.engine.store.prepared import Prepared
from milpipe.experiments.measures import as_column, measure_result
from milpipe.experiments.nested_cv import Refit, Search


def held_out_columns(prepared: Prepared, test: np.ndarray) -> Row:
    """Return the columns that describe a fold's test bags, which all of its results share."""
    target = prepared.about["target"]
    ids, sizes, truth, instance_truth = prepared.arrays("ids", "sizes", "truth", "instance_positive")
    groups, group_names = prepared.arrays("groups", "group_names")
    if instance_truth is not None:
        instance_truth = instance_truth[np.repeat(np.isin(np.arange(len(sizes)), test), sizes)]
    return {
        "target": target,
        "classes": [str(name) for name in prepared.about["classes"]],
        "bag_ids": ids[test].tolist(),
        "bag_groups": None if groups is None else group_names[groups[test]].tolist(),
        "bag_sizes": sizes[test],
        "truth": as_column(target, truth[..., test]),
        "events": times_and_events(truth[test])[1] if target == "survival" else None,
        "instance_is_positive": instance_truth,
        "data_fingerprint": prepared.about["fingerprint"],
    }


def result_row(cell: Row, search: Search, refit: Refit) -> Row:
    """Return the result of a cell, which must already have its `held_out_columns`."""
    target, choice = cell["target"], search.choices[cell["metric"]]
    decisions, labels = choice.applied_to(refit.decisions), np.reshape(cell["truth"], (len(cell["bag_ids"]), -1))
    has_several_classes = target not in WITHOUT_CLASSES and bool((labels != labels[0]).any())
    row: Row = cell | {
        "params": as_json(refit.params),
        "converged": refit.converged,
        "predicts_one_class": decisions.all_alike() and has_several_classes,
        "thresholds": None if choice.threshold is None else np.ravel(choice.threshold).tolist(),
        "scores": decisions.scores.T.ravel(),
        "estimates": as_column(target, decisions.predicted),
        "instance_scores": refit.instance_scores,
        "candidates": as_json(search.candidates),
        "inner_scores": choice.inner_scores,
        "search_seconds": search.seconds,
        "fit_seconds": refit.seconds,
        "seed": refit.seed,
    }
    row["value"] = measure_result(row, "bag")
    if refit.instance_scores is not None:
        row["instance_value"] = measure_result(row, "instance")
    return row


def as_json(value: Any) -> str:
    """Write a value as JSON, with arrays as lists and other objects as text."""
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))
