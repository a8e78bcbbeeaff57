"""`Problem` as a general quadratic programme for cvxopt: slow and dense, but independent of our SMO."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from milpipe.errors import InputError
from milpipe.solvers.kernel_rows import KernelRows
from milpipe.solvers.problem import NO_GROUP, Problem, Solution
from milpipe.solvers.smo.optimality import violations

MAX_EXAMPLES = 20_000  # They take about 10 GB of dense matrices.


def solve_path(
    kernel: KernelRows, problem: Problem, factors: Sequence[float], tol: float = 1e-3, start: Solution | None = None
) -> list[Solution]:
    """Do as `smo.solve_path`, but every solve starts cold, and `tol` only judges the result."""
    points = problem.points
    if len(points) > MAX_EXAMPLES:
        raise InputError(f"cvxopt takes at most {MAX_EXAMPLES:,} examples, not {len(points):,}. Use solver='smo'.")
    gram = kernel.block(points, points)
    return [_solve(kernel, gram, problem.scaled(factor), tol) for factor in factors]


def _solve(kernel: KernelRows, gram: np.ndarray, problem: Problem, tol: float) -> Solution:
    import cvxopt  # It loads a BLAS of its own, which nothing else needs.

    # An interior-point method needs an interior, so examples that cannot move are left out.
    movable = np.flatnonzero((problem.upper > problem.lower) & (np.append(problem.cap, 1.0)[problem.group] > 0))
    n, upper, lower, group = len(movable), problem.upper[movable], problem.lower[movable], problem.group[movable]
    grouped = np.flatnonzero(group != NO_GROUP)
    capped, cap_row = np.unique(group[grouped], return_inverse=True)
    caps = sparse.coo_array((np.sign(upper + lower)[grouped], (cap_row, grouped)), shape=(len(capped), n))
    inequalities = sparse.vstack([sparse.eye_array(n), -sparse.eye_array(n), caps], format="coo")
    try:
        result = cvxopt.solvers.qp(
            cvxopt.matrix(gram[np.ix_(movable, movable)]),
            cvxopt.matrix(-problem.target[movable]),
            cvxopt.spmatrix(
                inequalities.data, inequalities.row.tolist(), inequalities.col.tolist(), inequalities.shape
            ),
            cvxopt.matrix(np.concatenate([upper, -lower, problem.cap[capped]])),
            cvxopt.matrix(np.ones((1, n))),
            cvxopt.matrix(problem.total),
            options={"show_progress": False, "abstol": 1e-13, "reltol": 1e-12, "feastol": 1e-10},
        )
    except (ValueError, ArithmeticError) as error:
        raise InputError("cvxopt needs a positive semidefinite kernel, which this is not. Use solver='smo'.") from error

    # Iterates never touch a bound. One is active where its multiplier has outgrown its slack.
    active = np.ravel(result["z"]) > np.ravel(result["s"])
    interior, on_bounds = np.zeros(len(problem.points)), np.zeros(len(problem.points))
    interior[movable] = np.ravel(result["x"])
    on_bounds[movable] = np.where(active[:n], upper, np.where(active[n : 2 * n], lower, interior[movable]))
    room = problem.cap.copy()
    room[capped[active[2 * n :]]] = 0.0
    fitted = kernel.combine(problem.points, interior)
    gap, bias = violations(problem, on_bounds, fitted, room, np.empty((3, len(interior))))
    objective = float(interior @ (fitted[problem.points] / 2 - problem.target))
    return Solution(interior, bias, fitted, objective, gap, result["iterations"], gap <= tol)
