"""What `fit` reports beside the model, and how far `predict` trusts itself."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score

from milpipe import Bags, Dataset, fit_model, load_model
from milpipe.models.trust import FamiliarRange
from milpipe.solvers.ridge_path import ridge_path

QUICK = {"name": "NSK", "params": {"C": 100, "gamma": "auto"}}


def gaussian_bags(n_bags, seed, n_features=4):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(n_bags, n_features))
    return [centre + random.normal(size=(random.integers(8, 13), n_features)) for centre in centres], centres


@pytest.mark.parametrize("shape, layout", [((60, 5), np.asarray), ((30, 80), np.asarray), ((50, 40), sparse.csr_array)])
def test_the_ridge_path_agrees_with_scikit_learn(shape, layout):
    random = np.random.default_rng(0)
    vectors, values = random.exponential(size=shape) * (random.random(shape) < 0.5), random.normal(size=shape[0])
    is_training, penalties = random.random((3, shape[0])) < 0.7, np.array([300, 10, 0.5])
    found = ridge_path(layout(vectors), values, is_training, penalties)
    expected = [[Ridge(a).fit(vectors[own], values[own]).predict(vectors) for own in is_training] for a in penalties]
    assert_allclose(found, expected, atol=5e-3)
    assert_allclose(ridge_path(layout(vectors), np.ones(shape[0]), is_training, penalties), 1)


def test_the_baseline_learns_means_and_loses_to_a_method_that_sees_spread():
    bags, centres = gaussian_bags(120, seed=0)
    by_mean = fit_model(Dataset(Bags.from_list(bags), centres[:, 0] > 0), QUICK)
    assert by_mean.baselines["mean pooling"].estimate["auc"].value > 0.9

    y = np.arange(120) % 2
    bags = [bag.mean(axis=0) + (1 + 2 * label) * (bag - bag.mean(axis=0)) for bag, label in zip(bags, y, strict=True)]
    model = fit_model(Dataset(Bags.from_list(bags), y), QUICK)
    own, (plain, gap) = model.estimate["auc"], (part["auc"] for part in model.baselines["mean pooling"])
    assert plain.low < 0.5 < plain.high < own.low < own.value <= own.high
    assert gap.value == pytest.approx(own.value - plain.value) and gap.low > 0
    assert "NSK is better than mean pooling" in model.summary()


@pytest.mark.parametrize("target", ["binary", "multiclass", "multilabel", "regression"])
def test_the_evidence_is_saved_with_the_model(toy, target, tmp_path):
    model = fit_model(replace(toy.dataset(target), bag_columns={"batch": np.array(["a", "b"] * 24)}), QUICK, folds=3)
    model.save(tmp_path / "model")
    assert load_model(tmp_path / "model").summary() == model.summary()
    assert all(found.low <= found.value <= found.high for found in model.estimate.values())
    assert model.baselines["mean pooling"].estimate[model.metric].value > 0.6
    assert [site.n_bags for site in model.sites["batch"].by_site.values()] == [24, 24]


def test_copies_within_groups_do_not_narrow_the_interval():
    bags, centres = gaussian_bags(60, seed=1)
    y = centres[:, 0] + np.random.default_rng(0).normal(size=60) > 0
    once = fit_model(Dataset(Bags.from_list(bags), y), QUICK).estimate["accuracy"]
    near_copies = Bags.from_list([bag + 1e-3 * copy for copy in range(5) for bag in bags])
    often = fit_model(Dataset(near_copies, np.tile(y, 5), groups=np.tile(np.arange(60), 5)), QUICK).estimate["accuracy"]
    assert often.high - often.low > 0.75 * (once.high - once.low)


def test_a_site_that_goes_with_the_label_is_named(toy, command):
    rows = [row | {"site": f"{row['outcome']}{row['series'] % 2}", "plate": row["series"] % 4} for row in toy.rows()]
    toy.write("t.csv", ["mol", "outcome", "site", "u", "v", "w"], rows)
    fit = "fit t.csv --bag mol --label outcome --positive active --method NSK --trials 2 --overwrite -o m"
    printed = command(f"{fit} --predictions p.csv")
    assert "Column 'site' alone predicts the label with auc 1.000" in printed and "pass --group site" in printed
    with open("p.csv") as file:  # noqa: PTH123
        site_of = {row["mol"]: row["site"] for row in rows}
        own = [(row["truth"], row["prediction"]) for row in csv.DictReader(file) if site_of[row["bag"]] == "active0"]
    site = load_model("m").sites["site"].by_site["active0"]
    assert (site.n_bags, site.scores["accuracy"].value) == (len(own), accuracy_score(*zip(*own, strict=True)))

    toy.write("t.csv", ["mol", "outcome", "site", "u", "v", "w"], [row | {"site": row["plate"]} for row in rows])
    assert "recognising" not in command(fit)
    assert "tested by a model that had not seen it" in command(f"{fit} --group site")


@pytest.mark.parametrize("n_bags", [20, 300])
@pytest.mark.parametrize("kind", ["normal", "heavy tails", "counts"])
def test_few_ordinary_bags_are_unfamiliar(kind, n_bags):
    random, shares = np.random.default_rng(0), []
    for _ in range(20):
        shape, sizes = (n_bags + 200, 30), np.ceil(random.lognormal(3, 1, n_bags + 200))
        means = {
            "normal": random.normal(size=shape) / np.sqrt(sizes)[:, None],
            "heavy tails": random.lognormal(0, 1.5, shape),
            "counts": sparse.csr_array(random.poisson(3 / np.arange(1, 31) ** 2, shape).astype(float)),
        }[kind]
        familiar = FamiliarRange.of(means[:n_bags], sizes[:n_bags])
        shares.append(np.any(list(familiar.faults(means[n_bags:], sizes[n_bags:]).values()), axis=0).mean())
    assert np.mean(shares) < 0.02


def test_bags_unlike_the_training_bags_are_marked_and_counted(logged, command):
    bags, centres = gaussian_bags(61, seed=2)
    model, bag = fit_model(Dataset(Bags.from_list(bags[1:]), centres[1:, 0] > 0), QUICK, folds=0), bags[0]
    new = [bag, bag * 1000, bag / 1000, bag * [1, 1, 1000, 1], bag[:2], np.tile(bag, (30, 1))]
    assert model.bag_table(new)["unfamiliar"].to_pylist() == [False, True, True, True, True, True]
    assert "5 of 6 bags are unfamiliar (3 with features far out of range, 1 with far fewer" in logged.text
    grouped = Dataset(
        Bags.from_list([bag, bag, bag * 1000]), groups=np.array(["a", "b", "b"]), columns={"group": ("g",)}
    )
    assert model.group_table(grouped, "g")["unfamiliar"].to_pylist() == [False, True]


def test_intervals_for_values_cover_nine_in_ten(command):
    bags, centres = gaussian_bags(1400, seed=3)
    y = centres[:, 0] + 0.5 * np.random.default_rng(0).standard_t(4, 1400)
    model = fit_model(Dataset(Bags.from_list(bags[:400]), y[:400]), QUICK)
    table = model.bag_table(bags[400:]).to_pandas()
    assert 0.87 < ((table.low <= y[400:]) & (y[400:] <= table.high)).mean() < 0.94
    assert table.unfamiliar.mean() < 0.02

    model.save("m")
    with open("new.csv", "w") as file:  # noqa: PTH123
        file.write("bag,a,b,c,d\n" + "x,0.1,1,0,-1\n" * 9 + "y,0.1,1,0,-1\n")
    rows = list(csv.DictReader(io.StringIO(command("predict m new.csv"))))
    assert list(rows[0]) == ["bag", "prediction", "score", "low", "high", "unfamiliar"]
    assert [row["unfamiliar"] for row in rows] == ["false", "true"]
