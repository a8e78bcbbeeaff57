"""The C-index, Cox's loss and the Kaplan–Meier curves, against brute force and lifelines."""

from itertools import product

import lifelines
import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import logrank_test
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize

from milpipe import survival_outcomes
from milpipe.data.survival import signed_times, times_and_events
from milpipe.kernels import SetKernel
from milpipe.learners import KernelCox
from milpipe.learners.attention.losses import CoxLoss
from milpipe.selection.concordance import c_index
from milpipe.selection.folds import fold_numbers
from milpipe.selection.intervals import HeldOut, interval
from milpipe.selection.resampled_metrics import Draws, measure_draws
from milpipe.selection.risk_groups import RiskGroups
from milpipe.selection.split import Decisions
from milpipe.solvers.cox import PartialLikelihood, kernel_cox
from milpipe.solvers.ridge import kernel_spectrum

pytestmark = pytest.mark.filterwarnings("ignore:Starting with pandas")


def tied(seed, n=40):
    """Times that start at zero, events and risks, all with many ties."""
    random = np.random.default_rng(seed)
    times, events = random.integers(8, size=n).astype(float), random.random(n) < 0.6
    return times, events, random.integers(6, size=n) - times // 3, signed_times(survival_outcomes(times, events), n)


def cox_loss(times, events, weights, risks):
    at_risk = [weights[times >= time] @ np.exp(risks[times >= time]) for time in times]
    return (weights * events) @ (np.log(at_risk) - risks)


@pytest.mark.parametrize("seed", range(8))
def test_the_c_index_counts_every_pair(seed):
    times, events, risks, truth = tied(seed, n=9 + 11 * seed)
    pairs = [
        (np.sign(risks[i] - risks[j]) + 1) / 2
        for i, j in product(range(len(times)), repeat=2)
        if events[i] and (times[i] < times[j] or (times[i] == times[j] and not events[j]))
    ]
    assert c_index(truth, np.array([risks, -risks])) == pytest.approx([np.mean(pairs), 1 - np.mean(pairs)])
    assert c_index(truth, risks) == pytest.approx(lifelines.utils.concordance_index(times, -risks, events))


def test_the_c_index_is_undefined_without_an_event():
    assert np.isnan(c_index(np.array([-1.0, -2.0]), np.array([0.0, 1.0])))


def test_a_draw_has_the_c_index_of_its_bags():
    *_, risks, truth = tied(0)
    units, counts = np.arange(40) % 10, np.random.default_rng(0).integers(3, size=(5, 10))
    found = measure_draws("c_index", truth, Decisions(risks, risks), "survival", Draws(counts, units, np.ones(40)))
    drawn = [np.repeat(np.arange(40), own[units]) for own in counts]
    assert_allclose(found, [c_index(truth[bags], risks[bags]) for bags in drawn])


def test_intervals_cover_the_c_index():
    random = np.random.default_rng(0)

    def sample(n):
        risks = random.normal(size=n)
        due, followed = random.exponential(np.exp(-risks)), random.exponential(size=n)
        return np.where(due < followed, due, -followed), risks

    true, covered = c_index(*sample(50_000)), 0
    for _ in range(100):
        truth, risks = sample(80)
        held_out = HeldOut.of_folds("survival", truth, None, [(np.arange(80), Decisions(risks, risks))])
        found = interval("c_index", held_out, n_resamples=200)
        covered += found.low <= true <= found.high
    assert covered >= 90


@pytest.mark.parametrize("seed", range(3))
def test_the_partial_likelihood_and_its_gradient(seed):
    times, events, risks, _ = tied(seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(times))
    likelihood = PartialLikelihood(times, events, weights)
    value, gradient = likelihood.value_and_gradient(risks)
    assert value == pytest.approx(cox_loss(times, events, weights, risks))
    assert_allclose(gradient, approx_fprime(risks, lambda own: cox_loss(times, events, weights, own)), atol=1e-4)
    assert_allclose(likelihood.value_and_gradient(risks + 5000)[1], gradient, atol=1e-8)


def test_the_slopes_of_attention_are_those_of_its_loss():
    *_, risks, truth = tied(0)
    loss, risks = CoxLoss.of(truth, np.ones(40)), risks - risks.mean()
    assert_allclose(loss.slopes(risks, np.arange(40)), approx_fprime(risks, loss.value), atol=1e-5)


def test_kernel_cox_minimises_the_penalised_loss():
    times, events, risks, _ = tied(1)
    random = np.random.default_rng(0)
    features, weights = random.normal(size=(40, 3)) + risks[:, None] / 4, random.uniform(0.5, 2, 40)
    kernel, penalties = features @ features.T, (20.0, 0.5)
    path = kernel_cox(kernel_spectrum(kernel, weights), PartialLikelihood(times, events, weights), penalties)
    for penalty, ((coef, bias), converged) in zip(penalties, path, strict=True):
        best = minimize(
            lambda w, a=penalty: cox_loss(times, events, weights, features @ w) + a * w @ w / 2, np.zeros(3)
        )
        assert converged
        assert_allclose(kernel @ coef + bias, (features - np.average(features, 0, weights)) @ best.x, atol=1e-4)


def test_a_linear_set_kernel_gives_cox_regression_on_the_means():
    random = np.random.default_rng(0)
    bags = random.normal(size=(80, 4, 3))
    means = pd.DataFrame(bags.mean(axis=1), columns=list("abc"))
    times, events = random.exponential(np.exp(-2 * means["a"])), random.random(80) < 0.7
    theirs = lifelines.CoxPHFitter().fit(means.assign(t=times, e=events), "t", "e")
    ours = KernelCox(SetKernel(instance_kernel="linear"), alpha=1e-6).fit(list(bags), survival_outcomes(times, events))
    assert_allclose(ours.predict(list(bags)), theirs.predict_log_partial_hazard(means), atol=2e-3)


def test_risk_groups_are_cut_within_folds():
    times, events, _, truth = tied(2)
    folds, is_high = np.arange(40) // 20, np.arange(40) % 20 >= 10
    found = RiskGroups.of(truth, np.arange(40.0), folds, np.arange(40))
    expected = logrank_test(times[is_high], times[~is_high], events[is_high], events[~is_high])
    assert found.p_value == pytest.approx(expected.p_value)
    for curve, own in zip(found.curves.values(), (~is_high, is_high), strict=True):
        theirs = lifelines.KaplanMeierFitter().fit(times[own], events[own])
        assert_allclose(curve.shares[1:], theirs.survival_function_at_times(curve.times[1:]), atol=1e-12)
        assert (curve.n_bags, curve.n_events) == (20, events[own].sum())
    twice = RiskGroups.of(np.tile(truth, 2), np.arange(80.0), np.arange(80) // 20, np.arange(80) % 40)
    assert twice.p_value == found.p_value


def test_folds_share_the_events_evenly():
    truth = np.where(np.arange(100) < 10, 1.0, -1.0) * np.arange(100)
    numbers = fold_numbers("survival", truth, None, np.arange(100), 5, seed=0)
    assert np.bincount(numbers, times_and_events(truth)[1]).tolist() == [2] * 5
