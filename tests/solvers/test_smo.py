import cvxopt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from milpipe.solvers import interior_point
from milpipe.solvers.kernel_rows import KernelRows, RowCache
from milpipe.solvers.problem import NO_GROUP, svm_problem
from milpipe.solvers.smo.solver import solve, solve_path


def random_problem(seed, n, linear, grouped, offset_total):
    """Zero costs, margins of either sign, repeated points, shared slacks and a non-zero total, all at once."""
    random = np.random.default_rng(seed)
    points = random.normal(size=(n, 3))
    points[random.integers(n)] = points[0]
    runs = np.cumsum(random.random(n) < 0.4) if grouped else np.arange(n)
    runs = runs + (np.arange(n) > 0)
    signs = np.append([1.0, -1.0], random.choice([-1.0, 1.0], n + 2))[np.unique(runs, return_inverse=True)[1]]
    scale = 10 ** random.uniform(-2, 2)
    costs = scale * random.uniform(0.2, 1, n) * ((random.random(n) > 0.1) | (np.arange(n) < 2))
    group = np.where(random.random(n + 2)[runs] < 0.8, runs, NO_GROUP) if grouped else None
    problem = svm_problem(
        signs,
        costs,
        margins=np.where(np.arange(n) < 2, 1, random.choice([1, 1, 0.5, 0, -0.7], n)),
        group=group,
        group_costs=scale * random.uniform(0.2, 1.5, n + 2),
        total=0.1 * scale * offset_total,
    )
    return points @ points.T if linear else rbf_kernel(points, gamma=0.5), problem


def cvxopt_objective(gram, problem):
    """The dual as the textbook writes it, in α."""
    signs = np.where(problem.upper > 0, 1.0, -1.0)
    kept = np.flatnonzero(problem.upper > problem.lower)
    signs, n = signs[kept], len(kept)
    membership = (problem.group[kept] == np.arange(len(problem.cap))[:, None]).astype(float)
    arrays = (
        gram[np.ix_(kept, kept)] * np.outer(signs, signs),
        -problem.target[kept] * signs,
        np.vstack([-np.eye(n), np.eye(n), membership]),
        np.concatenate([np.zeros(n), (problem.upper - problem.lower)[kept], problem.cap]),
        signs[None],
        np.array([problem.total]),
    )
    options = {"show_progress": False, "abstol": 1e-11, "reltol": 1e-10}
    return cvxopt.solvers.qp(*map(cvxopt.matrix, arrays), options=options)["primal objective"]


problems = st.builds(
    random_problem,
    st.integers(0, 2**32),
    st.integers(2, 70),
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 0, 1, -1]),
)


@settings(max_examples=150)
@given(problems)
def test_smo_matches_cvxopt(case):
    gram, problem = case
    solution = solve(KernelRows(gram), problem, tol=1e-9)
    coef = solution.coef
    assert solution.converged
    assert solution.objective == pytest.approx(cvxopt_objective(gram, problem), rel=1e-6, abs=1e-9)
    assert solution.objective == pytest.approx(coef @ gram @ coef / 2 - problem.target @ coef, abs=1e-9)
    assert coef.sum() == pytest.approx(problem.total, abs=1e-9)
    assert (problem.lower <= coef).all() and (coef <= problem.upper).all()
    assert all(
        np.abs(coef[problem.group == number]).sum() <= cap * (1 + 1e-9) for number, cap in enumerate(problem.cap)
    )


@given(problems)
def test_a_warm_path_and_the_cvxopt_solver_reach_the_cold_optimum(case):
    gram, problem = case
    factors, kernel = [1, 1, 3, 30], KernelRows(gram)
    cold = [solve(kernel, problem.scaled(factor), 1e-9).objective for factor in factors]
    for solver in (solve_path, interior_point.solve_path):
        assert_allclose(
            [found.objective for found in solver(kernel, problem, factors, 1e-9)], cold, rtol=1e-6, atol=1e-8
        )


@given(st.integers(0, 2**32), st.integers(4, 60), st.floats(-2, 2))
def test_the_bias_closes_the_duality_gap_under_shared_slacks(seed, n, log_cost):
    random, cost = np.random.default_rng(seed), 10**log_cost
    group = np.arange(n) // 3
    signs = np.where(group % 2, 1.0, -1.0)
    problem = svm_problem(signs, cost, group=group, group_costs=np.full(n, cost))
    for solver in (solve_path, interior_point.solve_path):
        (solution,) = solver(KernelRows(rbf_kernel(random.normal(size=(n, 2)))), problem, [1.0], 1e-9)
        slacks = np.maximum.reduceat(np.maximum(0, 1 - signs * (solution.fitted + solution.bias)), np.arange(0, n, 3))
        assert solution.coef @ solution.fitted / 2 + cost * slacks.sum() == pytest.approx(-solution.objective, rel=1e-5)


@pytest.mark.parametrize("cost", [1e-3, 1, 100])
def test_scores_match_libsvm_through_a_row_cache_smaller_than_the_problem(cost):
    random = np.random.default_rng(0)
    points = random.normal(size=(1500, 4))
    signs, gram = np.sign(points[:, 0] + random.normal(size=1500)), rbf_kernel(points, gamma=1.0)
    cache = RowCache(lambda points, rows, slots: rows.__setitem__(slots, gram[points]), len(gram), share=1e-9)
    solution = solve(cache, svm_problem(signs, cost), tol=1e-6)
    expected = SVC(C=cost, kernel="precomputed", tol=1e-6).fit(gram, signs).decision_function(gram)
    assert len(cache.rows) < len(gram)
    assert_allclose(solution.fitted + solution.bias, expected, atol=2e-3)


def test_group_caps_on_more_examples_than_a_working_set():
    gram, problem = random_problem(1, 900, linear=False, grouped=True, offset_total=0)
    assert solve(KernelRows(gram), problem, 1e-8).objective == pytest.approx(cvxopt_objective(gram, problem), rel=1e-6)


@given(st.integers(0, 2**32), st.integers(3, 30), st.integers(3, 30))
def test_with_every_example_at_a_bound_the_bias_is_the_midpoint(seed, n_positive, n_negative):
    signs = np.repeat([1.0, -1.0], [n_positive, n_negative])
    costs = 0.01 / np.where(signs > 0, n_positive, n_negative)  # the two sides balance, up to rounding
    gram = rbf_kernel(np.random.default_rng(seed).normal(size=(len(signs), 2)))
    residuals = signs - gram @ (signs * costs)
    midpoint = (residuals[signs > 0].min() + residuals[signs < 0].max()) / 2
    assert solve(KernelRows(gram), svm_problem(signs, costs)).bias == pytest.approx(midpoint, abs=1e-9)


def test_a_warm_refit_takes_no_iterations():
    gram, problem = random_problem(0, 50, linear=False, grouped=True, offset_total=0)
    first = solve(KernelRows(gram), problem)
    assert first.iterations > 0
    assert solve(KernelRows(gram), problem, start=first).iterations == 0


@given(st.integers(0, 2**32))
def test_it_ends_on_an_indefinite_kernel(seed):
    noise = np.random.default_rng(seed).normal(size=(40, 40))
    solution = solve(KernelRows(noise + noise.T), svm_problem(np.tile([1, -1], 20), 10.0))
    assert solution.converged and solution.objective < 0


def test_impossible_problems_are_refused():
    with pytest.raises(ValueError, match="one sign"):
        svm_problem([1, -1], 1.0, group=[0, 0], group_costs=[1.0])
    with pytest.raises(ValueError, match="sum to 5"):
        solve(KernelRows(np.eye(2)), svm_problem([1, -1], 1.0, total=5))
