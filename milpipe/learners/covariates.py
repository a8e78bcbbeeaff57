"""A model of the bags, plus a linear term in their covariates."""

from dataclasses import dataclass

import numpy as np

from milpipe.bags import Bags
from milpipe.data.covariates import CovariateEncoder
from milpipe.learners.interface import Model


@dataclass(frozen=True, eq=False)
class WithCovariates:
    """Adds `coef` · (a bag's encoded covariates) to its score. Many outputs have a row of `coef` each."""

    of_bags: Model
    encoder: CovariateEncoder
    coef: np.ndarray

    @property
    def converged(self) -> bool:
        return self.of_bags.converged

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.coef @ self.encoder.vectors(bags).T + self.of_bags.bag_scores(bags)

    def instance_scores(self, bags: Bags) -> np.ndarray | None:
        """Return the instances' scores at average covariates."""
        return self.of_bags.instance_scores(bags)
