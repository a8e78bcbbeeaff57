"""Instance SVMs that let one witness stand for each positive bag."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from milpipe.kernels.compute.points import Points
from milpipe.learners.instance import examples
from milpipe.learners.instance.alternating import AlternatingSVM
from milpipe.learners.instance.base import InstanceSVM
from milpipe.learners.instance.pool import Summary, Training
from milpipe.parameters import Flag, one_of
from milpipe.solvers.problem import Problem

_MOST_FOR_MEANS = 8000  # distinct instances; about as many as the row cache holds whole


@dataclass(eq=False, repr=False, kw_only=True)
class WitnessSVM(AlternatingSVM):
    """A positive bag is represented first by its average, and then by its highest-scoring instance.

    Parameters
    ----------
    start : {"mean", "centroid"}, default "mean"
        Whether that average is taken in feature space or in input space, as MI-SVM was published. They agree for the
        linear kernel. Otherwise a centroid often lies among the background instances, which then become the witnesses
        and stay so, even on data that is easy to separate. Beyond 8,000 distinct instances, the first witnesses
        come from the means of a sample of the bags.

    The other parameters are those of `AlternatingSVM`.
    """

    start: Annotated[str, one_of("mean", "centroid")] = "mean"

    _solves_per_fit = 1.0  # few examples ever become support vectors
    _starts_from_summaries = True

    def _summary(self) -> Summary:
        return "centroid" if self.start == "centroid" or self.kernel == "linear" else "mean"

    def _witness_cost(self, training: Training) -> float:
        return 1 / training.n_bags

    def _suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        return len(negative_sizes) + len(positive_sizes)

    def _positive_examples(self, training: Training) -> Problem:
        return examples.one_per_bag(training.positive, training.positive.summaries, self._witness_cost(training))

    def _first_guess(self, training: Training) -> Problem:
        """A mean's kernel row costs a row for each of its instances, which is too dear to compute again and again."""
        if self._summary() == "centroid" or sum(len(side.points) for side in training) <= _MOST_FOR_MEANS:
            return self._positive_examples(training)
        kernel, sample = self._instance_kernel(), training.sampled(_MOST_FOR_MEANS / 2 / training.n_instances)
        pool, cost = sample.positive.pool, self._suitable_cost(sample.negative.sizes, sample.positive.sizes)
        (fit,) = InstanceSVM._fit_costs(self, sample, pool.rows.of(kernel), [cost])
        model = pool.model(kernel, fit, "max")
        scores = kernel.expansion(training.positive.pool.points, Points(model.support), model.coef)
        return self._relabelled(training, scores + model.bias)

    def _relabelled(self, training: Training, scores: np.ndarray) -> Problem:
        witnesses = training.positive.witnesses(self._tied_on_margin(scores))
        return examples.one_per_bag(training.positive, witnesses, self._witness_cost(training))


class MISVM(WitnessSVM):
    """MI-SVM (Andrews, Tsochantaridis and Hofmann 2003): minimise ½‖w‖² + c Σ_bags max(0, 1 − y · max f(x)).

    The instances of a negative bag share one slack. c is C / (negative instances + positive bags), and "auto" makes
    c = 1. Parameters are as for `WitnessSVM`.
    """

    def _witness_cost(self, training: Training) -> float:
        return 1 / (training.negative.n_instances + training.positive.n_bags)

    def _suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        return negative_sizes.sum() + len(positive_sizes)

    def _negative_examples(self, training: Training) -> Problem:
        return examples.negatives_sharing_slack(training.negative, self._witness_cost(training))


class MISVMI(WitnessSVM):
    """MI-SVM_I (Han, Tao and Wang 2010): MI-SVM with a slack for each negative instance.

    A witness costs C / bags, and so does a negative bag of average size. "auto" makes that 1. Parameters are as for
    `WitnessSVM`.
    """

    def _negative_examples(self, training: Training) -> Problem:
        return examples.instances_at_bag_cost(training, training.negative, -1)


class MICA(WitnessSVM):
    """MICA (Mangasarian and Wild 2008), with an L2 penalty: a positive bag is a convex mix of its instances.

    The mix starts uniform. For a fixed w the highest-scoring instance alone is always a best mix, so no linear
    programme is solved. A mix and a negative instance each cost C / bags, and "auto" makes that 1. Parameters are as
    for `WitnessSVM`.
    """

    def _negative_examples(self, training: Training) -> Problem:
        return examples.instances(training.negative, -1, 1 / training.n_bags)


@dataclass(eq=False, repr=False, kw_only=True)
class MissSVM(WitnessSVM):
    """MissSVM (Zhou and Xu 2007): witnesses, with the instances of positive bags as unlabelled data.

    It minimises ½‖w‖² + λ Σ h(−f) over negative instances + γ Σ h(max f) over positive bags + δ Σ h(|f|) over their
    instances, with the hinge h. λ is C / bags, and the three terms have equal total cost. Parameters are as for
    `WitnessSVM`.
    """

    tune_threshold: Flag = True

    _solves_per_fit = 3.0

    def _negative_examples(self, training: Training) -> Problem:
        return examples.instances(training.negative, -1, 1 / training.n_bags)

    def _witness_cost(self, training: Training) -> float:
        return training.negative.n_instances / (training.n_bags * training.positive.n_bags)

    def _positive_examples(self, training: Training) -> Problem:
        return super()._positive_examples(training).followed_by(self._unlabelled(training, np.zeros(1)))

    def _relabelled(self, training: Training, scores: np.ndarray) -> Problem:
        signs = np.sign(scores[training.positive.points])
        return super()._relabelled(training, scores).followed_by(self._unlabelled(training, signs))

    def _unlabelled(self, training: Training, signs: np.ndarray) -> Problem:
        """Each instance once per label. Its cost goes to the label `signs`, or half to each where that is zero."""
        side = training.positive
        half = training.negative.n_instances / (training.n_bags * side.n_instances) / 2
        as_positive = examples.instances(side, 1, half * (1 + signs))
        return as_positive.followed_by(examples.instances(side, -1, half * (1 - signs)))
