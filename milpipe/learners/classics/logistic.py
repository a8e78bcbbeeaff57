"""Multi-instance logistic regression."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from milpipe.bags import Bags, Matrix
from milpipe.learners.classics.frame import Affine, Frame
from milpipe.learners.classics.staged import Fits, Labelled, StagedLearner, check_not_negative
from milpipe.learners.context import Context
from milpipe.parameters import check_positive, check_whole_number
from milpipe.selection.split import Split
from milpipe.solvers.quasi_newton import minimise

_LARGEST_LOGIT = 300.0


def soft_maximum(logits: np.ndarray, bags: Bags, a: float) -> tuple[np.ndarray, ...]:
    """Along the last axis: each bag's P and 1 − P, free of cancellation, and ∂P/∂logit for each instance."""
    starts, sizes = bags.offsets[:-1], bags.sizes
    logits = np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT)
    p = expit(logits)
    q, shares = p * np.exp(-logits), np.exp(a * (p - 0.5))
    shares /= np.add.reduceat(shares, starts, axis=-1).repeat(sizes, axis=-1)
    positive, negative = (np.add.reduceat(shares * side, starts, axis=-1) for side in (p, q))
    return positive, negative, shares * (1 + a * (p - positive.repeat(sizes, axis=-1))) * p * q


def penalised_loss(
    matrix: Matrix, training: Labelled, a: float, ridges: np.ndarray, points: np.ndarray, which: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row (coefficients, bias) of `points`, the loss and its gradient."""
    (bags, is_positive, weights), coef, ridge = training, points[:, :-1], ridges[which, None]
    positive, negative, slopes = soft_maximum(coef @ matrix.T + points[:, -1:], bags, a)
    likelihoods = np.where(is_positive, positive, negative)
    slopes *= (np.where(is_positive, -weights, weights) / likelihoods).repeat(bags.sizes, axis=1)
    losses = (ridge * coef**2).sum(axis=1) / 2 - np.log(likelihoods) @ weights
    return losses, np.column_stack([slopes @ matrix + ridge * coef, slopes.sum(axis=1)])


@dataclass(frozen=True, eq=False)
class LogisticModel:
    """Scores are log-odds. `logits` gives an instance's, from `coef` and `bias` in the units of the data."""

    logits: Affine
    a: float
    converged: bool

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.logits(bags)

    def bag_scores(self, bags: Bags) -> np.ndarray:
        positive, negative, _ = soft_maximum(self.logits(bags), bags, self.a)
        return np.log(positive / negative)


@dataclass(eq=False, repr=False, kw_only=True)
class MILogistic(StagedLearner):
    """MI logistic regression (Ray and Craven 2005): a bag's probability is Σ p·exp(a·p) / Σ exp(a·p).

    An instance's p is logistic in its features. L-BFGS maximises the penalised likelihood of the labels, from zero and
    without restarts. All values of `ridge` in a search run together.

    Parameters
    ----------
    a : float, default 3
        Zero gives the mean of p, and a large value its maximum.
    ridge : float, default 10
        The penalty is ridge × ‖w‖² / 2, for features divided by the root of their mean variance.
    max_steps : int, default 500
    class_weight, pos_label : as for `StagedLearner`
    """

    a: float = 3
    ridge: float = 10
    max_steps: int = 500

    staged: ClassVar[tuple[str, ...]] = ("ridge",)
    seconds_per_value: ClassVar[float] = 5e-8

    def check_params(self) -> None:
        super().check_params()
        check_not_negative("a", self.a)
        check_positive("a", self.a or 1, below=500)
        check_positive("ridge", self.ridge)
        check_whole_number("max_steps", self.max_steps, least=1)

    def search_space(self) -> dict[str, list[Any]]:
        return {"ridge": [100, 10, 1, 0.1]}

    def fits(self, context: Context, split: Split, variants: list[Self]) -> Fits:
        training, test = Labelled.of(context, split.train, self.class_weight), context.geometry.bags[split.test]
        frame, ridges = Frame.of(training.bags), np.array([float(variant.ridge) for variant in variants])
        loss = partial(penalised_loss, frame.matrix, training, self.a, ridges)
        found = minimise(loss, np.zeros((len(variants), len(frame.features) + 1)), self.max_steps, 1e-6)
        for point, converged in zip(found.points, found.converged, strict=True):
            model = LogisticModel(frame.affine(point[:-1], point[-1]), float(self.a), bool(converged))
            yield model, model.bag_scores(test)
