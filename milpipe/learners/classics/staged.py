"""The base of learners for which one run of training serves many candidates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import unknown_name
from milpipe.learners.base import Learner, Model
from milpipe.learners.context import Context
from milpipe.learners.instance.pool import pooled
from milpipe.parameters import check_positive, check_whole_number
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split

Fits = Iterator[tuple[Any, np.ndarray]]
"""For each candidate, what was learnt and the scores of the test bags."""


class Labelled(NamedTuple):
    """Training bags in memory, each with its class and weight."""

    bags: Bags
    is_positive: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, context: Context, train: np.ndarray, class_weight: Any) -> "Labelled":
        return cls(context.geometry.bags[train], context.signs[train] > 0, context.weights(train, class_weight))


class BestInstance:
    """For models in which a bag scores as its best instance, and whose training ends by a rule of its own."""

    converged = True

    def instance_scores(self, bags: Bags) -> np.ndarray:
        raise NotImplementedError

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return pooled(self.instance_scores(bags), bags.offsets)


def runs_of(candidates: list[Candidate], shared: tuple[str, ...]) -> list[list[int]]:
    """The positions of the candidates, grouped with those that differ from them in `shared` parameters alone."""
    runs: dict[str, list[int]] = {}
    for position, candidate in enumerate(candidates):
        runs.setdefault(repr([item for item in candidate.items() if item[0] not in shared]), []).append(position)
    return list(runs.values())


def check_not_negative(name: str, value: Any) -> None:
    if isinstance(value, bool) or value != 0:
        check_positive(f"{name}, unless it is 0,", value)


def check_seed(value: Any) -> None:
    if value is not None:
        check_whole_number("random_state", value, least=0)


@dataclass(eq=False, repr=False, kw_only=True)
class StagedLearner(Learner):
    """A subclass names the parameters whose values can share a run, and defines `fits`.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        Multiplies the weights of a class's bags.
    pos_label : label, optional
        The positive class. Needed unless the labels make it obvious, or the method treats its classes alike.
    """

    class_weight: Any = None
    pos_label: Any = None

    needs_positive: ClassVar[bool] = True
    staged: ClassVar[tuple[str, ...]] = ()
    seconds_per_value: ClassVar[float] = 1e-8

    def fits(self, context: Context, split: Split, variants: list[Self]) -> Fits:
        """Train for all of `variants`, which differ from this learner in `staged` parameters alone."""
        raise NotImplementedError

    def model_of(self, learnt: Any, context: Context, train: np.ndarray) -> Model:
        """The model for what `fits` gave, where making it would slow a search."""
        return learnt

    def check_params(self) -> None:
        if isinstance(self.class_weight, str) and self.class_weight != "balanced":
            raise unknown_name("class_weight", self.class_weight, ["balanced"])

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        for candidate in candidates:
            self.configured(candidate).check_params()
        return candidates

    def train(self, context: Context, split: Split) -> tuple[Model, Decisions]:
        ((learnt, scores),) = self.fits(context, split, [self])
        return self.model_of(learnt, context, split.train), Decisions.at_zero(scores)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), len(context.signs)))
        for positions in runs_of(candidates, self.staged):
            variants = [self.configured(candidates[position]) for position in positions]
            for split in splits:
                for position, (_, found) in zip(positions, variants[0].fits(context, split, variants), strict=True):
                    scores[position, split.test] = found
        return Decisions.at_zero(scores)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 1e-3 + self.seconds_per_value * float(sizes.sum()) * n_features

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 8 * 2 * float(sizes.sum()) * n_features  # the training instances, and the method's own form of them
