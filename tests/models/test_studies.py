"""Other targets, class weights and thresholds in studies, and refitting a winner."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from milpipe import InputError
from milpipe.catalog.storage.schema import RESULTS
from milpipe.engine.clusters.connect import local_cluster
from milpipe.engine.planning.plan import Plan
from milpipe.engine.sweep import run_directly
from milpipe.models import fit_model, load_model
from milpipe.selection.protocol import Protocol

TOY = {"path": "toy.csv", "name": "toy", "bag": "mol", "features": ["u", "v", "w"], "group": "series"}
NSK = {"name": "NSK", "search": {"gamma": ["auto", "auto/4"], "C": [10, 1000]}}
OWN = """
from sklearn.linear_model import LinearRegression

class Means:
    def fit(self, bags, y):
        self.line_ = LinearRegression().fit([bag.mean(axis=0) for bag in bags], y)

    def predict(self, bags):
        return self.line_.predict([bag.mean(axis=0) for bag in bags])
"""


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(1) as started:
        yield started()


@pytest.fixture
def study(toy, command, cluster, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    toy.write("toy.csv")

    def run(dataset, methods, **keys):
        keys = {"datasets": [TOY | dataset], "methods": methods, "folds": {"outer": 3, "inner": 2}} | keys
        Path("study.yaml").write_text(json.dumps(keys))
        plan = Plan("study.yaml", "milpipe-results")
        run_directly(plan, cluster)
        found = plan.catalog.results({cell["key"] for cell in plan.cells}, RESULTS.names)
        rows = [found[cell["key"]] for cell in plan.cells]
        assert not [row["traceback"] for row in rows if row["error"]]
        return rows

    return run


def test_multiclass_results_hold_what_their_metrics_need(toy, study):
    rows = study({"label": "kind"}, [NSK, "MInD"], metrics=["macro F1"])
    for row in rows:
        truth = [toy.labels["multiclass"][toy.ids.index(name)] for name in row["bag_ids"]]
        assert row["target"] == "multiclass"
        assert [row["classes"][int(position)] for position in row["truth"]] == truth
        assert np.reshape(row["scores"], (-1, 3)).argmax(axis=1).tolist() == list(row["estimates"])
        assert row["value"] == pytest.approx(metrics.f1_score(row["truth"], row["estimates"], average="macro"))
    assert np.mean([row["value"] for row in rows[:3]]) > 0.7
    alone = fit_model("toy.csv", NSK, metric="f1", folds=3, inner_folds=2, label="kind", **dict(list(TOY.items())[2:]))
    assert alone.estimate["f1"].value == pytest.approx(np.mean([row["value"] for row in rows[:3]]))


@pytest.mark.parametrize("label", [["has_b"], ["has_b", "has_any"]])
def test_tuned_thresholds_decide_the_predictions(study, label):
    for row in study({"label": label}, [NSK], metrics=["f1"], threshold="tuned", class_weight="balanced"):
        cuts, predicted = row["thresholds"], row["estimates"]
        assert np.all(cuts) and (np.reshape(row["scores"], (-1, len(label))) > cuts).ravel().tolist() == list(predicted)
        assert row["value"] > 0.6


def test_regression_and_refitting_its_winner(toy, study, command):
    Path("means.py").write_text(OWN)
    ridge = {"name": "milpipe.learners.KernelRidge", "label": "ridge", "params": {"kernel": "EMD"}}
    rows = study({"label": "value"}, [ridge, NSK, "means.Means"], metrics=["mae"])
    for row in rows:
        assert row["value"] == pytest.approx(metrics.mean_absolute_error(row["truth"], row["estimates"]))
        if row["inner_scores"] is not None:
            assert json.loads(row["params"]) == json.loads(row["candidates"])[np.argmin(row["inner_scores"])]
    assert command("fit --from study.yaml --trust means.Means -o m").startswith("means.Means")
    assert load_model("m", ["means.Means"]).predict(toy.bags) == pytest.approx(toy.labels["regression"])
    with pytest.raises(InputError, match="First: milpipe run"):
        command("fit --from study.yaml --catalog empty -o other")


def test_only_the_datasets_own_cross_validated_methods_can_win(toy, study, command):
    def nsk(C, dataset):
        return {"name": "NSK", "params": {"C": C, "gamma": "auto"}, "datasets": [dataset]}

    asking = {"name": "NSK", "label": "asking", "params": {"C": 1000}, "active": {"queries": 4}}
    sources = [TOY | {"label": "has_b", "name": name} for name in ("toy", "other", "third")]
    study({}, [asking, nsk(1e-6, "toy"), nsk(7, "other")], datasets=sources, mmd_test=True, metrics=["accuracy"])
    for dataset, C in (("toy", 1e-6), ("other", 7)):
        command(f"fit --from study.yaml --dataset {dataset} -o {dataset}")
        assert (load_model(dataset).method, load_model(dataset).params["C"]) == ("NSK", C)
    with pytest.raises(InputError, match="cross-validates no method on third"):
        command("fit --from study.yaml --dataset third -o m")
    other_data = "--bag mol --label has_b --features u,v,w --from study.yaml --dataset toy"
    command(f"fit toy.csv {other_data} -o grouped")
    assert load_model("grouped").layout.columns["group"] == ("series",)
    toy.write("bare.csv", ["mol", "has_b", *"uvw"])
    with pytest.raises(InputError, match="Give --group"):
        command(f"fit bare.csv {other_data} -o m")
    with pytest.raises(InputError, match="an input"):
        command("fit --from study.yaml --dataset toy -o study.yaml --overwrite")


def test_each_target_gets_the_metrics_that_apply():
    given = Protocol.parse({"threshold": "Tuned", "class_weight": {1: 5}, "metrics": "f1, RMSE"})
    assert (given.class_weight, given.threshold) == ({"1": 5}, "tuned")
    assert (given.metrics_for("multilabel"), given.metrics_for("regression")) == (("f1",), ("rmse",))
    assert Protocol().metrics_for("regression") == ("r2", "mae")
