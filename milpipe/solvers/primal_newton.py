"""A linear SVM for many examples and few features, in time linear in the examples.

It is the method of multipliers on the margin constraints. Each round minimises a smoothed hinge loss by Newton steps,
whose matrix involves only the examples near the margin. The rounds end at the optimum of the true hinge loss.

References
----------
D. P. Bertsekas. Constrained Optimization and Lagrange Multiplier Methods. 1982.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

_MOST_ROUNDS, _MOST_STEPS = 40, 50
_GROWTH = 3  # The penalty grows by this factor from round to round.


class Plane(NamedTuple):
    """The linear function x @ weights + bias."""

    weights: np.ndarray
    bias: float
    converged: bool


def solve_path(
    features: np.ndarray, signs: np.ndarray, costs: np.ndarray, factors: Sequence[float], tol: float
) -> list[Plane]:
    """Minimise ½‖w‖² + factor Σ costᵢ max(0, 1 − signᵢ (w·xᵢ + b)), for ascending factors, each from the last."""
    centre = features.mean(axis=0)
    signed = np.column_stack([features, np.ones(len(features))])
    signed[:, :-1] -= centre
    signed *= signs[:, None]
    plane, shares, planes = np.zeros(signed.shape[1]), np.zeros(len(signs)), []
    for factor in factors:
        penalty, converged = 1.0, False
        for _ in range(_MOST_ROUNDS):
            plane, moved, settled = _minimise(signed, factor * costs, shares, penalty, plane, tol)
            # Divided by the penalty, the change is in units of the margin.
            converged = settled and bool(np.abs(moved - shares).max() <= tol * penalty)
            shares, penalty = moved, penalty * (_GROWTH if settled else 1)
            if converged:
                break
        planes.append(Plane(plane[:-1], float(plane[-1] - centre @ plane[:-1]), converged))
    return planes


def _minimise(
    signed: np.ndarray, costs: np.ndarray, shares: np.ndarray, penalty: float, plane: np.ndarray, tol: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Minimise one round's smoothed loss. Return the plane, the new shares, and whether the steps converged.

    `shares` are the multipliers divided by their costs, and `signed` has the rows signᵢ (xᵢ, 1).
    """
    penalised = np.append(np.ones(len(plane) - 1), 0.0)  # The bias is not penalised.
    pull, settled = shares + penalty * (1 - signed @ plane), False
    for _ in range(_MOST_STEPS):
        near = (pull > 0) & (pull < 1)
        weighted = signed[near] * np.sqrt(penalty * costs[near])[:, None]
        curvature = weighted.T @ weighted + np.diag(penalised)
        curvature[-1, -1] += 0.0 if near.any() else penalty * costs.mean()
        step = np.linalg.solve(curvature, (costs * np.clip(pull, 0, 1)) @ signed - penalised * plane)
        change = signed @ step
        length = _best_length(plane[:-1], step[:-1], pull, penalty * change, costs * change)
        plane, pull = plane + length * step, pull - length * penalty * change
        if settled := bool(np.abs(change).max() <= tol / 10):
            break
    return plane, np.clip(pull, 0, 1), settled


def _best_length(weights: np.ndarray, step: np.ndarray, pull: np.ndarray, fall: np.ndarray, gain: np.ndarray) -> float:
    """Return the length at which the objective stops falling along the step, or 1 for the whole step."""

    def slope(length: float) -> float:
        return float((weights + length * step) @ step - gain @ np.clip(pull - length * fall, 0, 1))

    return float(brentq(slope, 0, 1, rtol=1e-3)) if slope(0) < 0 < slope(1) else 1.0
