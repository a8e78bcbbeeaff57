"""Instance SVMs that let one witness stand for each positive bag."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from milpipe.errors import unknown_name
from milpipe.kernels.compute.points import Points
from milpipe.learners.instance import examples
from milpipe.learners.instance.alternating import AlternatingSVM
from milpipe.learners.instance.base import InstanceSVM
from milpipe.learners.instance.pool import Summary, Training
from milpipe.solvers.problem import Problem

STARTS = ("mean", "centroid")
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

    start: str = "mean"

    solves_per_fit: ClassVar[float] = 1.0  # few examples ever become support vectors
    starts_from_summaries: ClassVar[bool] = True

    def check_params(self) -> None:
        super().check_params()
        if self.start not in STARTS:
            raise unknown_name("start", self.start, STARTS)

    def summary(self) -> Summary:
        return "centroid" if self.start == "centroid" or self.kernel == "linear" else "mean"

    def witness_cost(self, training: Training) -> float:
        return 1 / training.n_bags

    def suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        return len(negative_sizes) + len(positive_sizes)

    def positive_examples(self, training: Training) -> Problem:
        return examples.one_per_bag(training.positive, training.positive.summaries, self.witness_cost(training))

    def first_guess(self, training: Training) -> Problem:
        """A mean's kernel row costs a row for each of its instances, which is too dear to compute again and again."""
        if self.summary() == "centroid" or sum(len(side.points) for side in training) <= _MOST_FOR_MEANS:
            return self.positive_examples(training)
        kernel, sample = self.instance_kernel(), training.sampled(_MOST_FOR_MEANS / 2 / training.n_instances)
        pool, cost = sample.positive.pool, self.suitable_cost(sample.negative.sizes, sample.positive.sizes)
        (fit,) = InstanceSVM.fits(self, sample, pool.rows.of(kernel), [cost])
        model = pool.model(kernel, fit, "max")
        scores = kernel.expansion(training.positive.pool.points, Points(model.support), model.coef)
        return self.relabelled(training, scores + model.bias)

    def relabelled(self, training: Training, scores: np.ndarray) -> Problem:
        witnesses = training.positive.witnesses(self.tied_on_margin(scores))
        return examples.one_per_bag(training.positive, witnesses, self.witness_cost(training))


class MISVM(WitnessSVM):
    """MI-SVM (Andrews, Tsochantaridis and Hofmann 2003): minimise ½‖w‖² + c Σ_bags max(0, 1 − y · max f(x)).

    The instances of a negative bag share one slack. c is C / (negative instances + positive bags), and "auto" makes
    c = 1. Parameters are as for `WitnessSVM`.
    """

    def witness_cost(self, training: Training) -> float:
        return 1 / (training.negative.n_instances + training.positive.n_bags)

    def suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        return negative_sizes.sum() + len(positive_sizes)

    def negative_examples(self, training: Training) -> Problem:
        return examples.negatives_sharing_slack(training.negative, self.witness_cost(training))


class MISVMI(WitnessSVM):
    """MI-SVM_I (Han, Tao and Wang 2010): MI-SVM with a slack for each negative instance.

    A witness costs C / bags, and so does a negative bag of average size. "auto" makes that 1. Parameters are as for
    `WitnessSVM`.
    """

    def negative_examples(self, training: Training) -> Problem:
        return examples.instances_at_bag_cost(training, training.negative, -1)


class MICA(WitnessSVM):
    """MICA (Mangasarian and Wild 2008), with an L2 penalty: a positive bag is a convex mix of its instances.

    The mix starts uniform. For a fixed w the highest-scoring instance alone is always a best mix, so no linear
    programme is solved. A mix and a negative instance each cost C / bags, and "auto" makes that 1. Parameters are as
    for `WitnessSVM`.
    """

    def negative_examples(self, training: Training) -> Problem:
        return examples.instances(training.negative, -1, 1 / training.n_bags)


class MissSVM(MICA):
    """MissSVM (Zhou and Xu 2007): witnesses, with the instances of positive bags as unlabelled data.

    It minimises ½‖w‖² + λ Σ h(−f) over negative instances + γ Σ h(max f) over positive bags + δ Σ h(|f|) over their
    instances, with the hinge h. λ is C / bags, and the three terms have equal total cost. Parameters are as for
    `WitnessSVM`.
    """

    solves_per_fit = 3.0

    def witness_cost(self, training: Training) -> float:
        return training.negative.n_instances / (training.n_bags * training.positive.n_bags)

    def positive_examples(self, training: Training) -> Problem:
        return super().positive_examples(training).followed_by(self._unlabelled(training, np.zeros(1)))

    def relabelled(self, training: Training, scores: np.ndarray) -> Problem:
        signs = np.sign(scores[training.positive.points])
        return super().relabelled(training, scores).followed_by(self._unlabelled(training, signs))

    def _unlabelled(self, training: Training, signs: np.ndarray) -> Problem:
        """Each instance once per label. Its cost goes to the label `signs`, or half to each where that is zero."""
        side = training.positive
        half = training.negative.n_instances / (training.n_bags * side.n_instances) / 2
        as_positive = examples.instances(side, 1, half * (1 + signs))
        return as_positive.followed_by(examples.instances(side, -1, half * (1 - signs)))
