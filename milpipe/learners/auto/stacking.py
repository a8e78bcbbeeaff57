"""Weights for the members, from their out-of-fold predictions."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from milpipe.learners.auto.task import Task

_EVENNESS = 1.0


def stack(left_out: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Weights of shape (members, outputs), and the combination's predictions with weights from other groups alone.

    Predictions, of shape (members, bags, outputs), are measured from the targets' mean, here and in the result.
    """
    targets, combined = task.targets - task.mean, np.empty(task.targets.shape)
    for train, test in task.splits:
        weights = _weights(left_out[:, train], targets[train], task.weights[train], task.joint)
        combined[test] = combine(weights, left_out[:, test])
    return _weights(left_out, targets, task.weights, task.joint), combined


def combine(weights: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return np.einsum("mo,mbo->bo", weights, predictions)


def _weights(predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray, joint: bool) -> np.ndarray:
    root = np.sqrt(weights / weights.mean())[:, None]
    predictions, targets, n_outputs = predictions * root, targets * root, targets.shape[1]
    if joint:
        return np.tile(
            _non_negative_ridge(predictions.reshape(len(predictions), -1), targets.ravel())[:, None], n_outputs
        )
    return np.column_stack([_non_negative_ridge(predictions[..., k], targets[:, k]) for k in range(n_outputs)])


def _non_negative_ridge(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Least squares with a penalty that spreads the weight the more, the noisier even the best member is.

    On a hundred bags, picking a few winners mostly picks luck.
    """
    n_members, errors = len(predictions), ((predictions - targets) ** 2).mean(axis=1)
    gram = predictions @ predictions.T
    penalty = _EVENNESS * n_members * errors.min() + 1e-10 * (1 + gram.trace())
    upper = cholesky(gram + penalty * np.eye(n_members))
    weights = nnls(upper, solve_triangular(upper, predictions @ targets, trans="T"), maxiter=100 * n_members)[0]
    if not weights.any():  # nothing beats the mean; the least bad member still gives the bags an order
        weights[errors.argmin()] = 1 / n_members
    return weights
