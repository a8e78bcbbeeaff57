"""L-BFGS on many problems at the same time, so that one matrix product can evaluate them all.

Each problem has its own memory and line search (weak Wolfe conditions, by bracketing), and leaves when it is done.

References
----------
D. C. Liu and J. Nocedal. On the limited memory BFGS method for large scale optimization. Mathematical Programming 45,
1989.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from milpipe.compiled import compiled

Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Given points, one to a row, and the number of the problem that each belongs to: their values and gradients."""

_MEMORY = 8
_MOST_TRIALS = 20
_DECREASE, _CURVATURE = 1e-4, 0.9  # A step t along d needs f(t) ≤ f(0) + 1e-4 t f′(0), and f′(t) ≥ 0.9 f′(0).
# The columns of `_State.lines`: the step on trial, the longest known too short, the shortest too long, and f′(0).
_STEP, _SHORT, _LONG, _SLOPE = range(4)
# The columns of `_State.counts`: steps taken, pairs of a move and its change of gradient, and trials of this step.
_STEPS, _PAIRS, _TRIALS = range(3)


class Minima(NamedTuple):
    """The minimum found for each problem, and its value. `converged` is false where the steps ran out."""

    points: np.ndarray
    values: np.ndarray
    converged: np.ndarray


class _State(NamedTuple):
    """All that the searches remember, with a row for each problem."""

    points: np.ndarray
    values: np.ndarray
    gradients: np.ndarray
    directions: np.ndarray
    moves: np.ndarray
    changes: np.ndarray
    curvatures: np.ndarray
    lines: np.ndarray
    counts: np.ndarray


def minimise(objective: Objective, starts: np.ndarray, max_steps: int, tol: float) -> Minima:
    """Minimise from each row of `starts`, until a step gains less than `tol` × max(|value|, 1)."""
    trials = np.array(starts, dtype=np.float64, order="C")
    (n, width), active = trials.shape, np.arange(len(trials))
    state = _State(
        trials.copy(),
        np.full(n, np.inf),
        *np.zeros((2, n, width)),
        *np.empty((2, n, _MEMORY, width)),
        np.empty((n, _MEMORY)),  # type: ignore[call-arg]
        np.zeros((n, 4)),
        np.zeros((n, 3), np.int64),
    )
    while len(active):
        values, gradients = objective(trials[: len(active)], active)
        active = active[: _advance(state, active, trials, values, np.ascontiguousarray(gradients), max_steps, tol)]
    return Minima(state.points, state.values, state.counts[:, _STEPS] < max_steps)


@compiled(fastmath={"reassoc", "contract"})
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Return a · b, for vectors too short to be worth a call to BLAS."""
    total = a[0] * b[0]
    for j in range(1, len(a)):
        total += a[np.uintp(j)] * b[np.uintp(j)]
    return total


@compiled(fastmath={"contract"})
def add_multiple(total: np.ndarray, factor: float, addend: np.ndarray) -> None:
    """Add `factor * addend` to `total`, in place."""
    for j in range(len(total)):
        total[j] += factor * addend[j]


@compiled
def _advance(
    state: _State,
    active: np.ndarray,
    trials: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    max_steps: int,
    tol: float,
) -> int:
    """Judge each trial point. Move the unfinished problems and their next trials to the front, and count them."""
    n_left, shares = 0, np.empty(_MEMORY)
    for row in range(len(active)):
        k, value, gradient = active[row], values[row], gradients[row]
        point, direction, line, count = state.points[k], state.directions[k], state.lines[k], state.counts[k]
        is_start, gain = count[_TRIALS] == 0, state.values[k] - value
        is_last = count[_TRIALS] == _MOST_TRIALS
        if not is_start and not gain >= -_DECREASE * line[_STEP] * line[_SLOPE]:
            if is_last:
                continue
            line[_LONG] = line[_STEP]
            parabola = 0.5 * line[_SLOPE] * line[_STEP] / (line[_SLOPE] * line[_STEP] + gain)
            line[_STEP] = line[_SHORT] + (line[_LONG] - line[_SHORT]) * (min(parabola, 0.5) if parabola > 0.1 else 0.1)
            if line[_SHORT] > 0:
                line[_STEP] = (line[_SHORT] + line[_LONG]) / 2
        elif not is_start and not is_last and dot(gradient, direction) < _CURVATURE * line[_SLOPE]:
            line[_SHORT] = line[_STEP]
            line[_STEP] = min(4 * line[_STEP], (line[_SHORT] + line[_LONG]) / 2)
        else:
            slot = count[_PAIRS] % _MEMORY
            move, change, old = state.moves[k, slot], state.changes[k, slot], state.gradients[k]
            for j in range(len(point)):
                move[j], change[j] = trials[row, j] - point[j], gradient[j] - old[j]
                point[j], old[j] = trials[row, j], gradient[j]
            state.values[k], state.curvatures[k, slot] = value, dot(move, change)
            count[_PAIRS] = count[_PAIRS] + 1 if state.curvatures[k, slot] > 0 else 0
            if not is_start and gain <= tol * max(abs(value), 1.0):
                continue
            count[_STEPS] += not is_start
            _descend(gradient, state.moves[k], state.changes[k], state.curvatures[k], count[_PAIRS], shares, direction)
            line[_STEP], line[_SHORT], line[_LONG], line[_SLOPE] = 1.0, 0.0, np.inf, dot(gradient, direction)
            count[_TRIALS] = 0
            if count[_STEPS] >= max_steps or not line[_SLOPE] < 0:
                continue
        count[_TRIALS] += 1
        trial, step = trials[n_left], line[_STEP]
        for j in range(len(point)):
            trial[j] = point[j] + step * direction[j]
        active[n_left] = k
        n_left += 1
    return n_left


@compiled
def _descend(
    gradient: np.ndarray,
    moves: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    n_pairs: int,
    shares: np.ndarray,
    direction: np.ndarray,
) -> None:
    """Write the next direction, by the two-loop recursion. Without any pair, it is a unit step down the gradient."""
    for j in range(len(direction)):
        direction[j] = -gradient[j]
    oldest, newest = max(0, n_pairs - _MEMORY), (n_pairs - 1) % _MEMORY
    for pair in range(n_pairs - 1, oldest - 1, -1):
        slot = pair % _MEMORY
        shares[slot] = dot(moves[slot], direction) / curvatures[slot]
        add_multiple(direction, -shares[slot], changes[slot])
    scale = curvatures[newest] / dot(changes[newest], changes[newest]) if n_pairs else dot(gradient, gradient) ** -0.5
    for j in range(len(direction)):
        direction[j] *= scale
    for pair in range(oldest, n_pairs):
        slot = pair % _MEMORY
        add_multiple(direction, shares[slot] - dot(changes[slot], direction) / curvatures[slot], moves[slot])
