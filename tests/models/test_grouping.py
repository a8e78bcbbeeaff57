"""Predictions and scores for groups of bags, such as a patient's slides."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from milpipe import InputError, fit_model
from milpipe.cli.app import app

METHOD = {"name": "NSK", "search": {"C": [1], "gamma": [0.1]}}


def slides(seed, labels=(0, 1)):
    """A table of 30 slides, whose patients are in no order and whose labels are independent of the patients."""
    random = np.random.default_rng(seed)
    codes = np.arange(30) % len(labels)
    about = {
        "bag": [f"s{seed}-{n}" for n in range(30)],
        "patient": [f"p{seed}-{n}" for n in random.integers(18, size=30)],
    }
    rows = pd.DataFrame(about | {"label": np.array(labels)[codes]}).loc[np.repeat(range(30), 3)]
    return rows.assign(a=random.normal(size=90) + codes.repeat(3), b=random.normal(size=90)).reset_index(drop=True)


def of_slides(model, rows):
    return model.bag_table(rows).to_pandas().merge(rows[["bag", "patient", "label"]].drop_duplicates())


@pytest.fixture(scope="module")
def model():
    return fit_model(slides(0), METHOD, folds=0, inner_folds=2, threshold="tuned")


@pytest.mark.parametrize("combine", [None, "mean"])
def test_a_patient_gets_the_highest_or_the_mean_score(model, combine):
    rows = slides(1)
    by_patient = of_slides(model, rows).groupby("patient", sort=False)
    expected = by_patient.score.agg(combine or "max")
    found = model.group_table(rows.drop(columns="label"), "Patient", combine).to_pandas()
    assert found.patient.tolist() == expected.index.tolist() and found.n_bags.tolist() == by_patient.size().tolist()
    np.testing.assert_allclose(found.score, expected)
    assert found.prediction.tolist() == (expected > 0).astype(int).tolist()
    alone = (found.n_bags == 1).to_numpy()
    np.testing.assert_allclose(found.probability[alone], by_patient.probability.first()[alone])
    auc = model.score(rows, ["auc"], by="patient", combine=combine, resamples=0)["auc"].value
    assert auc == pytest.approx(roc_auc_score(by_patient.label.max(), expected))


def test_the_bags_of_a_group_must_agree_on_one_of_many_classes():
    model, rows = fit_model(slides(0, list("xyz")), METHOD, folds=0, inner_folds=2), slides(1, list("xyz"))
    found = model.group_table(rows, "patient").to_pandas()
    assert found.prediction.tolist() == found.filter(like="probability_").idxmax(axis=1).str[-1].tolist()
    with pytest.raises(InputError, match="differ in their labels"):
        model.score(rows, by="patient")


def test_the_command_groups_a_folder_by_its_table(model, tmp_path):
    rows = slides(1)
    for name, bag in rows.groupby("bag"):
        np.save(tmp_path / f"{name}.npy", bag[["a", "b"]].to_numpy())
    model.save(tmp_path / "m.model")

    def predict(*flags):
        arguments = ["predict", str(tmp_path / "m.model"), str(tmp_path), "--by", "patient", *flags]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    with pytest.raises(InputError, match="Pass --labels"):
        predict()
    rows[["bag", "patient"]].drop_duplicates().to_csv(tmp_path / "cases.csv", index=False)
    predict("-o", str(tmp_path / "patients.csv"))  # which the next run must not take for a label table
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(predict())), model.group_table(rows, "patient").to_pandas())
