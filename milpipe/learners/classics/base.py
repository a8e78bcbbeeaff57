"""What the classic methods share: their training bags in memory, and their common parameters."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.learners.base import Job, Learner
from milpipe.learners.instance.pool import pooled
from milpipe.parameters import ClassWeight


class Labelled(NamedTuple):
    """Training bags in memory, each with its class and weight."""

    bags: Bags
    is_positive: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, job: Job) -> "Labelled":
        return cls(job.geometry.bags[job.train], job.signs > 0, job.weights)


class BestInstance:
    """For models in which a bag scores as its best instance, and whose training ends by a rule of its own."""

    converged = True

    def instance_scores(self, bags: Bags) -> np.ndarray:
        raise NotImplementedError

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return pooled(self.instance_scores(bags), bags.offsets)


@dataclass(eq=False, repr=False, kw_only=True)
class ClassicLearner(Learner):
    """A classifier with `class_weight` and `pos_label`, whose cost is about linear in the size of the data."""

    class_weight: ClassWeight = None
    pos_label: Any = None

    needs_positive = True
    _seconds_per_value = 1e-8

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 1e-3 + self._seconds_per_value * float(sizes.sum()) * n_features

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 8 * 2 * float(sizes.sum()) * n_features  # the training instances, and the method's own form of them
