"""`fit` and a study give the same predictions and figures, whatever the target and the protocol."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from milpipe import fit_model
from milpipe.engine.planning.plan import Plan

NSK = {"name": "NSK", "search": {"gamma": ["auto", "auto/4"], "C": [1, 100]}}
AUTO = {"name": "auto", "params": {"budget": 0.05}}
BINARY, CLASSES, LABELS, VALUES = ({"label": label} for label in ("has_b", "kind", ["has_b", "has_any"], "value"))
CASES = {
    "binary": (BINARY, NSK, "accuracy", {}),
    "multiclass": (CLASSES, NSK, "f1", {}),
    "multilabel": (LABELS, NSK, "f1", {}),
    "regression": (VALUES, NSK, "r2", {}),
    "pooled": (BINARY, NSK, "auc", {"aggregate": "pooled", "threshold": "tuned"}),
    "pooled-values": (VALUES, NSK, "rmse", {"aggregate": "pooled", "scale": "none"}),
    "groups-and-seed": (BINARY | {"group": "series"}, NSK, "accuracy", {"seed": 3, "scale": "dataset"}),
    "weights": (CLASSES, NSK, "balanced_accuracy", {"class_weight": {"b": 5}, "standardise": "always"}),
    "thresholds": (LABELS, NSK, "mcc", {"threshold": "tuned", "class_weight": "balanced"}),
    "own-threshold": (BINARY, {"name": "sMIL", "trials": 2}, "accuracy", {}),
    "test-split": (BINARY | {"split": "part"}, NSK, "accuracy", {"scale": "dataset"}),
    "fold-of-one-class": (BINARY | {"split": "site"}, NSK, "balanced_accuracy", {"aggregate": "folds"}),
    "metric-of-auto": (BINARY, AUTO, "f1", {}),
    "raw-features": (CLASSES, AUTO | {"name": "auto+Bagging2"}, "accuracy", {}),
    "seeded-wrapper": (BINARY, NSK | {"name": "NSK+SMILe3"}, "accuracy", {}),
}


def run_here(plan):
    """Run a study's tasks in this process, and return its results."""
    plan.record()
    done = {}
    for task in plan.work.tasks:
        inputs = [done[needed] for needed in task.needs]
        done[task] = task.call(*inputs) if task.call else sum(inputs)
    rows = [row for task in plan.work.tasks if task.cells for row in done[task].rows]
    plan.catalog.add_results(rows)
    return rows


@pytest.mark.parametrize(("reading", "method", "metric", "settings"), CASES.values(), ids=CASES)
def test_fit_and_a_study_agree(toy, command, reading, method, metric, settings):
    def with_splits(row):
        is_late = row["py"] >= 36
        site = "c" if is_late and not row["has_b"] else "ab"[row["py"] % 2]
        return row | {"part": "test" if is_late else "train", "site": site, "w": 100 * row["w"] + 300 * is_late}

    toy.write("toy.csv", rows=list(map(with_splits, toy.rows())))
    reading = {"bag": "mol", "features": ["u", "v", "w"], "group": "none"} | reading
    study = {"datasets": [{"path": "toy.csv"} | reading], "methods": [method], "metrics": [metric]}
    Path("study.yaml").write_text(json.dumps(study | {"folds": {"outer": 3, "inner": 2}} | settings))
    plan = Plan("study.yaml", "results")
    rows = run_here(plan)
    model = fit_model("toy.csv", method, metric=metric, folds=3, inner_folds=2, **settings, **reading)

    held_out = model.held_out
    for row in rows:
        own = held_out.folds == row["fold"]
        assert held_out.ids[own].tolist() == row["bag_ids"]
        scores = held_out.decisions.scores[..., own].T + (row["thresholds"] or 0)
        assert_allclose(scores.ravel(), row["scores"], atol=5e-3)
    (figure,) = plan.summary()
    assert_allclose(model.estimate[metric], np.array([figure["value"], figure["std"]], dtype=float), rtol=1e-3)
    assert (figure["status"] == "undefined") == (reading.get("split") == "site")
