"""Losses, as functions of the bags' outputs. A network knows nothing else about its target."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, logit

from milpipe.data.survival import times_and_events
from milpipe.solvers.cox import PartialLikelihood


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


@dataclass(frozen=True, eq=False)
class CoxLoss(Loss):
    """Cox's partial likelihood per event. Scores are log hazard ratios, and `targets` are martingale residuals.

    A step of training compares only its own bags with each other (Kvamme, Borgan and Scheel 2019).
    """

    signed_times: np.ndarray

    reach = 1.0

    @classmethod
    def of(cls, signed_times: np.ndarray, weights: np.ndarray) -> Self:
        likelihood = PartialLikelihood(*times_and_events(signed_times), weights)
        return cls(likelihood.events - likelihood.expected_events(), weights, signed_times)

    @property
    def offset(self) -> float:
        return 0.0

    def value(self, outputs: np.ndarray) -> float:
        return self._likelihood(slice(None)).value_and_gradient(outputs)[0] / (self._event_share * len(outputs))

    def slopes(self, outputs: np.ndarray, bags: np.ndarray) -> np.ndarray:
        """The likelihood ignores a shift of all risks. Their mean is pulled to zero, so that networks agree on it."""
        slopes = self._likelihood(bags).value_and_gradient(outputs)[1] / self._event_share
        return (slopes + outputs.mean()) / len(bags)

    @cached_property
    def _event_share(self) -> float:
        return float(np.mean(self.weights * times_and_events(self.signed_times)[1])) or 1.0

    def _likelihood(self, bags: np.ndarray | slice) -> PartialLikelihood:
        return PartialLikelihood(*times_and_events(self.signed_times[bags]), self.weights[bags])
