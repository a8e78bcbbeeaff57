"""Covariates from the table to the study."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

from milpipe import Bags, BagScaler, Catalog, InputError, fit_model, load_model, make_method, read_bags
from milpipe.cli.app import app
from milpipe.data.covariates import CovariateEncoder
from milpipe.data.source import one_source
from milpipe.engine.clusters.connect import local_cluster
from milpipe.engine.planning.plan import Plan
from milpipe.engine.sweep import run_directly
from milpipe.kernels import SetKernel
from milpipe.learners import KernelRidge

BOTH = {"covariates": "age,sex"}
NSK = {"name": "NSK", "search": {"gamma": ["auto/4"], "C": [1, 10]}}


def cohort(n=100, seed=0, of_bags=1.5, of_age=1.5):
    """Return a table of instances and one of patients. The mean of `u` and the age raise the risk."""
    random, ids = np.random.default_rng(seed), [f"p{seed}-{at}" for at in range(n)]
    cells = pd.DataFrame(random.normal(size=(4 * n, 2)), columns=["u", "v"]).assign(bag=np.repeat(ids, 4))
    age = random.normal(60, 10, n).round(1)
    risk = 2 * of_bags * cells["u"].to_numpy().reshape(n, 4).mean(axis=1) + of_age * (age - 60) / 10
    known = {"bag": ids, "label": 1 * (risk + random.logistic(size=n) > 0), "age": age}
    known |= {"sex": random.choice(["f", "m"], n), "risk": risk}
    return cells, pd.DataFrame(known)


def one_table(*arguments, **keywords):
    cells, patients = cohort(*arguments, **keywords)
    return cells.merge(patients.drop(columns="risk"))


def run(line):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_same_covariates(found, patients):
    assert sorted(found.dtype.names) == ["age", "sex"]
    assert_array_equal(found["age"], patients["age"])
    assert_array_equal(found["sex"], patients["sex"].fillna(""))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_they_come_from_either_table_and_survive_conversion():
    cells, patients = cohort(20)
    patients = patients.drop(columns="risk")
    patients.loc[3, "age"] = patients.loc[5, "sex"] = None
    cells.merge(patients).to_csv("in.csv", index=False, sep=";", decimal=",")
    for name in ("out.parquet", "out.zarr"):
        run(f"data convert in.csv -o {name} --covariates age,sex")
    for found in (
        read_bags(cells.merge(patients), **BOTH),
        read_bags(cells, labels=patients[::-1], **BOTH),
        read_bags(cells.merge(patients[["bag", "age"]]), labels=patients.drop(columns="age"), **BOTH),
        read_bags("out.parquet"),
        read_bags("out.zarr"),
    ):
        assert found.feature_names == ("u", "v")
        assert_same_covariates(found.bags.covariates, patients)
        assert_same_covariates(found.take(np.array([7, 3])).bags.covariates, patients.loc[[7, 3]])


def test_a_test_file_brings_its_own():
    parts = one_table(20), one_table(10, seed=1).assign(sex=None)
    for name, part in zip(("train.csv", "test.csv"), parts, strict=True):
        part.to_csv(name, index=False)
    found = one_source("train.csv", {"test": "test.csv"} | BOTH).load()
    assert_same_covariates(found.bags.covariates, pd.concat(parts)[::4])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"covariates": "u"}, "one value for each bag"),
        ({}, {"covariates": "weight"}, "weight"),
        ({}, {"covariates": "label", "label": "label"}, "is to be predicted"),
        ({"age": np.repeat([*map(str, range(19)), "90+"], 4)}, BOTH, "'90\\+' among its numbers"),
        ({"age": np.inf}, BOTH, "finite number"),
        ({}, BOTH | {"method": "MILES"}, "MILES cannot use covariates"),
        ({}, BOTH | {"method": "NSK+Bagging3"}, "cannot use covariates"),
    ],
)
def test_mistakes_are_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        fit_model(one_table(20).assign(**change), **options)


def test_the_encoder_learns_from_the_training_bags_alone():
    known = {"age": [1, 2, 6, None, 1e6], "site": ["a", "A", "b", None, "c"], "same": [1, 1, 1, 1, 9]}
    bags = Bags.from_list(np.zeros((5, 1, 1))).with_covariates(pd.DataFrame(known))
    vectors = CovariateEncoder.of(bags, np.arange(4)).vectors(bags)
    assert_allclose(vectors[:, 0], [*(np.array([1, 2, 6, 2]) - 3) / np.std([1, 2, 6]), 5])
    assert_allclose(vectors[:, 1:], [[0.5, -0.5, 0], [0.5, -0.5, 0], [-1, 1, 0], [0, 0, 0], [0, 0, 0]])


def test_a_linear_kernel_with_covariates_is_ridge_regression_on_both():
    cells, patients = cohort(40)
    bags = Bags.from_list(cells[["u", "v"]].to_numpy().reshape(40, 4, 2))
    means, age = np.array([bag.mean(axis=0) for bag in bags]), patients["age"].to_numpy()
    rows = np.column_stack([means, (age - age[:30].mean()) / age[:30].std() * np.sqrt(means[:30].var(axis=0).sum())])
    bags, y = bags.with_covariates(age), patients["risk"][:30]
    ours = KernelRidge(SetKernel(instance_kernel="linear"), alpha=2.0).fit(bags[:30], y)
    assert_allclose(ours.predict(bags[30:]), Ridge(2.0).fit(rows[:30], y).predict(rows[30:]))
    with pytest.raises(InputError, match="needs the covariates 'x1'"):
        ours.predict(list(bags))


def test_they_survive_pipelines_and_cross_validation():
    data = read_bags(one_table(of_bags=0, of_age=3), **BOTH)
    pipeline = make_pipeline(BagScaler(), make_method("NSK"))
    assert cross_val_score(pipeline, data.bags, data.y, scoring="roc_auc").mean() > 0.8
    assert cross_val_score(pipeline, data.bags.with_covariates(None), data.y, scoring="roc_auc").mean() < 0.65
    with pytest.raises(InputError, match="cannot use covariates"):
        make_method("MILES").fit(data.bags, data.y)


@pytest.mark.parametrize(("of_bags", "of_age"), [(2, 0), (0, 2), (1.5, 1.5)])
def test_auto_is_as_good_as_the_better_part(of_bags, of_age):
    train, test = (read_bags(one_table(n, n, of_bags, of_age), **BOTH) for n in (200, 1000))

    def auc(bags):
        return roc_auc_score(test.y, make_method("auto").fit(bags, train.y).decision_function(test.bags))

    better = max(auc(train.bags.with_covariates(None)), roc_auc_score(test.y, test.covariates["age"]))
    assert auc(train.bags) > better + (0.05 if of_bags and of_age else -0.02)


TARGETS = {
    "binary": ({"label": "label"}, "auc"),
    "multiclass": ({"label": "third"}, "auc"),
    "multilabel": ({"label": ["label", "is_high"]}, "auc"),
    "regression": ({"label": "risk"}, "r2"),
    "survival": ({"time": "days", "event": "dead"}, "c_index"),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("method", [{"name": "auto", "params": {"budget": 0.2}}, "Attention", NSK], ids=str)
def test_a_saved_model_uses_them_for_every_target(method, target):
    def tables(seed):
        cells, patients = cohort(80, seed, of_bags=0.2, of_age=4)
        risk = patients["risk"]
        labels = {"third": pd.cut(risk, [-99, -2, 2, 99], labels=["a", "b", "c"]), "is_high": 1 * (risk > 2)}
        return cells, patients.assign(**labels, days=np.exp(-risk / 4), dead=np.arange(80) % 4 > 0)

    (reading, metric), (cells, patients), (new_cells, new_patients) = TARGETS[target], tables(0), tables(1)
    method = "NSK" if method is NSK and target == "survival" else method
    fitted = fit_model(cells, method, labels=patients, folds=0, inner_folds=2, **BOTH, **reading)
    fitted.save("model.milpipe")
    model = load_model("model.milpipe")
    assert model.score(new_cells, [metric], labels=new_patients)[metric].value > 0.75
    beside = new_cells.merge(new_patients[["bag", "sex", "age"]]).rename(columns={"age": "Age"})
    assert model.bag_table(beside) == fitted.bag_table(new_cells, labels=new_patients[["bag", "age", "sex"]])
    assert len(model.instance_table(beside)) == len(beside)
    with pytest.raises(InputError, match="needs the covariate 'sex'"):
        model.predict(beside.drop(columns="sex"))


def test_a_folder_takes_them_from_its_label_table():
    cells, patients = cohort(60, of_bags=0, of_age=4)
    Path("slides").mkdir()
    for name, rows in cells.groupby("bag"):
        np.save(f"slides/{name}.npy", rows[["u", "v"]].to_numpy())
    patients.drop(columns="risk").to_csv("labels.csv", index=False)
    patients[["bag", "age"]][::-1].to_csv("ages.csv", index=False)
    assert "'age') have an R²" in run("fit slides --labels labels.csv --covariates age --folds 0 -o model.milpipe")
    run("predict model.milpipe slides --labels ages.csv -o scores.csv")
    assert pd.read_csv("scores.csv").merge(patients)[["score", "age"]].corr().iloc[0, 1] > 0.9
    assert "f1" in run("explain model.milpipe slides --labels ages.csv")
    with pytest.raises(InputError, match="needs the covariate 'age'"):
        load_model("model.milpipe").predict("slides")


def test_a_study_uses_them_as_fit_does_and_its_keys_cover_them():
    def plan(table, methods):
        table.to_csv("in.csv", index=False)
        keys = {"datasets": [{"path": "in.csv"} | BOTH], "methods": methods, "metrics": ["auc"]}
        Path("study.yaml").write_text(json.dumps(keys | {"folds": {"outer": 3, "inner": 2}}))
        return Plan("study.yaml", "results")

    table = one_table(60, of_bags=0, of_age=3)
    first = plan(table, [NSK])
    with local_cluster(1) as started:
        run_directly(first, started())
        fitted = fit_model("in.csv", NSK, metric="auc", folds=3, inner_folds=2, **BOTH)
        assert Catalog("results").pivot()["NSK"].item() == pytest.approx(fitted.estimate["auc"].value)
        alone, means = (fitted.baselines[name].estimate["auc"].value for name in ("covariates alone", "mean pooling"))
        assert min(fitted.estimate["auc"].value, alone) > 0.8 > means
        older = plan(table.assign(age=table["age"] + (table["bag"] == "p0-0")), [NSK])
        assert not {cell["key"] for cell in first.cells} & {cell["key"] for cell in older.cells}
        with pytest.raises(InputError, match="MILES cannot use covariates"):
            run_directly(plan(table, ["MILES"]), started())


def test_filling_the_features_gaps_keeps_them():
    table = one_table(60, of_bags=0, of_age=3)
    table.loc[::7, "u"] = None
    model = fit_model(table, NSK, metric="auc", folds=2, inner_folds=2, missing="median", **BOTH)
    assert model.estimate["auc"].value > 0.8
    assert model.bag_table(table) != model.bag_table(table.assign(age=60))
