"""`missing="median"`, and that each fold learns only from its own training bags."""

import numpy as np
import pandas as pd
import pytest

import milpipe
from milpipe import InputError, read_bags
from milpipe.data.source import DataSource
from milpipe.engine.planning.preparation import prepare
from milpipe.engine.store.prepared import Prepared
from milpipe.engine.store.tables import View
from milpipe.models.evidence import findings
from milpipe.selection.protocol import Protocol

NSK = {"name": "NSK", "params": {"gamma": 0.5, "C": 1}, "search": {}}


@pytest.fixture
def table():
    """The test bags have far larger values of x, so that a median which includes them shows."""
    random, bags = np.random.default_rng(0), np.arange(90) // 3
    x = random.normal(size=90) + bags % 2 + 50 * (bags >= 16)
    x[::4] = np.nan
    split = np.where(bags < 16, "train", "test")
    return pd.DataFrame({"bag": bags, "label": bags % 2, "x": x, "z": random.normal(size=90), "part": split})


def filled_by_hand(table):
    return table.fillna({"x": table["x"][table["part"] == "train"].median()})


def test_the_message_about_a_gap_names_the_option(table):
    with pytest.raises(InputError, match=r"missing value in column 'x'.*missing='median'"):
        read_bags(table)
    with pytest.raises(InputError, match="infinite value"):
        read_bags(table.assign(z=np.inf), missing="median")


def test_gaps_follow_their_bags_and_features(table):
    data = read_bags(table[::-1], missing="median", features=["z", "x"]).take(np.array([29]))
    assert data.gaps.tolist() == [[False, False], [False, False], [False, True]]
    assert data.bags[0][2, 1] == table["x"].median()


def test_a_model_fills_gaps_from_its_training_bags(table, tmp_path):
    milpipe.fit_model(table, NSK, missing="median", split="part").save(tmp_path / "model")
    model, by_hand = milpipe.load_model(tmp_path / "model"), milpipe.fit_model(filled_by_hand(table), NSK, split="part")
    np.testing.assert_allclose(model.bag_table(table)["score"], by_hand.bag_table(filled_by_hand(table))["score"])
    np.testing.assert_allclose(
        model.bag_table(table[:1])["score"], by_hand.bag_table(filled_by_hand(table)[:1])["score"]
    )
    assert model.score(table, resamples=0).n_left_out == 16
    with pytest.raises(InputError, match="no medians"):
        by_hand.predict(table, missing="median")


def test_each_fold_of_a_study_has_its_own_medians(table, tmp_path):
    table.drop(columns="part").to_csv(path := tmp_path / "gaps.csv", index=False)
    source, protocol = DataSource(path=path, missing="median"), Protocol.parse({"folds": {"outer": 3, "inner": 2}})
    prepared = Prepared(tmp_path / "store", "key")
    prepare(source, protocol, prepared)
    for position, fold in enumerate(prepared.folds_for(wants_raw_features=True)):
        is_training = np.repeat(prepared.arrays(f"inner.{position}")[0] >= 0, 3)
        seen = View(prepared, fold.view).open()[0].load().instances[:, 0]
        np.testing.assert_allclose(seen, table["x"].fillna(table["x"][is_training].median()))


def test_each_fold_of_the_baseline_has_its_own_medians(table, monkeypatch):
    def recording(vectors, target, truth, fold, protocol):
        calls.append((vectors, np.repeat(fold.inner >= 0, 3)))
        return linear_decisions(vectors, target, truth, fold, protocol)

    calls, linear_decisions = [], findings.linear_decisions
    monkeypatch.setattr(findings, "linear_decisions", recording)
    milpipe.fit_model(table.drop(columns="part"), NSK, missing="median", folds=3, inner_folds=2)
    assert len(calls) == 3
    for vectors, is_training in calls:
        filled = table["x"].fillna(table["x"][is_training].median())
        np.testing.assert_allclose(vectors[:, 0], filled.groupby(table["bag"]).mean())
