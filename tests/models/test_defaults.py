"""The defaults of `fit`, `predict` and `score` give honest figures and useful predictions."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score

from milpipe import Bags, BagScaler, Dataset, InputError, fit_model, load_model
from milpipe.engine.planning.plan import Plan
from milpipe.progress import Stage

QUICK = {"name": "NSK", "search": {"gamma": ["auto"], "C": [1, 100]}}
MEMORISING = {"name": "NSK", "params": {"gamma": 4, "C": 1000}}
FIT = "--bag mol --features u,v,w --label has_b --method NSK --param gamma=auto --param C=100"


def witnesses(y, shift, seed=0):
    bags = np.random.default_rng(seed).normal(size=(len(y), 8, 5))
    bags[:, 0, :2] += shift * y[:, None]
    return list(bags)


def test_identical_bags_share_a_fold():
    y = np.arange(60) % 2
    noise = witnesses(y, 0)
    copies = Dataset(Bags.from_list(noise + [bag[::-1] for bag in noise]), np.tile(y, 2))
    model = fit_model(copies, MEMORISING)
    assert_array_equal(model.held_out.folds[:60], model.held_out.folds[60:])
    assert 0.35 < model.estimate["accuracy"].value < 0.65
    assert fit_model(copies, MEMORISING, group="none").estimate["accuracy"].value > 0.8

    split = np.repeat(["train", "test", "test", "test"], 30)  # bags 60 to 89 are copies of training bags
    tested = fit_model(replace(copies, split=split), MEMORISING).held_out
    assert tested.ids.astype(int).tolist() == [*range(30, 60), *range(90, 120)]
    with pytest.raises(InputError, match="Every test bag is identical"):
        fit_model(replace(copies, split=np.repeat(["train", "test"], 60)), MEMORISING)


def test_identical_bags_share_a_fold_of_a_study(toy, command):
    twice = [row | {"mol": row["mol"] + copy} for copy in "ab" for row in toy.rows()]
    toy.write("toy.csv", ["mol", "has_b", *"uvw"], twice)
    dataset = {"path": "toy.csv", "bag": "mol", "features": ["u", "v", "w"], "label": "has_b"}
    Path("study.yaml").write_text(json.dumps({"datasets": [dataset], "methods": ["NSK"], "folds": 3}))
    for inner in Plan("study.yaml", "results").pairs[0].prepared.arrays("inner.0", "inner.1", "inner.2"):
        assert_array_equal(inner[:48], inner[48:])


def test_score_leaves_out_the_bags_and_groups_of_the_training_data(toy, tmp_path):
    data = replace(toy.dataset("binary"), groups=np.char.add("patient-", toy.groups.astype(str)))
    model = fit_model(data.take(np.arange(0, 24, 2)), QUICK, folds=0)  # some bags of the first eight groups
    model.save(tmp_path / "m")
    assert b"patient" not in (tmp_path / "m").read_bytes()
    model = load_model(tmp_path / "m")

    scores = model.score(data, ["accuracy"], resamples=0)
    assert (scores.n_bags, scores.n_left_out, scores.is_training_score) == (24, 24, False)
    assert scores["accuracy"].value == accuracy_score(data.y[24:], model.predict(toy.list[24:]))
    assert model.score(replace(data, groups=None), resamples=0).n_left_out == 12
    assert model.score(data.take(np.arange(1, 24, 2)), resamples=0).is_training_score
    everything = model.score(data, resamples=0, include_seen=True)
    assert (everything.n_bags, everything.is_training_score) == (48, True)
    assert replace(model, seen={}).score(data, resamples=0).n_bags == 48


def test_a_score_of_the_training_data_is_headed_so(toy, command):
    toy.write("toy.csv")
    toy.write("half.csv", rows=[row for row in toy.rows() if row["py"] < 24])
    command(f"fit half.csv {FIT} --folds 0 -o m")
    assert "training score" in command("score m half.csv --resamples 5").splitlines()[0]
    assert "training" not in command("score m toy.csv --resamples 5")
    first = json.loads(command("score m toy.csv --resamples 5 --as json"))[0]
    assert (first["bags"], first["left_out"], first["training_score"]) == (24, 24, False)


@pytest.mark.parametrize("method", [QUICK, {"name": "auto", "params": {"budget": 0.3}}], ids=["NSK", "auto"])
def test_a_rare_class_is_predicted(method, logged):
    y = (np.arange(200) % 10 == 0).astype(int)
    model = fit_model(Dataset(Bags.from_list(witnesses(y, 2.5)), y), method, folds=3)
    assert model.metric == "balanced_accuracy" and "tuned for balanced accuracy" in logged.text
    assert model.estimate["balanced_accuracy"].value > 0.6
    assert model.estimate["f1"].value > 0.25 and model.estimate["average_precision"].value > 0.2


@pytest.mark.parametrize(("n_positive", "metric"), [(9, "balanced_accuracy"), (10, "accuracy")])
def test_a_class_is_rare_below_a_fifth(n_positive, metric):
    y = (np.arange(50) < n_positive).astype(int)
    assert fit_model(Dataset(Bags.from_list(witnesses(y, 3)), y), QUICK, folds=0).metric == metric


@pytest.mark.parametrize("method", [QUICK, MEMORISING, {"name": "sMIL", "trials": 2}], ids=["search", "fixed", "sMIL"])
def test_predictions_and_probabilities_agree(method):
    y = (np.arange(60) % 3 == 0).astype(int)
    model = fit_model(Dataset(Bags.from_list(witnesses(y, 2)), y), method, folds=3, inner_folds=3)
    for table in (model.bag_table(witnesses(np.arange(300) % 2, 2, seed=1)), model.held_out.table()):
        assert_array_equal(table["prediction"].to_numpy() == 1, table["probability"].to_numpy() > 0.5)


def test_held_out_predictions_give_the_estimate(toy, command):
    toy.write("toy.csv")
    command(f"fit toy.csv {FIT} --group series --folds 4 --predictions held.csv -o m")
    held = pd.read_csv("held.csv", dtype={"bag": str})
    assert list(held) == ["bag", "fold", "truth", "prediction", "score", "probability"]
    assert held.bag.tolist() == toy.ids and held.truth.tolist() == (toy.kinds == 1).tolist()
    assert (held.fold.groupby(toy.groups).nunique() == 1).all()
    by_fold = (held.truth == held.prediction).groupby(held.fold).mean()
    assert load_model("m").estimate["accuracy"][:2] == pytest.approx((by_fold.mean(), by_fold.std()))


def test_folds_that_lack_a_class_are_pooled(toy):
    sites = np.where(toy.kinds == 2, "c", np.array(["a", "b"])[np.arange(48) % 2])
    model = fit_model(replace(toy.dataset("binary"), split=sites), QUICK)
    table = model.held_out.table().to_pandas()
    recalls = (table.truth == table.prediction).groupby(table.truth).mean()
    assert model.estimate["balanced_accuracy"].value == pytest.approx(recalls.mean())


def test_a_single_resample_has_held_out_probabilities(toy):
    split = np.repeat(["train", "", "test"], [30, 6, 12])[:, None]
    held_out = fit_model(replace(toy.dataset("binary"), split=split), MEMORISING).held_out
    assert held_out.ids.tolist() == toy.ids[36:]
    assert_array_equal(held_out.probabilities > 0.5, held_out.decisions.predicted)


def test_mostly_zero_features_share_a_scale():
    generator = np.random.default_rng(0)
    values = generator.integers(1, 4, (2000, 30)) * (generator.random((2000, 30)) < np.geomspace(0.005, 0.2, 30))
    values = np.column_stack([values, 1e6 * values[:, 20], generator.normal(50, 9, 2000)])
    dense, compressed = (Bags(form(values), np.arange(0, 2001, 10)) for form in (np.asarray, sparse.csr_array))
    scaler = BagScaler().fit(dense)
    scaled = scaler.transform(dense).instances
    assert len(set(scaler.scale_[:30])) == 1 and ((scaled == 0) == (values == 0)).all()
    assert 0.5 <= scaled[:, :31].var(axis=0).mean() <= 2
    assert scaled[:, 30].max() < 12 * scaled[:, 20].max()  # a feature in another unit does not swamp the rest
    assert_allclose([scaled[:, 31].mean(), scaled[:, 31].std()], [0, 1], atol=1e-9)
    assert_allclose(BagScaler().fit(compressed).scale_, scaler.scale_)
    assert_allclose(BagScaler(standardise="always").fit(dense).scale_, values.std(axis=0))


@pytest.mark.skipif("MILPIPE_DATA" not in os.environ, reason="needs the public datasets in MILPIPE_DATA")
def test_the_default_scaling_costs_text_nothing():
    default, unscaled = (fit_model("newsgroups01", "NSK", **own).estimate for own in ({}, {"scale": "none"}))
    assert default["accuracy"].value >= unscaled["accuracy"].value - 0.03


def test_the_callers_generators_and_thread_are_respected(toy, monkeypatch):
    threads, draws, fit = set(), [], LogisticRegression.fit

    def spy(self, *arguments, **keywords):
        threads.add(threading.current_thread())
        draws.append(np.random.rand())  # noqa: NPY002
        return fit(self, *arguments, **keywords)

    def next_draws():
        return random.random(), np.random.rand()  # noqa: NPY002

    monkeypatch.setattr(LogisticRegression, "fit", spy)
    foreign = {"name": "Pooled", "params": {"estimator": "sklearn.linear_model.LogisticRegression"}, "trials": 1}
    for seed, method in enumerate([foreign, foreign, QUICK]):
        found = []
        for fits in (False, True):
            random.seed(seed), np.random.seed(seed)  # noqa: NPY002
            if fits:
                fit_model(toy.dataset("binary"), method, folds=2, inner_folds=2, workers=2)
            found.append(next_draws())
        assert found[0] == found[1]
    assert threads == {threading.current_thread()}
    assert draws[: len(draws) // 2] == draws[len(draws) // 2 :]  # its own draws depend on `seed` alone


def test_fitting_and_predicting_move_the_bar_to_its_end(toy, monkeypatch):
    def shares(work):
        moves = []
        with Stage(moves.append, 1.0):
            result = work()
        assert sum(moves) == pytest.approx(1) and len(moves) >= 4 and max(moves) < 0.4
        return result

    model = shares(lambda: fit_model(toy.dataset("binary"), QUICK, workers=2))
    whole = model.predictions(toy.bags, instances=True)
    monkeypatch.setattr("milpipe.models.fitted._BAGS_PER_BATCH", 10)
    batched = shares(lambda: model.predictions(toy.bags, instances=True))
    assert_allclose(batched.decisions.scores, whole.decisions.scores)
    assert_allclose(batched.instance_scores, whole.instance_scores)


def test_ctrl_c_stops_a_fit_and_leaves_no_file(toy, command):
    toy.write("toy.csv")
    endless = "--method NSK+Bagging5000 --inner-folds 10 --workers 2"
    line = [sys.executable, "-m", "milpipe", "fit", "toy.csv", *FIT.split()[:6], *endless.split(), "-o", "m"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        next(text for text in process.stderr if text.startswith("Fitting"))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert [path.name for path in Path().iterdir()] == ["toy.csv"]
