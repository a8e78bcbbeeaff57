"""One partition of the bags, and what a model says of its test side."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """Positions of the training bags and of the bags to score."""

    train: np.ndarray
    test: np.ndarray


class Decisions(NamedTuple):
    """Scores, higher for more positive, and whether each bag is predicted positive. Bags run along the last axis."""

    scores: np.ndarray
    predicted: np.ndarray

    @classmethod
    def at_zero(cls, scores: np.ndarray) -> "Decisions":
        return cls(scores, scores > 0)

    def at(self, positions: np.ndarray) -> "Decisions":
        return Decisions(self.scores[..., positions], self.predicted[..., positions])


HELD_OUT = -1
"""In a fold's row of inner-fold numbers, the mark of its test bags."""


def outer_split(inner_folds: np.ndarray) -> Split:
    return Split(np.flatnonzero(inner_folds != HELD_OUT), np.flatnonzero(inner_folds == HELD_OUT))


def inner_splits(inner_folds: np.ndarray) -> list[Split]:
    training = inner_folds != HELD_OUT
    return [
        Split(np.flatnonzero(training & (inner_folds != fold)), np.flatnonzero(inner_folds == fold))
        for fold in np.unique(inner_folds[training])
    ]
