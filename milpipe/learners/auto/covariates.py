"""The views of the covariates, and how they join those of the bags.

They are stacked among themselves, and only then against the stack of the bags. In one stack, with its penalty on
uneven weights, dozens of useless views of the bags would drown one telling covariate.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.data.covariates import CovariateEncoder
from milpipe.learners.auto.loss import SquaredLoss
from milpipe.learners.auto.stacking import combine, stacked_predictions, stacking_weights
from milpipe.learners.auto.views.base import Member
from milpipe.learners.auto.views.kernel_ridge import KernelView

_VIEWS = (KernelView("linear", "covariates", "linear"), KernelView("RBF", "covariates", "squared", 0.5))
_LEAST_SHARE = 0.01  # of their own prediction that the bags keep, which orders those with equal covariates
_LEAST_LINEAR_WEIGHT = 0.25  # A fit to a useless covariate is nearly flat, but few bags can hide a useful one.


@dataclass(frozen=True, eq=False)
class CovariateViews:
    """Fitted views of the encoded covariates, with `weights` of shape (members, outputs)."""

    encoder: CovariateEncoder
    members: list[Member]
    weights: np.ndarray

    def predictions(self, bags: Bags) -> np.ndarray:
        """Return each member's predictions, of shape (members, bags, outputs)."""
        vectors = self.encoder.vectors(bags)
        return np.array([member.predict(vectors) for member in self.members])


class Joined(NamedTuple):
    """The covariates' views, and each output's factor for the weights of the bags' views.

    `alone` and `together` are out-of-fold predictions, measured from the targets' mean: by the covariates, and by all.
    """

    views: CovariateViews
    bag_factors: np.ndarray
    alone: np.ndarray
    together: np.ndarray


def join_covariates(bags: Bags, loss: SquaredLoss, bounds: tuple[float, float], of_bags: np.ndarray) -> Joined:
    """Fit the views of the training bags' covariates, and weigh them against the out-of-fold predictions `of_bags`."""
    encoder = CovariateEncoder.of(bags)
    vectors = encoder.vectors(bags)
    members, by_view = zip(*(view.fit(vectors, loss) for view in _VIEWS), strict=True)
    left_out = np.clip(by_view, *bounds) - loss.mean
    both = np.array([of_bags, stacked_predictions(left_out, loss)])
    factors = stacking_weights(both, loss)
    factors[0] = np.maximum(factors[0], _LEAST_SHARE)
    weights = factors[1] * stacking_weights(left_out, loss)
    weights[0] = np.maximum(weights[0], _LEAST_LINEAR_WEIGHT)
    return Joined(CovariateViews(encoder, list(members), weights), factors[0], both[1], combine(factors, both))
