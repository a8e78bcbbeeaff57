"""What every member of the portfolio is asked to learn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from milpipe.selection.split import Split, inner_splits

N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Task:
    """`targets` is bags × outputs: ±1 for classes and labels, else real values. `weights` average 1.

    `groups` numbers the bags' groups from 0; a bag without one is its own. An out-of-fold prediction never depends on
    a target from its bag's group. The outputs of a `joint` task are rival classes, and share every choice.
    """

    targets: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    joint: bool = False

    @cached_property
    def mean(self) -> np.ndarray:
        return np.average(self.targets, axis=0, weights=self.weights)

    @cached_property
    def splits(self) -> list[Split]:
        """For what has no closed form. Groups are dealt out in the order of their targets, which stratifies them."""
        totals = np.zeros((self.groups.max() + 1, self.targets.shape[1]))
        np.add.at(totals, self.groups, self.targets)
        return inner_splits((np.argsort(np.lexsort(totals.T)) % N_FOLDS)[self.groups])

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        """The mean squared error of (…, bags, outputs) predictions, by output. Joint outputs all get their mean."""
        losses = np.average((predictions - self.targets) ** 2, axis=-2, weights=self.weights)
        return np.broadcast_to(losses.mean(axis=-1, keepdims=True), losses.shape) if self.joint else losses
