import csv
import io

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, mean_absolute_error, roc_auc_score

from milpipe import InputError
from milpipe.catalog import Catalog
from milpipe.catalog.published import published_figures

COLUMNS = ("truth", "scores", "estimates")
NAMES = ["<script>alert(1)</script>", "=1+1", "50%_a&b", "o'; DROP VIEW metrics; --"]


@pytest.mark.parametrize("aggregate", ["folds", "pooled"])
def test_figures_agree_with_scikit_learn(shelf, aggregate):
    rows = shelf.add(shelf.rows(["a", "b"], ["NSK", "EMD"], ["auc", "accuracy"], aggregate=aggregate))
    figures = shelf.json("results")
    assert len(figures) == 16
    for figure in figures:
        own = [row for row in rows if all(row[name] == figure[name] for name in ("dataset", "method", "metric"))]
        prefix, values = "instance_" * (figure["level"] == "instance"), []
        for part in [[row] for row in own] if aggregate == "folds" else [own[:3], own[3:]]:
            truth = np.concatenate([row["instance_is_positive" if prefix else "truth"] for row in part])
            scores = np.concatenate([row[f"{prefix}scores"] for row in part])
            above = np.concatenate([row[f"{prefix}scores"] > row["thresholds"][0] for row in part])
            values.append(roc_auc_score(truth, scores) if figure["metric"] == "auc" else accuracy_score(truth, above))
        assert (figure["value"], figure["std"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)))


@pytest.mark.parametrize(("target", "metric"), [("multiclass", "auc"), ("multilabel", "f1"), ("regression", "mae")])
def test_other_targets_are_pooled_and_listed(shelf, target, metric):
    rows = shelf.rows(metrics=[metric], target=target, aggregate="pooled")
    shelf.add(rows + shelf.rows(["binary"], aggregate="pooled"))
    truths, scores, estimates = (np.reshape([row[name] for row in rows], (2, -1)) for name in COLUMNS)
    oracle = {
        "auc": lambda y, scores, _: np.mean([roc_auc_score(y == at, scores[at::3]) for at in range(3)]),
        "f1": lambda y, _, predicted: f1_score(y.reshape(-1, 3), predicted.reshape(-1, 3), average="macro"),
        "mae": lambda y, _, predicted: mean_absolute_error(y, predicted),
    }[metric]
    expected = np.mean(list(map(oracle, truths, scores, estimates)))
    assert shelf.json("results")[0]["value"] == pytest.approx(expected)
    frame = Catalog(shelf.root).predictions(datasets="musk1")
    assert frame.truth.tolist() == [value for row in rows for value in row["truth"]]
    assert frame.prediction.tolist() == [value for row in rows for value in row["estimates"]]
    scores = np.concatenate([row["scores"] for row in rows])
    assert frame.score.tolist() == (scores.reshape(-1, 3).max(axis=1) if target == "multiclass" else scores).tolist()


def test_frames_hold_what_was_stored(shelf):
    rows = shelf.rows(kind="active")
    broken = [row | {"error": "ValueError: no", "curve_queries": None} for row in shelf.rows(methods=["EMD"])[:1]]
    tests = shelf.mmd_rows(["musk1"], rows[0])
    shelf.add(rows + broken + tests, rows + shelf.rows(methods=["EMD"]) + tests)
    catalog = Catalog(shelf.root)
    predictions = catalog.predictions(methods="nsk")
    assert predictions.bag.tolist()[:2] == ["000", "001"]
    assert predictions.score.tolist() == [score for row in rows for score in row["scores"]]
    instances = catalog.instance_scores(methods="NSK")
    assert instances[["bag", "instance"]].to_numpy()[:4].tolist() == [["000", 0], ["001", 0], ["001", 1], ["002", 0]]
    assert instances.score.tolist() == [score for row in rows for score in row["instance_scores"]]
    assert catalog.parameters()[["parameter", "number"]].to_numpy()[:2].tolist() == [["C", 10], ["gamma", 0.5]]
    assert catalog.trials(methods="NSK").query("chosen").trial.tolist() == [9] * 6
    assert catalog.curves().value.tolist() == pytest.approx([0.5, 0.7, np.mean([row["value"] for row in rows])])
    assert catalog.timings(methods="NSK").search_seconds.tolist() == [row["search_seconds"] for row in rows]
    assert catalog.failures().error.tolist() == ["ValueError: no"]
    assert catalog.mmd_tests().advice.tolist() == ["Shuffle."]
    assert catalog.folds().status.value_counts().to_dict() == {"done": 7, "pending": 5, "failed": 1}
    assert catalog.status()[["done", "failed", "pending"]].to_numpy().tolist() == [[6, 0, 0], [0, 1, 5], [1, 0, 0]]
    assert catalog.metrics(methods="EMD").status.tolist() == ["failed"]
    assert catalog.pivot().columns.tolist() == ["NSK", "EMD"]
    assert catalog.runs().cells.tolist() == [13]
    assert "7 of 13 results done (53%), 1 failed, 5 pending" in shelf.command("catalog", "status")


def test_superseded_results_need_history(shelf):
    shelf.add(shelf.rows(methods=["NSK", "EMD"]))
    shelf.add(shelf.rows(methods=["EMD"], seed=1))
    assert [row["method"] for row in shelf.json("results", "study.yaml", "--level", "bag")] == ["EMD"]
    assert [row["method"] for row in shelf.json("results", "--history", "--level", "bag")] == ["EMD", "NSK", "EMD"]
    with pytest.raises(InputError, match="Did you mean 'study'"):
        shelf.command("results", "stdy")


def test_filters_take_names_patterns_and_families(shelf):
    shelf.add(shelf.rows(["musk1", "musk2", "fox"], ["NSK", "NSK+SMILe25", "MI-SVM", "mi-SVM"]))
    rows = shelf.json("results", "--datasets", "musk", "--methods", "nsk*, mi-SVM")
    assert {row["dataset"] for row in rows} == {"musk1", "musk2"}
    assert {row["method"] for row in rows} == {"NSK", "NSK+SMILe25", "mi-SVM"}
    with pytest.raises(InputError, match="case matters"):
        shelf.command("results", "--methods", "mi-svm")


def test_a_pivot_marks_the_lowest_error(shelf):
    rows = shelf.rows(["a", "b"], ["good", "bad"], ["mae"], "regression")
    shelf.add([row | {"value": 1.0 if row["method"] == "good" else 2.0} for row in rows])
    lines = shelf.command("results", "--pivot", "--format", "markdown").splitlines()
    assert lines[-2:] == ["| b | **1.000** ± 0.000 | 2.000 ± 0.000 |", "| mean of 2 | **1.000** | 2.000 |"]
    assert shelf.json("results", "--pivot")[0] == {"dataset": "a", "level": "bag", "metric": "mae", "good": 1, "bad": 2}


def test_published_figures_come_from_the_fitting_chapter(shelf):
    assert len(published_figures()) == 2708
    shelf.add(shelf.rows(methods=["NSK", "CC-NSK"], metrics=["accuracy"]))
    assert shelf.json("results", "--published")[0]["published"] == 0.845
    assert shelf.json("results", "--chapter", 7)[0]["published"] == 0.913
    assert "(0.826)" in shelf.command("results", "--pivot", "--chapter", 6)


def test_names_stay_text_in_every_format(shelf, tmp_path):
    shelf.add([row | {"bag_ids": NAMES * 2} for row in shelf.rows(NAMES, ["[bold]\x1b"])])
    text = shelf.command("results", "--format", "csv")
    assert {line[0] for line in csv.reader(io.StringIO(text))} == {"dataset", "'=1+1", *NAMES} - {"=1+1"}
    (tmp_path / "saved.csv").write_text(text, encoding="utf-8-sig")
    assert shelf.json("results", tmp_path / "saved.csv") == shelf.json("results")
    assert r"50\%\_a\&b & {[}bold]" in shelf.command("results", "--format", "latex")
    assert "<" not in shelf.command("results", "--format", "markdown")
    assert "\x1b" not in shelf.command("results", "--pivot")
    for name in NAMES:
        found = shelf.json("query", "SELECT DISTINCT bag FROM predictions WHERE bag = ?", "--parameter", name)
        assert found == [{"bag": name}]
    assert "'=1+1" in shelf.command("query", "SELECT bag FROM predictions", "--format", "csv")
