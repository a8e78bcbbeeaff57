"""Sequential minimal optimisation for `Problem`, with shrinking and warm starts.

Each round takes the examples that violate the optimality conditions as its working set and takes pair steps there.
Compiled code runs round after round, and returns to Python only when it needs kernel rows or a smaller working set.
Every step lowers the objective, so it also ends on an indefinite kernel, at a local optimum.
"""

from collections.abc import Sequence

import numpy as np

from milpipe.compiled import WIDTH, compiled
from milpipe.solvers.optimality import FULL, room_in_groups, violations
from milpipe.solvers.pair_steps import improve
from milpipe.solvers.problem import NO_GROUP, Problem, Solution
from milpipe.solvers.rows import WORKING_SET, KernelRows

MAX_ITERATIONS = 10_000_000
_GAP_SHARE_PER_ROUND = 0.1  # a working set is stale once its gap has shrunk this far
_STEPS_PER_MEMBER = 10
_BIAS, _OBJECTIVE, _GAP, _ITERATIONS = range(4)


def solve(kernel: KernelRows, problem: Problem, tol: float = 1e-3, start: Solution | None = None) -> Solution:
    """Solve until the optimality gap is at most `tol`, from `start` if given, which must be feasible."""
    return solve_path(kernel, problem, [1.0], tol, start)[0]


def solve_path(
    kernel: KernelRows, problem: Problem, factors: Sequence[float], tol: float = 1e-3, start: Solution | None = None
) -> list[Solution]:
    """Solve `problem.scaled(factor)` for ascending factors, each from the solution before it."""
    scales = np.array(factors, dtype=np.float64)
    n = len(problem.points)
    coef, fitted = np.zeros((len(scales), n)), np.zeros((len(scales), len(kernel.slot)))
    if start is not None:
        coef[0], fitted[0] = start.coef, start.fitted
    elif problem.total:
        coef[0] = _feasible_point(problem.scaled(scales[0]))
        fitted[0] = kernel.combine(problem.points, coef[0])
    report, gains = np.zeros((len(scales), 4)), np.empty((3, n))
    block = np.empty((min(n, WORKING_SET) + WIDTH) ** 2)
    stage, members = 0, np.empty(0, np.int64)
    while True:
        stage = _follow_path(
            kernel.rows, kernel.slot, problem, scales, tol, stage, members, coef, fitted, report, gains, block
        )
        if stage == len(scales):
            break
        members = _working_set(problem.scaled(scales[stage]), coef[stage], gains)
        kernel.require(problem.points[members])
    return [
        Solution(coef[k], bias, fitted[k], objective, gap, int(iterations), gap <= tol)
        for k, (bias, objective, gap, iterations) in enumerate(report.tolist())
    ]


def moved(kernel: KernelRows, solution: Solution, old_points: np.ndarray, new_points: np.ndarray) -> Solution:
    """A warm start for the same problem after some examples have moved to other points."""
    changed = old_points != new_points
    points = np.concatenate([new_points[changed], old_points[changed]])
    weights = np.concatenate([solution.coef[changed], -solution.coef[changed]])
    return solution._replace(fitted=solution.fitted + kernel.combine(points, weights))


def _feasible_point(problem: Problem) -> np.ndarray:
    coef, room = np.zeros(len(problem.points)), problem.cap.copy()
    sign, left = np.sign(problem.total), abs(problem.total)
    for i, reach in enumerate(problem.upper if sign > 0 else -problem.lower):
        amount = min(reach, left)
        if problem.group[i] != NO_GROUP:
            amount = min(amount, room[problem.group[i]])
            room[problem.group[i]] -= amount
        coef[i], left = sign * amount, left - amount
        if left <= FULL * abs(problem.total):
            return coef
    raise ValueError(f"No coefficients within their bounds sum to {problem.total}.")


def _working_set(problem: Problem, coef: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """All violators or, if they are too many, the worst in each direction and then the free ones."""
    gain = gains[:2].max(axis=0)
    violators = np.flatnonzero(gain > 0)
    if len(violators) <= WORKING_SET:
        return violators
    quota = WORKING_SET // 8
    worst = [violators[np.argsort(-side[violators], kind="stable")[:quota]] for side in gains[:2]]
    # The worst of each direction may be in different groups, and unable to trade.
    partners = violators[problem.group[violators] == problem.group[worst[0][0]]]
    chosen = np.unique(np.concatenate([*worst, [partners[np.argmax(gains[1, partners])]]]))
    free = np.setdiff1d(np.flatnonzero((coef > problem.lower) & (coef < problem.upper)), chosen, assume_unique=True)
    free = free[np.argsort(-gain[free], kind="stable")[: WORKING_SET - len(chosen)]]
    return np.sort(np.concatenate([chosen, free]))


@compiled
def _follow_path(
    rows: np.ndarray,
    slot: np.ndarray,
    base: Problem,
    scales: np.ndarray,
    tol: float,
    first: int,
    given: np.ndarray,
    coefs: np.ndarray,
    fits: np.ndarray,
    report: np.ndarray,
    gains: np.ndarray,
    block: np.ndarray,
) -> int:
    """Work on from stage `first`, beginning with the working set `given`; return the first unfinished stage."""
    n = len(base.points)
    members, size = np.empty(n, np.int64), len(given)
    for k in range(size):
        members[k] = given[k]
    for stage in range(first, len(scales)):
        scale, coef, fitted = scales[stage], coefs[stage], fits[stage]
        lower, upper, cap = _times(base.lower, scale), _times(base.upper, scale), _times(base.cap, scale)
        problem = Problem(base.points, base.target, lower, upper, base.group, cap, base.total)
        if stage > first:
            _stretch(problem, coefs[stage - 1], fits[stage - 1], scale / scales[stage - 1], coef, fitted)
        room = room_in_groups(problem, coef)
        while True:
            if size:
                goal = max(tol, _GAP_SHARE_PER_ROUND * report[stage, _GAP])
                budget = _STEPS_PER_MEMBER * size
                steps = improve(rows, slot, problem, members[:size], coef, fitted, room, goal, budget, block)
                report[stage, _ITERATIONS] += max(steps, 1)
                size = 0
            report[stage, _GAP], report[stage, _BIAS] = violations(problem, coef, fitted, room, gains)
            if not report[stage, _GAP] > tol or report[stage, _ITERATIONS] >= MAX_ITERATIONS:
                break
            for i in range(n):
                if max(gains[0, i], gains[1, i]) > 0:
                    if size == WORKING_SET or slot[base.points[i]] < 0:
                        return stage
                    members[size] = i
                    size += 1
        for i in range(n):
            report[stage, _OBJECTIVE] += coef[i] * (fitted[base.points[i]] / 2 - base.target[i])
    return len(scales)


@compiled
def _times(values: np.ndarray, factor: float) -> np.ndarray:
    out = np.empty_like(values)
    for i in range(len(values)):
        out[i] = values[i] * factor
    return out


@compiled
def _stretch(
    problem: Problem, old_coef: np.ndarray, old_fitted: np.ndarray, growth: float, coef: np.ndarray, fitted: np.ndarray
) -> None:
    """Start from the best multiple of the old solution that the grown bounds allow.

    That multiple is exact both where every example is at a bound and where none is.
    """
    slope = curvature = 0.0
    for i in range(len(coef)):
        slope += old_coef[i] * problem.target[i]
        curvature += old_coef[i] * old_fitted[problem.points[i]]
    factor = growth if curvature * growth <= slope else max(1.0, slope / curvature)
    if problem.total != 0:
        factor = 1.0
    for point in range(len(fitted)):
        fitted[point] = old_fitted[point] * factor
    for i in range(len(coef)):
        coef[i] = old_coef[i] * factor
        if coef[i] > problem.upper[i] * (1 - FULL):
            coef[i] = problem.upper[i]
        elif coef[i] < problem.lower[i] * (1 - FULL):
            coef[i] = problem.lower[i]
