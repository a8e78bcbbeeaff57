"""DD-SVM: a bag's vector is its distance to each of Diverse Density's optima."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.learners.base import Job
from milpipe.learners.classics.base import Labelled
from milpipe.learners.classics.density.concepts import Concepts, ConceptSearch
from milpipe.learners.classics.density.diverse_density import DensityModel
from milpipe.learners.classics.frame import Frame
from milpipe.learners.classics.learnt_vectors import LearntVectorSVC, embedded
from milpipe.learners.embedding.base import VectorExpansion
from milpipe.parameters import Count

_SAME = 0.05  # optima whose scaled targets differ by less than this share of their size are one


class PrototypeDistances(NamedTuple):
    """Each prototype's scaled distance to the nearest instance: the positive class's, then the negative's."""

    positive: Concepts
    negative: Concepts

    def __call__(self, bags: Bags) -> np.ndarray:
        return np.sqrt(np.hstack([np.minimum.reduceat(side.distances(bags), bags.offsets[:-1]) for side in self]))

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return sizes * (len(self.positive.features) + len(self.positive.losses) + len(self.negative.losses))


@dataclass(frozen=True, eq=False)
class PrototypeModel:
    svm: VectorExpansion
    positive: DensityModel
    converged: bool

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.svm.bag_scores(bags)

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.positive.instance_scores(bags)


def prototypes(concepts: Concepts, centre: np.ndarray) -> Concepts:
    """The distinct optima in the better half of the range of losses."""
    places = (concepts.targets - centre) * concepts.scales
    left, kept = np.flatnonzero(concepts.losses <= (concepts.losses[0] + concepts.losses[-1]) / 2), []
    while len(left):
        kept.append(left[0])
        left = left[np.linalg.norm(places[left] - places[left[0]], axis=1) > _SAME * np.linalg.norm(places[left[0]])]
    return concepts.subset(np.array(kept))


@dataclass(eq=False, repr=False, kw_only=True)
class DDSVM(ConceptSearch, LearntVectorSVC):
    """DD-SVM (Chen and Wang 2004): an RBF SVM on a bag's least scaled distance to each of a set of prototypes.

    The prototypes are Diverse Density's optima, for the labels as given and reversed, less duplicates and those in
    the worse half of the range of log-likelihoods. The paper starts from every instance (`n_starts=None`). An instance
    scores ln(2 × its mean probability under the positive prototypes), since a bag of one is far from most
    negative ones whatever its class. Parameters are those of `ConceptSearch` and `EmbeddingSVC`.
    """

    max_steps: Count = 10

    _seconds_per_value = 3e-8

    def _model_of(self, learnt: Any, job: Job) -> PrototypeModel:
        svm = super()._model_of(learnt, job)
        positive = DensityModel(svm.embedding.positive, noisy_or=True, threshold=np.log(0.5))
        return PrototypeModel(svm, positive, svm.converged)

    def _learn(self, job: Job) -> tuple[PrototypeDistances, np.ndarray]:
        training = Labelled.of(job)
        frame = Frame.of(training.bags.instances)
        sides = (training, training._replace(is_positive=~training.is_positive))
        embedding = PrototypeDistances(*(prototypes(self._concepts(side, frame), frame.centre) for side in sides))
        return embedding, embedded(embedding, job.geometry.bags)
