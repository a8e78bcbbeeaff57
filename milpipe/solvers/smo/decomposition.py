"""Solving a `Problem` whose support vectors' rows do not fit into the cache.

A block of examples is optimised on its own small kernel, and the other examples' scores then follow by one product,
which stores nothing. Examples that rest at their bounds are set aside (*shrinking*), and their scores are updated
for the net change afterwards. Those that stay are *active*.

References
----------
T. Joachims. Making large-scale SVM learning practical. In Advances in Kernel Methods, 1999.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from milpipe.solvers.kernel_rows import KernelRows
from milpipe.solvers.problem import NO_GROUP, Problem, Solution
from milpipe.solvers.smo import newton_steps
from milpipe.solvers.smo.optimality import room_in_groups, violations

BLOCK = 2000
_FEWEST_NEW = 128
_GAP_SHARE = 0.1  # A part of the problem is solved until its gap is this share of the whole problem's.
_NEAR = 0.3  # An example at a bound stays active if it gains this share of the gap. Half would put it on the margin.
_WORTH_SHRINKING = 0.7  # The others are set aside if less than this share of the examples is active.
_SLACK = 0.01  # One update of the scores may err by this share of the tolerance.
_DRIFT, _CHECKED = 0.1, 128  # If the errors add up to this share on a sample of this size, all scores are recomputed.

SolveBlock = Callable[[KernelRows, Problem, float, Solution], Solution]
"""Solves a block, given its kernel, its problem, a tolerance and a start."""


def descend(
    kernel: KernelRows,
    problem: Problem,
    coef: np.ndarray,
    fitted: np.ndarray,
    tol: float,
    max_steps: int,
    solve: SolveBlock,
) -> int:
    """Bring `coef` and `fitted` to the optimum in place, with `solve` for the blocks. Return the number of steps."""
    points, places = np.unique(problem.points, return_inverse=True)
    inner, before, own = problem._replace(points=places), coef.copy(), fitted[problem.points]
    descent = _Descent(kernel.among(points), solve, _SLACK * tol, max_steps)
    descent.run(inner, coef, own, (1 - 2 * _DRIFT) * tol)

    def afresh(examples: slice) -> np.ndarray:
        return fitted[problem.points[examples]] + descent.kernel.products(places[examples], places, coef - before)

    sample = slice(None, None, max(1, len(coef) // _CHECKED))
    if np.abs(afresh(sample) - own[sample]).max() > _DRIFT * tol:
        descent.slack, own = 0.0, afresh(slice(None))
        descent.run(inner, coef, own, tol)
    fitted[problem.points] = own
    others = np.setdiff1d(np.arange(len(fitted)), points, assume_unique=True)
    fitted[others] += kernel.products(others, problem.points, coef - before, _DRIFT * tol)
    return descent.steps


@dataclass
class _Descent:
    kernel: KernelRows
    solve: SolveBlock
    slack: float
    max_steps: int
    steps: int = 0

    def run(self, problem: Problem, coef: np.ndarray, fitted: np.ndarray, goal: float) -> None:
        """Lower the gap to `goal`, in place. Here `fitted` has an entry for each example, not for each point."""
        n = len(coef)
        numbered, gains = problem._replace(points=np.arange(n)), np.empty((3, n))
        while self.steps < self.max_steps:
            gap, _ = violations(numbered, coef, fitted, room_in_groups(problem, coef), gains)
            if not gap > goal:
                return
            is_free, gain = (problem.lower < coef) & (coef < problem.upper), gains[:2].max(axis=0)
            is_active = is_free | (gain > _NEAR * gap)
            next_to_violate = _largest(gain, ~is_free & (gain > -np.inf), int(is_free.sum()))
            is_active[next_to_violate] = True
            active = np.flatnonzero(is_active)
            fits = len(active) <= min(newton_steps.MOST_EXAMPLES, is_free.sum() + min(BLOCK, np.count_nonzero(coef)))
            shrinks = not fits and len(active) < _WORTH_SHRINKING * n
            members = active if fits or shrinks else _block(problem, coef, is_free, gains)
            part, part_goal = _part(problem, coef, members), max(goal, _GAP_SHARE * gap)
            part_coef, part_fitted = coef[members], fitted[members]
            if shrinks:
                self.run(part, part_coef, part_fitted, part_goal)
            else:
                part_coef, part_fitted = self._solved(part, part_coef, part_fitted, part_goal)
            others, change = np.delete(numbered.points, members), part_coef - coef[members]
            fitted[others] += self.kernel.products(problem.points[others], part.points, change, self.slack)
            coef[members], fitted[members] = part_coef, part_fitted

    def _solved(self, part: Problem, coef: np.ndarray, fitted: np.ndarray, goal: float) -> tuple[np.ndarray, ...]:
        rows = KernelRows(self.kernel.block(part.points, part.points))
        start = Solution(coef, 0.0, fitted, 0.0, np.inf, 0, converged=False)
        solution = self.solve(rows, part._replace(points=np.arange(len(coef))), goal, start)
        self.steps += max(solution.iterations, len(coef))
        return solution.coef, solution.fitted


def _block(problem: Problem, coef: np.ndarray, is_free: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the next block: violators in each direction, and the free examples if one Newton step can take most."""
    n_free, most = int(is_free.sum()), newton_steps.MOST_EXAMPLES
    n_kept = min(n_free, most - BLOCK // 4) if n_free <= 1.5 * most else 0
    is_chosen = np.zeros(len(is_free), bool)
    is_chosen[_largest(gains[:2].max(axis=0), is_free, n_kept)] = True
    quota = min(BLOCK, most - n_kept, max(_FEWEST_NEW, int(np.count_nonzero(coef)) // 2)) // 2
    for side, other_side in ((gains[0], gains[1]), (gains[1], gains[0])):
        unused = np.flatnonzero((coef == 0) & (side > side.max() / 2))
        if len(unused) > 2 * quota:  # Spread them: the worst lie together, and the next block would undo their moves.
            new = unused[np.arange(quota) * len(unused) // quota]
        else:
            new = _largest(side, (side > 0) & ~is_chosen, quota)
        new = np.append(new, np.argmax(side))
        is_chosen[new] = is_chosen[_best_in_groups(other_side, problem.group, problem.group[new])] = True
    return np.flatnonzero(is_chosen)


def _best_in_groups(values: np.ndarray, group: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the best member of each wanted group, since a full group's members can trade only within it."""
    members = np.flatnonzero((group != NO_GROUP) & (values > 0) & np.isin(group, wanted))
    members = members[np.argsort(-values[members])]
    return members[np.unique(group[members], return_index=True)[1]]


def _largest(values: np.ndarray, is_open: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the `count` largest values among those that are open."""
    places = np.flatnonzero(is_open)
    return places if len(places) <= count else places[np.argpartition(-values[places], count)[:count]]


def _part(problem: Problem, coef: np.ndarray, members: np.ndarray) -> Problem:
    """Return the problem of `members` while the others keep their coefficients, and so their shares of the caps."""
    group, own = problem.group[members], coef[members]
    held = np.bincount(group[group != NO_GROUP], np.abs(own[group != NO_GROUP]), len(problem.cap))
    points, target, lower, upper = (values[members] for values in problem[:4])
    return Problem(points, target, lower, upper, group, room_in_groups(problem, coef) + held, float(own.sum()))
