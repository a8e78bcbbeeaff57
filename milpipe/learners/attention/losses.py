"""Losses, as functions of the bags' outputs. A network knows nothing else about its target."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit


@dataclass(frozen=True, eq=False)
class Loss:
    """The loss of one output. A network's output o stands for the score `offset` + `unit` × o.

    `targets` and `weights` have a value for each training bag, and the weights average 1.
    """

    targets: np.ndarray
    weights: np.ndarray

    reach: ClassVar[float]
    """The typical difference between the outputs for high and for low targets."""

    @property
    def offset(self) -> float:
        """The best constant score."""
        raise NotImplementedError

    @property
    def unit(self) -> float:
        return 1.0

    def value(self, outputs: np.ndarray) -> float:
        """Return the mean loss, for an output for every bag."""
        raise NotImplementedError

    def slopes(self, outputs: np.ndarray, bags: np.ndarray) -> np.ndarray:
        """Return the slope of the mean loss of the bags at these positions, in each one's output."""
        raise NotImplementedError


class LogisticLoss(Loss):
    """Cross-entropy, for targets that are true or false. Scores are log-odds."""

    reach = 4.0

    @cached_property
    def offset(self) -> float:
        return float(logit((self.weights @ self.targets + 0.5) / (self.weights.sum() + 1)))

    def value(self, outputs: np.ndarray) -> float:
        scores = self.offset + outputs
        return float(np.mean(self.weights * np.logaddexp(0, np.where(self.targets, -scores, scores))))

    def slopes(self, outputs: np.ndarray, bags: np.ndarray) -> np.ndarray:
        return self.weights[bags] * (expit(self.offset + outputs) - self.targets[bags]) / len(bags)


class SquaredError(Loss):
    """Half the squared error, in standard deviations of the targets."""

    reach = 1.0

    @cached_property
    def offset(self) -> float:
        return float(np.average(self.targets, weights=self.weights))

    @cached_property
    def unit(self) -> float:
        return float(np.sqrt(np.average((self.targets - self.offset) ** 2, weights=self.weights))) or 1.0

    def value(self, outputs: np.ndarray) -> float:
        return float(np.mean(self.weights * (outputs - (self.targets - self.offset) / self.unit) ** 2) / 2)

    def slopes(self, outputs: np.ndarray, bags: np.ndarray) -> np.ndarray:
        return self.weights[bags] * (outputs - (self.targets[bags] - self.offset) / self.unit) / len(bags)
