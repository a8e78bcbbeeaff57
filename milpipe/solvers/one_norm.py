"""The 1-norm SVM, as a linear programme: minimise ‖w‖₁ + Σ costᵢ ξᵢ, with signᵢ (w·xᵢ + b) ≥ 1 − ξᵢ and ξ ≥ 0.

Its dual maximises Σα with 0 ≤ α ≤ cost, Σ sign·α = 0, and |Σᵢ signᵢ αᵢ xᵢⱼ| ≤ 1 for each feature j. No more features
than examples get a weight, so HiGHS is given a few of those constraints, and the violated ones are added until none is.

References
----------
J. Zhu, S. Rosset, T. Hastie and R. Tibshirani. 1-norm support vector machines. NIPS, 2003.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

_VIOLATION = 1e-6
_NEARLY_BINDING = 0.9
_ADDED_PER_ROUND = 32


class SparseSolution(NamedTuple):
    """The linear function x @ weights + bias, most of whose weights are zero."""

    weights: np.ndarray
    bias: float


def one_norm_path(
    features: np.ndarray, signs: np.ndarray, costs: np.ndarray, factors: Sequence[float]
) -> Iterator[SparseSolution]:
    """Yield the solution for the costs times each factor, starting from the constraints that bound the one before."""
    n_features = features.shape[1]
    means = features.mean(axis=0)
    balanced = costs / np.where(signs > 0, costs[signs > 0].sum(), -costs[signs < 0].sum())
    # Constraint j bounds feature j's sum from above, and constraint n_features + j from below.
    active = np.argsort(-np.outer([1, -1], balanced @ features).ravel(), kind="stable")[:_ADDED_PER_ROUND]
    for factor in factors:
        best = np.inf
        while True:
            columns, sides = active % n_features, np.where(active < n_features, 1.0, -1.0)
            rows = (features[:, columns] - means[columns]).T * signs * sides[:, None]  # The bias undoes the centring.
            result = linprog(
                -np.ones(len(signs)),
                A_ub=rows,
                b_ub=np.ones(len(active)),
                A_eq=signs[None],
                b_eq=[0.0],
                bounds=np.column_stack([np.zeros(len(signs)), costs * factor]),
                options={"presolve": False},
            )
            if result.status != 0:
                raise ArithmeticError(f"The linear programme failed: {result.message} Try a smaller C.")
            sums = np.outer([1, -1], (result.x * signs) @ features).ravel()
            is_kept = sums[active] > _NEARLY_BINDING
            sums[active] = 0.0
            violated = np.flatnonzero(sums > 1 + _VIOLATION)
            if len(violated) == 0:
                break
            if -result.fun < best * (1 - _VIOLATION):  # Dropping constraints only after progress rules out a cycle.
                best, active = -result.fun, active[is_kept]
            worst = violated[np.argsort(-sums[violated], kind="stable")]
            active = np.append(active, worst[: max(_ADDED_PER_ROUND, len(active))])
        weights = np.bincount(columns, -result.ineqlin.marginals * sides, n_features)
        yield SparseSolution(weights, _middle_bias(features @ weights, signs, costs))
        active = active[is_kept] if is_kept.any() else active


def _middle_bias(fitted: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> float:
    """Return the middle of the interval of biases with the least loss. The programme would give either end."""
    kinks = signs - fitted
    order = np.argsort(kinks)
    slopes = np.cumsum(costs[order]) - costs[signs > 0].sum()  # The slope of the loss just past each kink.
    flat = 1e-12 * costs.sum()
    return float(kinks[order[np.searchsorted(slopes, [-flat, flat]).clip(max=len(order) - 1)]].mean())
