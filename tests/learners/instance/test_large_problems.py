"""The solver's other roads reach the optimum too: Newton steps, blocks, and kernels that are never stored."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from milpipe.kernels.compute.points import Points
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.rows.instance_rows import InstanceRows
from milpipe.solvers import kernel_rows as rows
from milpipe.solvers.problem import svm_problem
from milpipe.solvers.smo import decomposition, newton_steps
from milpipe.solvers.smo import solver as smo


def overlapping(seed, n, n_features=4, run=5):
    """Runs of points that share a sign."""
    signs = np.where(np.arange(n) // run % 2, 1.0, -1.0)
    return np.random.default_rng(seed).normal(size=(n, n_features)) + signs[:, None] / 4, signs


def assert_optimal(gram, problem, solution, tol):
    """From the true kernel, whatever the solver has kept."""
    fitted = solution.coef @ gram[problem.points]
    assert_allclose(solution.fitted, fitted, atol=tol / 5)
    check = smo.solve(rows.KernelRows(gram), problem, tol, solution._replace(fitted=fitted))
    assert solution.converged and check.iterations == 0
    assert abs(solution.coef.sum()) < 1e-9 * np.abs(solution.coef).sum()
    assert ((problem.lower <= solution.coef) & (solution.coef <= problem.upper)).all()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.sampled_from([1, 1e4]), st.booleans(), st.booleans())
def test_a_newton_step_stays_feasible_and_never_raises_the_objective(seed, C, grouped, linear):
    points, signs = overlapping(seed, 100)
    gram = points @ points.T if linear else rbf_kernel(points, gamma=0.1)
    problem = svm_problem(
        signs, C, **({"group": np.arange(100) // 5, "group_costs": np.full(20, C)} if grouped else {})
    )
    before = smo.solve(rows.KernelRows(gram), problem, tol=1.0)
    coef, fitted = before.coef.copy(), before.fitted.copy()
    newton_steps.newton_step(rows.KernelRows(gram), problem, coef, fitted)
    assert_allclose(fitted, gram @ coef, atol=1e-9 * C)
    assert coef @ (fitted / 2 - signs) <= before.objective + 1e-9 * C
    assert abs(coef.sum()) < 1e-10 * C
    assert ((problem.lower <= coef) & (coef <= problem.upper)).all()
    assert not grouped or (np.abs(coef).reshape(20, 5).sum(axis=1) <= C * (1 + 1e-10)).all()


def test_newton_steps_spare_most_pair_steps_on_an_ill_conditioned_kernel():
    points, signs = overlapping(0, 400)
    gram, problem = rbf_kernel(points, gamma=0.25), svm_problem(signs, 1e4)
    solution, peer = smo.solve(rows.KernelRows(gram), problem), SVC(C=1e4, kernel="precomputed").fit(gram, signs)
    assert_optimal(gram, problem, solution, 1e-3)
    assert solution.iterations < peer.n_iter_[0] / 4


@pytest.mark.parametrize(("grouped", "tol", "slack"), [(False, 1e-3, 0.01), (True, 1e-3, 0.01), (False, 1e-7, 1e4)])
def test_blocks_and_shrinking_reach_the_optimum(monkeypatch, grouped, tol, slack):
    """The last case lets every update err by far too much, which has to be noticed."""
    monkeypatch.setattr(decomposition, "_SLACK", slack)
    monkeypatch.setattr(rows, "CACHE_BYTES", 1)
    monkeypatch.setattr(decomposition, "BLOCK", 100)
    monkeypatch.setattr(newton_steps, "MOST_EXAMPLES", 150)
    points, signs = overlapping(1, 1000)
    groups = {"group": np.arange(900) // 5, "group_costs": np.full(180, 2.0)} if grouped else {}
    problem = svm_problem(signs[:900], 1.0, **groups)
    kernel = InstanceRows(Points(points)).of(InstanceKernel("rbf", 0.5))
    for factor, solution in zip([0.5, 1], smo.solve_path(kernel, problem, [0.5, 1], tol), strict=True):
        assert_optimal(rbf_kernel(points, gamma=0.5), problem.scaled(factor), solution, tol)


@pytest.mark.parametrize("n_mixes", [5, 40])  # which fit into the cache, and which do not
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_streamed_blocks_and_products_follow_the_definition(monkeypatch, form, n_mixes):
    monkeypatch.setattr(rows, "CACHE_BYTES", 1)
    random = np.random.default_rng(0)
    points, shares = random.normal(size=(300, 4)), random.binomial(1, 0.1, (n_mixes, 300)) / 30
    basis, kept = np.vstack([np.eye(300), shares]), np.arange(20, 300 + n_mixes)
    gram = basis @ rbf_kernel(points, gamma=0.5) @ basis.T
    whole = InstanceRows(Points(form(points)), sparse.csr_array(shares)).of(InstanceKernel("rbf", 0.5))
    for kernel, expected in ((whole.among(kept), gram[20:, 20:]), (whole, gram)):
        some, others = random.permutation(len(expected)), random.integers(len(expected), size=200)
        kernel.require(some[:10])
        weights = random.normal(size=200)
        assert_allclose(kernel.products(some, others, weights), expected[np.ix_(some, others)] @ weights, atol=1e-10)
        assert_allclose(kernel.block(some, others), expected[np.ix_(some, others)], atol=1e-12)
        assert_allclose(kernel.block(some, some), expected[np.ix_(some, some)], atol=1e-12)


@pytest.mark.parametrize("shift", [0, 10, 1e6])
@pytest.mark.parametrize("slack", [0, 1e-8, 1e-4])
def test_an_expansion_errs_by_no_more_than_about_its_slack(slack, shift):
    random = np.random.default_rng(0)
    points, coef = random.normal(size=(700, 5)), random.normal(size=300)
    points[-1] = 20  # so far from the support that its score is exactly zero
    found = InstanceKernel("rbf", 0.5).expansion(Points(points + shift), Points(points[:300] + shift), coef, slack)
    assert_allclose(found, rbf_kernel(points, points[:300], gamma=0.5) @ coef, atol=3 * slack + 1e-9 + 1e-14 * shift)
    assert found[-1] == 0


def test_rows_completed_by_symmetry_follow_the_definition():
    random = np.random.default_rng(0)
    points, order = random.normal(size=(400, 40)), random.permutation(400)
    kernel = InstanceRows(Points(points)).of(InstanceKernel("rbf", 0.02))
    for count in (1, 30, 250, 400):
        assert_allclose(kernel.block(order[:count], order), rbf_kernel(points[order[:count]], points[order], 0.02))
