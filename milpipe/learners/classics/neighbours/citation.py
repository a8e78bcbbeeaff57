"""Citation-kNN, and CkNN-ROI for key instances."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from milpipe.bags import BagsLike, as_bags
from milpipe.learners.classics.neighbours.base import DistanceLearner, DistanceModel
from milpipe.learners.classics.staged import Fits
from milpipe.learners.context import Context
from milpipe.parameters import check_whole_number
from milpipe.selection.split import Split

_TIED = 1 + 1e-8  # a distance moves in its last digits with the bags that it is computed alongside


@dataclass(frozen=True, eq=False)
class Voters:
    """The positive less the negative share of the votes. A training bag cites what lies within its `reach`."""

    references: int
    reach: np.ndarray
    signs: np.ndarray
    weights: np.ndarray

    used: ClassVar[slice] = slice(None)

    def votes(self, distances: np.ndarray) -> np.ndarray:
        rank = min(self.references, distances.shape[1]) - 1
        is_referenced = distances <= np.partition(distances, rank, axis=1)[:, [rank]] * _TIED
        return np.add(is_referenced, distances <= self.reach * _TIED, dtype=np.float64) * self.weights

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        votes = self.votes(distances)
        return np.round(votes @ self.signs / votes.sum(axis=1), 12)  # so that a tie is exactly zero


class RegionVoters(Voters):
    """The positive less the negative votes. Which class has the nearest bag adds less than half a vote."""

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        negative, positive = (distances[:, self.signs == sign].min(axis=1) for sign in (-1, 1))
        nearness = (negative - positive) / np.maximum(negative + positive, 1e-300)
        return self.votes(distances) @ self.signs / self.weights.mean() + nearness / 2


@dataclass(eq=False, repr=False, kw_only=True)
class CitationKNN(DistanceLearner):
    """Citation-kNN (Wang and Zucker 2000): a vote of a bag's nearest training bags, and of those that it is near to.

    A bag may vote twice, bags tied for the last place all vote, and a tied vote is negative. The score is the positive
    less the negative share of the weighted votes. An instance is scored as a bag of one.

    Parameters
    ----------
    references : int, default 2
        The number of nearest training bags that vote.
    citers : int, default 4
        A training bag also votes if the query would be among its own this many nearest.
    dissimilarity : {"meanmin", "minmin", "hausdorff"}, default "meanmin"
        As for `MInD`. The paper uses "minmin", which fails where bags of both classes share a background.
    class_weight, pos_label : as for `StagedLearner`
    """

    references: int = 2
    citers: int = 4

    staged: ClassVar[tuple[str, ...]] = ("references", "citers")

    def check_params(self) -> None:
        super().check_params()
        check_whole_number("references", self.references, least=1)
        check_whole_number("citers", self.citers, least=0)

    def search_space(self) -> dict[str, list[Any]]:
        return {"references": [2, 3, 5, 9], "citers": [2, 4, 6, 10], "dissimilarity": ["minmin", "meanmin"]}

    def fits(self, context: Context, split: Split, variants: list[Self]) -> Fits:
        train, distances = split.train, self.distances_to(context.geometry, split.train)
        among = distances[train]
        np.fill_diagonal(among, -1.0)  # takes rank 0, and is the reach of a bag that cites nothing
        among.sort(axis=1)
        signs, weights = context.signs[train], context.weights(train, self.class_weight)
        for variant in variants:
            reach = among[:, variant.citers].copy() if variant.citers < len(train) else np.full(len(train), np.inf)
            voters = Voters(variant.references, reach, signs, weights)
            yield voters, voters(distances[split.test])


class CkNNROI(CitationKNN):
    """CkNN-ROI (Zhou, Xue and Jiang 2005): Citation-kNN, with instance scores made for finding the region of interest.

    Bags score as under `CitationKNN`, whose parameters it has. An instance, as a bag of one, scores its positive less
    its negative votes. Equal counts are ordered by the distances to the nearest bag of either class.
    """

    needs_positive: ClassVar[bool] = True

    def model_of(self, learnt: Any, context: Context, train: np.ndarray) -> DistanceModel:
        return replace(super().model_of(learnt, context, train), instance_rule=RegionVoters(**vars(learnt)))

    def regions(self, bags: BagsLike) -> np.ndarray:
        """For each bag predicted positive, the position within it of its key instance; for the others, −1."""
        bags = as_bags(bags)
        return np.where(self.predict(bags) == self.pos_label_, self.key_instances(bags), -1)
