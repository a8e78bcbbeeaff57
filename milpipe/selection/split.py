"""One partition of the bags, and what a model says of its test side."""

from typing import NamedTuple

import numpy as np

from milpipe.data.options import WITHOUT_CLASSES


class Split(NamedTuple):
    """Positions of the training bags and of the bags to score."""

    train: np.ndarray
    test: np.ndarray


class Decisions(NamedTuple):
    """Scores, higher for more positive, and whether each bag is predicted positive. Bags run along the last axis.

    Many classes or labels have a row each, on the axis before that. In regression both fields hold the estimates,
    and in survival the risks.
    """

    scores: np.ndarray
    predicted: np.ndarray

    @classmethod
    def at_zero(cls, scores: np.ndarray) -> "Decisions":
        return cls(scores, scores > 0)

    @classmethod
    def of(cls, target: str, scores: np.ndarray, threshold: float | np.ndarray | None = None) -> "Decisions":
        """What the scores imply. `threshold` has one value for each row."""
        if target in WITHOUT_CLASSES:
            return cls(scores, scores)
        if target == "multiclass":
            return cls(scores, scores.argmax(axis=-2)[..., None, :] == np.arange(scores.shape[-2])[:, None])
        return cls(scores, scores > (0 if threshold is None else np.asarray(threshold)[..., None]))

    def at(self, positions: np.ndarray) -> "Decisions":
        return Decisions(self.scores[..., positions], self.predicted[..., positions])

    def all_alike(self) -> bool:
        """Whether every bag gets the same prediction."""
        return bool((self.predicted == self.predicted[..., :1]).all())


HELD_OUT = -1
"""In a fold's row of inner-fold numbers, the mark of its test bags."""
UNUSED = -2
"""The mark of the bags that one of the user's resamples neither trains on nor tests."""


def outer_split(inner_folds: np.ndarray) -> Split:
    """Return the training and test bags of an outer fold, from its row of inner-fold numbers."""
    return Split(np.flatnonzero(inner_folds >= 0), np.flatnonzero(inner_folds == HELD_OUT))


def inner_splits(inner_folds: np.ndarray) -> list[Split]:
    """Return the splits of an outer fold's training bags, from its row of inner-fold numbers."""
    training = inner_folds >= 0
    return [
        Split(np.flatnonzero(training & (inner_folds != fold)), np.flatnonzero(inner_folds == fold))
        for fold in np.unique(inner_folds[training])
    ]
