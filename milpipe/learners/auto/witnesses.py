"""An instance-level member: a bag's prediction is a soft maximum of its instances' scores.

It alternates, as MI-SVM does, between fitting the scores and moving each bag's weight to its best instances.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from milpipe.bags import offsets_from_sizes
from milpipe.learners.auto.sources import Blocks
from milpipe.learners.auto.task import Task
from milpipe.learners.auto.views import Member, View

SHARPNESS = (1.0, 2.0, 4.0, 4.0)
"""Of each round's soft maximum, for scores in quarters of the targets' range."""

_PENALTY = 0.3


@dataclass(frozen=True, eq=False)
class WitnessMember:
    coef: np.ndarray
    bias: np.ndarray
    sharpness: float

    def predict(self, blocks: Blocks) -> np.ndarray:
        offsets, scores = offsets_from_sizes(blocks["sizes"].ravel()), blocks["instances"] @ self.coef
        return np.column_stack([_attention(own * self.sharpness, offsets) @ own for own in scores.T]) + self.bias


def fit_witnesses(view: View, blocks: Blocks, task: Task) -> tuple[Member, np.ndarray]:
    features, offsets = blocks["instances"], offsets_from_sizes(blocks["sizes"].ravel())
    means, unit = _attention(np.zeros(len(features)), offsets) @ features, 4 / (np.ptp(task.targets) or 1.0)

    def fitted(train: np.ndarray) -> WitnessMember:
        coefs, biases = [], []
        for targets in task.targets[train].T:
            coef, bias = _linear_ridge(means[train], targets, task.weights[train])
            for sharpness in SHARPNESS:
                summaries = _attention(features @ coef * sharpness * unit, offsets)[train] @ features
                coef, bias = _linear_ridge(summaries, targets, task.weights[train])
            coefs.append(coef)
            biases.append(bias)
        return WitnessMember(np.column_stack(coefs), np.array(biases), SHARPNESS[-1] * unit)

    left_out = np.empty(task.targets.shape)
    for train, test in task.splits:
        left_out[test] = fitted(train).predict(blocks)[test]
    return fitted(np.arange(len(means))), left_out


def _attention(scores: np.ndarray, offsets: np.ndarray) -> sparse.csr_array:
    """Bags × instances, with the softmax of each bag's scores."""
    starts, sizes = offsets[:-1], np.diff(offsets)
    weights = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
    weights /= np.repeat(np.add.reduceat(weights, starts), sizes)
    return sparse.csr_array((weights, np.arange(len(scores)), offsets))


def _linear_ridge(vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    centre, mean, root = weights @ vectors / weights.sum(), weights @ targets / weights.sum(), np.sqrt(weights)
    rows, wanted = (vectors - centre) * root[:, None], (targets - mean) * root
    is_wide = len(rows) < len(centre)
    gram = rows @ rows.T if is_wide else rows.T @ rows
    gram.flat[:: len(gram) + 1] += _PENALTY * gram.trace() / len(rows) + 1e-10
    solved = cho_solve(
        cho_factor(gram.T, check_finite=False), wanted if is_wide else rows.T @ wanted, check_finite=False
    )
    coef = rows.T @ solved if is_wide else solved
    return coef, mean - centre @ coef
