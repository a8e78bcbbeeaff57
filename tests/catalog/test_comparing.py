import csv
import io

import numpy as np
import pytest

from milpipe import Catalog, InputError
from milpipe.experiments.measures import measure_result
from milpipe.selection.intervals import HeldOut, interval
from milpipe.selection.split import Decisions

METHODS = ["NSK", "EMD", "SIL"]


def with_skill(rows, skill):
    """Give each method 300 bags, on which its scores are this many deviations apart."""
    for row in rows:
        truth, random = np.arange(100) % 2 == 0, np.random.default_rng(row["fold"])
        scores = random.normal(skill[row["method"]] * (truth - 0.5)) + 0.01 * METHODS.index(row["method"])
        row |= {"truth": truth * 1.0, "scores": scores, "estimates": (scores > 0) * 1.0, "instance_value": None}
        row |= {"bag_ids": [f"{row['fold']}{bag:02}" for bag in range(100)]}
        row["value"] = measure_result(row, "bag")
    return rows


def test_one_dataset_leads_with_the_methods_that_cannot_be_told_apart(shelf):
    shelf.add(with_skill(shelf.rows(methods=METHODS), {"NSK": 2.01, "EMD": 2, "SIL": 0}))
    lead = "By auc on musk1: NSK cannot be told apart from EMD, and is better than SIL."
    assert shelf.command("compare").splitlines()[1] == lead
    assert "SIL is worse than NSK and EMD." in shelf.command("compare", "--against", "sil")
    assert "NSK and EMD cannot be told apart." in shelf.command("compare", "--methods", "NSK,EMD")
    pairs = list(csv.DictReader(io.StringIO(shelf.command("compare", "--against", "EMD", "--format", "csv"))))
    assert [(pair["method"], float(pair["paired_holm"]) < 0.05) for pair in pairs] == [("NSK", False), ("SIL", True)]
    for name, message in (("MILES", "MILES"), ("*", "one method")):
        with pytest.raises(InputError, match=message):
            Catalog(shelf.root).compare(against=name)


@pytest.mark.parametrize("aggregate", ["folds", "pooled"])
@pytest.mark.parametrize(
    ("target", "metric"), [("binary", "accuracy"), ("multiclass", "auc"), ("multilabel", "f1"), ("regression", "mae")]
)
def test_intervals_surround_the_figures_of_the_summary(shelf, target, metric, aggregate):
    shelf.add(shelf.rows(methods=METHODS, metrics=[metric], target=target, aggregate=aggregate))
    figures = {(row["level"], row["method"]): row["value"] for row in shelf.json("results")}
    found = {
        (one["level"], own["method"]): own for one in shelf.json("compare") for own in one["by_dataset"][0]["scores"]
    }
    assert {place: own["value"] for place, own in found.items()} == pytest.approx(figures)
    assert all(own["low"] < own["value"] < own["high"] for own in found.values())


def test_stored_groups_are_resampled_whole(shelf):
    rows = [row for row in with_skill(shelf.rows(methods=METHODS[:2]), {"NSK": 1, "EMD": 0}) if not row["repeat"]]
    shelf.add([row | {"bag_groups": [bag[:2] for bag in row["bag_ids"]]} for row in rows])
    folds = [(np.arange(100) + 100 * row["fold"], Decisions.at_zero(row["scores"])) for row in rows[:3]]
    by_hand = HeldOut.of_folds("binary", np.arange(300) % 2 == 0, np.arange(300) // 10, folds)
    assert Catalog(shelf.root).compare().by_dataset[0].scores["NSK"] == pytest.approx(interval("auc", by_hand))


def test_a_method_that_fails_on_most_datasets_is_left_out_and_the_datasets_stay(shelf):
    rows = shelf.rows(list("abcdefg"), METHODS, ["mae"], "regression")
    shelf.add(
        [row | {"error": "MemoryError"} if row["method"] == "EMD" and row["dataset"] > "b" else row for row in rows]
    )
    (found,) = shelf.json("compare")
    assert (len(found["datasets"]), found["unranked"]) == (7, ["EMD"])
    assert "EMD is left out: it has a figure on only 2 of 7 datasets (failed)." in shelf.command("compare")
    assert "mean of 7" in shelf.command("results", "--pivot")
