import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from milpipe import InputError
from milpipe.selection.intervals import HeldOut, difference, interval
from milpipe.selection.metrics import METRICS_OF, measure
from milpipe.selection.resampled_metrics import Draws, measure_draws
from milpipe.selection.split import Decisions

EVERY_METRIC = [(target, metric) for target, metrics in METRICS_OF.items() for metric in metrics]


def predictions(target, n_bags, seed=0):
    random = np.random.default_rng(seed)
    truth = {
        "binary": np.arange(n_bags) % 3 == 0,
        "multiclass": np.arange(n_bags) % 3 == np.arange(3)[:, None],
        "multilabel": np.arange(n_bags) % np.array([[2], [3], [7]]) == 0,
        "regression": np.sin(np.arange(n_bags)) + 5,
        "survival": (np.sin(np.arange(n_bags)) + 2).round(1) * np.where(np.arange(n_bags) % 3, 1, -1),
    }[target]
    return truth, Decisions.of(target, random.normal(truth - 0.5).round(1))


def in_folds(target, truth, decisions, n_folds=1, repeats=1, groups=None):
    tests = np.array_split(np.arange(truth.shape[-1]), n_folds) * repeats
    return HeldOut.of_folds(target, truth, groups, [(test, decisions.at(test)) for test in tests])


@pytest.mark.parametrize(("target", "metric"), EVERY_METRIC)
def test_a_draw_measures_as_its_bags_repeated(target, metric):
    truth, decisions = predictions(target, 24)
    units, counts = np.arange(24) // 2, np.random.default_rng(0).multinomial(12, [1 / 12] * 12, 50)
    drawn = [np.repeat(np.arange(24), row[units]) for row in counts]
    expected = [measure(metric, truth[..., bags], decisions.at(bags), target) for bags in drawn]
    found = measure_draws(metric, truth, decisions, target, Draws(counts * 1.0, units, np.ones(24)))
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(("target", "metric"), EVERY_METRIC)
def test_copies_of_folds_or_of_a_groups_bags_add_no_certainty(target, metric):
    truth, decisions = predictions(target, 90)
    once = interval(metric, in_folds(target, truth, decisions, 3))
    assert once.low < once.value < once.high
    assert interval(metric, in_folds(target, truth, decisions, 3, repeats=4)) == pytest.approx(once)
    copies = np.repeat(np.arange(90), 3)
    grouped = in_folds(target, truth[..., copies], decisions.at(copies), 3, groups=copies)
    assert interval(metric, grouped) == pytest.approx(once, abs=0.03)


@pytest.mark.parametrize("n_bags", [150, 20_000])
def test_one_test_set_agrees_with_the_textbook(n_bags):
    (truth, one), (_, other) = predictions("binary", n_bags), predictions("binary", n_bags, seed=1)
    held_out, rival = in_folds("binary", truth, one), in_folds("binary", truth, other)
    wilson = stats.binomtest(int((one.predicted == truth).sum()), n_bags).proportion_ci(method="wilson")
    assert interval("accuracy", held_out)[1:] == pytest.approx(wilson, abs=0.1 / n_bags**0.5)
    paired = stats.ttest_rel(*((own.predicted == truth) * 1.0 for own in (one, other)))
    found = difference("accuracy", held_out, rival)
    assert found[1:3] == pytest.approx(paired.confidence_interval(), abs=0.1 / n_bags**0.5)
    assert found.p_value == pytest.approx(paired.pvalue, abs=0.03)
    ranks, sides = stats.rankdata(one.scores), (truth, ~truth)
    placements = [(ranks[side] - stats.rankdata(one.scores[side])) / (~side).sum() for side in sides]
    delong = np.sqrt(sum(own.var(ddof=1) / len(own) for own in placements))
    _, low, high = interval("auc", held_out)
    assert high - low == pytest.approx(2 * 1.96 * delong, rel=0.1)


def test_degenerate_predictions():
    truth = np.arange(20) % 2 == 0
    perfect = in_folds("binary", truth, Decisions.at_zero(truth - 0.5))
    assert interval("accuracy", perfect) == pytest.approx((1, 0.82, 1), abs=0.02)
    assert difference("auc", perfect, perfect) == (0, 0, 0, 1)
    assert np.isnan(interval("auc", perfect._replace(truth=truth | True))).all()
    assert np.isnan(interval("auc", perfect._replace(groups=np.zeros(20)))[1:]).all()
    assert np.isnan(interval("auc", perfect, n_resamples=0)[1:]).all()
    with pytest.raises(InputError, match="the same bags"):
        difference("auc", perfect, perfect._replace(groups=np.arange(1, 21)))


@pytest.mark.parametrize("name", ["accuracy, 5 repeats", "AUC, 40 groups of 4", "R², pooled"])
def test_simulated_studies_are_covered_and_noise_is_no_difference(name):
    simulation = runpy.run_path(Path(__file__).parents[2] / "benchmarks/intervals.py")
    design, rates = simulation["DESIGNS"][name], simulation["rates"]
    covered, called = rates(design, 0, 60)
    assert covered >= 0.88 and called <= 0.1  # 95% and 5%, give or take the luck of 60 studies
    covered, called = rates(design, 3, 20)
    assert covered >= 0.85 and called >= 0.9
