"""Scoring altered copies of bags, to see how far a model's scores move."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from milpipe.bags import Bags, Matrix
from milpipe.progress import steps

Part = TypeVar("Part")

_SMALL_JOB = 2**21  # this many values are scored quickly by any model, and at once


class Sample(NamedTuple):
    """Positions of bags, with weights that add up to 1 and make an average over them stand for all bags."""

    positions: np.ndarray
    weights: np.ndarray


class Probe:
    """A model's scores for some bags, and the means to score altered copies of them.

    `score` gives the scores of bags, along the last axis. `budget` is the number of copies that take as long as
    `effort` predictions, but small data gets more. `width` is the number of values that an instance holds.
    """

    def __init__(self, score: Callable[[Bags], np.ndarray], bags: Bags, effort: int, seed: int) -> None:
        self.score, self.random = score, np.random.default_rng(seed)
        self.bags = bags.load_if_small()
        self.width = max(1, int(self.bags.values_per_row))
        self.values = bags.sizes * self.width
        self.budget = int(max(effort * len(self.bags), _SMALL_JOB / self.values.mean()))
        self.scores = np.atleast_2d(score(self.bags))

    def sample(self, n_bags: int) -> Sample:
        """Draw bags from the whole range of scores. Unusual scores are favoured, or a rare class could be missed."""
        n_all = len(self.bags)
        if n_bags >= n_all:
            return Sample(np.arange(n_all), np.full(n_all, 1 / n_all))
        deviations = ((self.scores - self.scores.mean(axis=1, keepdims=True)) ** 2).sum(axis=0)
        chances = deviations + (deviations.mean() or 1.0)
        order = np.lexsort((self.scores.max(axis=0), self.scores.argmax(axis=0)))
        marks = (np.arange(n_bags) + self.random.random()) / n_bags * chances.sum()
        positions = order[np.searchsorted(chances[order].cumsum(), marks).clip(max=n_all - 1)]
        return Sample(positions, 1 / chances[positions] / (1 / chances[positions]).sum())

    def mean_squared_changes(
        self, alter: Callable[[int, Part], Matrix], parts: Sequence[Part], sample: Sample
    ) -> np.ndarray:
        """Return how much each of the `parts` matters. `alter(position, part)` gives a bag with that part changed."""
        positions = np.repeat(sample.positions, len(parts))
        blocks = self.values[positions].cumsum() // _SMALL_JOB
        scores, covariates = [], self.bags.covariates
        for block in steps(np.split(np.arange(len(positions)), np.flatnonzero(np.diff(blocks)) + 1)):
            altered = Bags.from_list(alter(positions[trial], parts[trial % len(parts)]) for trial in block)
            own = None if covariates is None else covariates[positions[block]]
            scores.append(self.score(altered.with_covariates(own)))
        changes = np.concatenate(scores, axis=-1) - self.scores[:, positions]
        return np.asarray(sample.weights @ (changes**2).mean(axis=0).reshape(-1, len(parts)))
