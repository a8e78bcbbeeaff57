"""Survival from the table to the report."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from typer.testing import CliRunner

from milpipe import Catalog, InputError, fit_model, load_model, read_bags, survival_outcomes
from milpipe.cli.app import app
from milpipe.engine.clusters.connect import local_cluster
from milpipe.engine.planning.plan import Plan
from milpipe.engine.sweep import run_directly
from milpipe.errors import Question
from milpipe.learners import AttentionSurvival, AutoMILSurvival, KernelCox, KernelRidge, KernelSVC

SURVIVAL = {"time": "months", "event": "dead"}
NSK = {"name": "NSK", "search": {"gamma": ["auto", "auto/4"]}}


def patients(n=120, seed=0):
    """A row per instance. The hazard rises with the mean of `u`."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(4 * n, 2)), columns=["u", "v"])
    due = random.exponential(30 * np.exp(-3 * table["u"].to_numpy().reshape(n, 4).mean(axis=1)))
    followed = random.exponential(60, n)
    known = {"bag": [f"{seed}-{at}" for at in range(n)], "months": np.minimum(due, followed).round()}
    return table.assign(**{name: np.repeat(own, 4) for name, own in (known | {"dead": 1 * (due < followed)}).items()})


def run(line):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_coding_of_events_reads_alike():
    table = patients(20)
    expected, known = read_bags(table, **SURVIVAL), table.groupby("bag", sort=False).first()
    assert expected.feature_names == ("u", "v")
    assert expected.outcomes().tolist() == list(zip(known["dead"] == 1, known["months"], strict=True))
    words = table["dead"].map({0: "0:LIVING", 1: "Dead"})
    for found in (
        read_bags(table.assign(dead=1.0 - table["dead"]), time="months", censored="dead"),
        read_bags(table.assign(dead=words), time="months", censored="dead"),
        read_bags(table.assign(dead=table["dead"] == 1), label="months", event="dead"),
        read_bags(table, labels=known[["months", "dead"]].reset_index(), **SURVIVAL),
    ):
        assert found.feature_names == ("u", "v")
        assert_array_equal(found.outcomes(), expected.outcomes())


def test_a_bag_without_its_time_or_event_is_left_out():
    table = patients(20)
    table.loc[:3, "dead"] = table.loc[4:7, "months"] = np.nan
    assert read_bags(table, **SURVIVAL).bags.ids.tolist() == [f"0-{at}" for at in range(2, 20)]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"time": "months", "ignore": "dead"}, "Survival times need"),
        ({}, {"event": "dead"}, "needs time"),
        ({}, SURVIVAL | {"label": "u"}, "takes the place"),
        ({}, SURVIVAL | {"censored": "dead"}, "the reverse"),
        ({"dead": 2}, SURVIVAL, "has '2' in column 'dead'"),
        ({"dead": np.arange(80) % 2}, SURVIVAL, "one event mark"),
        ({"dead": 0}, SURVIVAL, "no event to learn from"),
        ({"months": -1}, SURVIVAL, "zero or more"),
        ({}, SURVIVAL | {"method": "MILES"}, "cannot do survival analysis"),
        ({}, SURVIVAL | {"method": "NSK+Bagging3"}, "cannot do survival analysis"),
        ({}, SURVIVAL | {"metric": "auc"}, "does not apply"),
        ({}, SURVIVAL | {"class_weight": "balanced"}, "no classes"),
    ],
)
def test_mistakes_are_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        fit_model(patients(20).assign(**change), **options)


@pytest.mark.parametrize("options", [{}, {"ignore": "dead"}])
def test_a_time_beside_an_event_column_gets_a_question(options):
    with pytest.raises(Question, match="looks like a survival time"):
        read_bags(patients(20), label="months", **options)
    assert read_bags(patients(20), label="months", target="regression", **options).events is None


@pytest.mark.parametrize("name", ["out.parquet", "out.zarr"])
def test_converting_keeps_the_events(name):
    table = patients(20)
    table.assign(dead=1 - table["dead"]).to_csv("in.csv", index=False)
    run(f"data convert in.csv -o {name} --time months --censored dead")
    assert_array_equal(read_bags(name).outcomes(), read_bags(table, **SURVIVAL).outcomes())


@pytest.mark.parametrize("estimator", [KernelCox(), KernelCox("EMD"), AutoMILSurvival(), AttentionSurvival()], ids=repr)
def test_estimators_learn_log_hazard_ratios(estimator):
    train, test = read_bags(patients(), **SURVIVAL), read_bags(patients(300, seed=1), **SURVIVAL)
    risks = estimator.fit(train.bags, train.outcomes()).predict(test.bags)
    assert estimator.score(test.bags, test.outcomes()) == pytest.approx(concordance_index(test.y, -risks, test.events))
    assert estimator.score(test.bags, test.outcomes()) > 0.7
    assert 0.4 < np.polyfit([3 * bag[:, 0].mean() for bag in test.bags], risks, 1)[0] < 1.4
    assert np.corrcoef(np.concatenate(estimator.instance_scores(test.bags)), test.bags.instances[:, 0])[0, 1] > 0.3


def test_shuffled_times_give_chance():
    data = read_bags(patients(200), **SURVIVAL)
    shuffled = np.random.default_rng(0).permutation(data.outcomes())
    assert cross_val_score(KernelCox(), data.bags, shuffled).mean() == pytest.approx(0.5, abs=0.08)


def test_estimators_refuse_the_other_kind_of_labels():
    bags, y = [[[0.0]], [[1.0]]], survival_outcomes([1, 2], [1, 0])
    for estimator, labels in ((KernelSVC(), y), (KernelRidge(), y), (KernelCox(), [1, 2])):
        with pytest.raises(InputError, match="survival"):
            estimator.fit(bags, labels)


@pytest.mark.parametrize("method", ["auto", "Attention", NSK], ids=str)
def test_a_saved_model_predicts_and_scores(method):
    fitted, new = fit_model(patients(), method, folds=2, **SURVIVAL), patients(60, seed=1)
    held_out = fitted.held_out.table().to_pandas()
    by_fold = [concordance_index(own.truth, -own.score, own.event) for _, own in held_out.groupby("fold")]
    assert fitted.estimate["c_index"].value == pytest.approx(np.mean(by_fold))
    assert fitted.baselines["mean pooling"].estimate["c_index"].value > 0.7
    fitted.save("risk.milpipe")
    model, known = load_model("risk.milpipe"), new.groupby("bag", sort=False).first()
    risks = model.bag_table(new[["bag", "v", "u"]])["score"].to_numpy()
    assert_allclose(risks, fitted.predict(new))
    found = model.score(new)["c_index"]
    assert found.low < found.value == pytest.approx(concordance_index(known["months"], -risks, known["dead"]))
    with pytest.raises(InputError, match="Survival times need"):
        model.score(new.drop(columns="dead"))


def test_the_commands_take_survival():
    patients().to_csv("in.csv", index=False)
    assert "c_index" in run("fit in.csv --time months --event dead --folds 2 -o risk.milpipe")
    assert run("predict risk.milpipe in.csv").startswith("bag,prediction,score")


def test_a_study_stores_events_and_draws_curves():
    table = patients(60)
    table.to_csv("in.csv", index=False)
    keys = {"datasets": [{"path": "in.csv"} | SURVIVAL], "methods": [NSK, "auto"], "aggregate": "pooled"}
    Path("study.yaml").write_text(json.dumps(keys | {"folds": {"outer": 3, "inner": 2}}))
    with local_cluster(1) as started:
        run_directly(Plan("study.yaml", "results"), started())
    catalog, known = Catalog("results"), table.groupby("bag").first()
    own = catalog.predictions(methods="NSK").set_index("bag").sort_index()
    assert_array_equal(own[["truth", "event"]].astype(float), known[["months", "dead"]])
    expected = concordance_index(own.truth, -own.score, own.event.astype(bool))
    assert catalog.pivot(metric="c_index")["NSK"].item() == pytest.approx(expected)
    run("report --catalog results -o report.html")
    assert Path("report.html").read_text(encoding="utf-8").count("Log-rank p") == 2


def test_auto_finds_a_risk_that_the_means_do_not_show():
    random = np.random.default_rng(0)
    bags, spread = random.normal(size=(500, 8, 3)), random.uniform(0.5, 2, 500)
    bags[..., 0] *= spread[:, None]
    bags -= bags.mean(axis=1, keepdims=True) - random.normal(scale=0.3, size=(500, 1, 3))
    y = survival_outcomes(random.exponential(np.exp(-3 * spread)), random.random(500) < 0.7)
    assert AutoMILSurvival().fit(list(bags[:150]), y[:150]).score(list(bags[150:]), y[150:]) > 0.65
