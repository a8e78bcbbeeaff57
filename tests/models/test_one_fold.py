"""`fit` and a study give the same predictions and figures, whatever the target and the protocol."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from milpipe.data.source import one_source
from milpipe.engine.planning.plan import Plan
from milpipe.models import fit_model, fit_winner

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
        if row["probabilities"] is not None:
            assert_allclose(held_out.probabilities[..., own].T.ravel(), row["probabilities"], atol=0.02)
    (figure,) = plan.summary()
    assert_allclose(model.estimate[metric][:2], np.array([figure["value"], figure["std"]], dtype=float), rtol=1e-3)
    assert (figure["status"] == "undefined") == (reading.get("split") == "site")


@pytest.mark.parametrize("reading", [BINARY, CLASSES])
def test_the_catalog_has_the_probabilities_of_fit(toy, command, reading):
    toy.write("toy.csv")
    reading = {"bag": "mol", "features": ["u", "v", "w"], "group": "none"} | reading
    study = {"datasets": [{"path": "toy.csv"} | reading], "methods": [NSK], "metrics": ["accuracy"]}
    Path("study.yaml").write_text(json.dumps(study | {"folds": {"outer": 3, "inner": 2}}))
    run_here(Plan("study.yaml", "results"))
    stored = json.loads(command("query 'SELECT bag, probability FROM predictions' --catalog results --format json"))
    fitted = fit_model("toy.csv", NSK, folds=3, inner_folds=2, **reading).held_out.table().to_pylist()
    expected = {row["bag"]: row["probability"] for row in fitted}
    assert {row["bag"]: row["probability"] for row in stored} == pytest.approx(expected, abs=0.02)


def test_a_winner_keeps_the_studys_aggregate_and_the_groups_that_it_found(toy, command):
    rows = [row | {"patient": f"P{row['series']}"} for row in toy.rows()]
    toy.write("toy.csv", ["mol", "patient", "has_b", *"uvw"], rows)
    dataset = {"path": "toy.csv", "bag": "mol", "label": "has_b"}
    study = {"datasets": [dataset], "methods": [NSK], "metrics": ["auc"], "aggregate": "pooled", "threshold": "tuned"}
    Path("study.yaml").write_text(json.dumps(study | {"folds": {"outer": 3, "inner": 2}}))
    plan = Plan("study.yaml", "results")
    run_here(plan)
    for data in (None, one_source("toy.csv", dataset | {"path": None})):
        model = fit_winner("study.yaml", catalog="results", data=data, folds=3)
        assert model.held_out.groups.tolist() == [f"P{group}" for group in toy.groups]
        assert_allclose(model.estimate["auc"][:2], [plan.summary()[0]["value"], np.nan])


@pytest.mark.parametrize("label", ["has_b", ["has_b", "has_any"]])
def test_a_further_repetition_takes_its_threshold_from_the_catalog(toy, command, label):
    toy.write("toy.csv")
    dataset = {"path": "toy.csv", "bag": "mol", "label": label, "features": ["u", "v", "w"], "group": "none"}
    study, results = {"datasets": [dataset], "methods": [NSK], "threshold": "tuned", "folds": 2}, []
    for repetitions in (1, 2):
        Path("study.yaml").write_text(json.dumps(study | {"repetitions": repetitions}))
        rows = run_here(Plan("study.yaml", "results"))
        results.append([(row["thresholds"], row["estimates"].tolist(), row["search_seconds"]) for row in rows])
    assert results[0] == results[1]
