"""Joining trained networks with the covariates, by one linear model of the left-out scores."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from milpipe.learners.attention.losses import Loss
from milpipe.learners.attention.training import AttentionEnsemble, Outcome

_LEAST_SHARE = 0.01  # of their own output that the networks keep, so that instances still have an order


def joined_with_covariates(outcome: Outcome, loss: Loss, vectors: np.ndarray) -> tuple[AttentionEnsemble, np.ndarray]:
    """Return the rescaled ensemble, and the coefficients of the training bags' encoded covariates.

    They minimise the loss of the left-out scores, with a ridge penalty as strong as one bag.
    """
    n_bags, everything = len(vectors), np.arange(len(vectors))
    design = np.column_stack([(outcome.left_out - loss.offset) / loss.unit, np.ones(n_bags), vectors])
    means = np.r_[design[:, 0].mean(), np.zeros(design.shape[1] - 1)]
    means[2:] = vectors.mean(axis=0)
    design -= means

    def objective(coef: np.ndarray) -> tuple[float, np.ndarray]:
        outputs = design @ coef
        return n_bags * loss.value(outputs) + coef @ coef / 2, n_bags * loss.slopes(outputs, everything) @ design + coef

    bounds = [(_LEAST_SHARE, None)] + [(None, None)] * (design.shape[1] - 1)
    coef = minimize(objective, np.eye(design.shape[1])[0], jac=True, method="L-BFGS-B", bounds=bounds).x
    offset = loss.offset + loss.unit * float(coef[1] - coef @ means)
    return replace(outcome.ensemble, offset=offset, unit=loss.unit * float(coef[0])), loss.unit * coef[2:]
