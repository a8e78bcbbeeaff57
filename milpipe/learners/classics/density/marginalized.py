"""The marginalized multi-instance kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.kernels.compute.points import BaggedPoints, bag_runs
from milpipe.kernels.tables.geometry import Tile
from milpipe.kernels.tables.means import MeanTable, WeightedBags
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.base import ClassicLearner, Labelled
from milpipe.learners.classics.density.concepts import Concepts, ConceptSearch
from milpipe.learners.context import Context
from milpipe.learners.svm import Solver, fit_bag_svms
from milpipe.memory import BLOCK_VALUES
from milpipe.parameters import Count, Positive, PositiveOrAuto, auto_window
from milpipe.solvers.problem import support_of


class Agreement(NamedTuple):
    """The mean over pairs of instances of k(a, b) × the probability that their labels agree."""

    concepts: Concepts
    origin: np.ndarray | None

    def probabilities(self, bags: Bags) -> np.ndarray:
        """Return each instance's chance of being positive: the mean over the optima, weighted by their densities."""
        return np.exp(-self.concepts.distances(bags)) @ softmax(-self.concepts.losses)

    def sides(self, bags: Bags) -> list[WeightedBags]:
        """Return the instances weighted as positives, and as negatives.

        The kernel is the sum of the two set kernels.
        """
        bagged = BaggedPoints.with_duplicates(bags, self.origin)
        positive, sizes = self.probabilities(bags), bags.sizes[bags.owners]
        return [WeightedBags(bagged, positive / sizes), WeightedBags(bagged, np.maximum(1 - positive, 0) / sizes)]

    def between(self, bags: Bags, other: Bags, gammas: Sequence[float]) -> np.ndarray:
        rows = self.sides(bags)
        pairs = zip(rows, rows if other is bags else self.sides(other), strict=True)
        return np.add(*(MeanTable().compute(down, across, gammas) for down, across in pairs))

    def diagonal(self, bags: Bags, gamma: float) -> np.ndarray:
        runs = (bags[start:stop] for start, stop in bag_runs(bags.offsets, 256))
        return np.concatenate([self.between(run, run, [gamma])[0].diagonal() for run in runs])


@dataclass(frozen=True, eq=False)
class AgreementExpansion:
    """Σ coefᵢ kernel(supportᵢ, bag) / √kernel(bag, bag) + bias. An instance is scored as a bag of one."""

    kernel: Agreement
    gamma: float
    support: Bags
    coef: np.ndarray
    bias: float
    converged: bool

    def bag_scores(self, bags: Bags) -> np.ndarray:
        entries = offsets_from_sizes(len(self.support) + bags.sizes * len(self.kernel.concepts.losses))
        batches = (bags[start:stop] for start, stop in bag_runs(entries, 2 * BLOCK_VALUES))
        sums = np.concatenate(
            [self.kernel.between(batch, self.support, [self.gamma])[0] @ self.coef for batch in batches]
        )
        return sums / np.sqrt(self.kernel.diagonal(bags, self.gamma)) + self.bias

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())


@dataclass(eq=False, repr=False, kw_only=True)
class Marginalized(ConceptSearch, ClassicLearner):
    """An SVM on the marginalized kernel, which weights each pair of instances by the chance that their labels agree.

    The kernel is Σₐ Σ_b k(a, b) [π(a) π(b) + (1 − π(a)) (1 − π(b))]. π(x) is the probability that x is positive,
    averaged over Diverse Density's optima on the training bags, each weighted by its density. The kernel is normalised
    in feature space.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    n_starts : int or None, default 32
        Start from every instance of the smallest positive bags that hold this many. None takes all positive bags.
    scale : float, default 1.0
        The scales start equal, at this multiple of 1 / √(the sum of the features' variances).
    max_steps : int, default 10
        The most steps that L-BFGS takes from each start. A concept has two parameters per feature, so stopping early
        guards against overfitting.
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is 10.
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver for small problems.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The kernel, the support bags, their coefficients and the bias.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] J. T. Kwok and P.-M. Cheung. Marginalized multi-instance kernels. IJCAI, 2007.

    Examples
    --------
    >>> from milpipe.learners import Marginalized
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = Marginalized().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    C: PositiveOrAuto = "auto"
    gamma: PositiveOrAuto = "auto"
    tol: Positive = 1e-3
    solver: Solver = "smo"
    max_steps: Count = 10

    _bandwidth_parameters, _cost_parameters = ("gamma",), ("C",)
    _path_parameters = ("C", "gamma")

    def search_space(self) -> SearchSpace:
        return {"C": [1.0, 10.0, 100.0, 1000.0], "gamma": auto_window(range(-3, 3))}

    def _default_costs(self, context: Context) -> dict[str, float]:
        return {"C": 10.0}

    def _fit_path(self, job: Job) -> Fits:
        geometry, used = job.geometry, np.union1d(job.train, job.test)
        kernel = Agreement(self._concepts(Labelled.of(job)), geometry.origin)
        bags, gammas, fits = geometry.bags[used], sorted(set(job.values("gamma"))), {}
        for gamma, table in zip(gammas, kernel.between(bags, bags, gammas), strict=True):
            gram, norms = np.eye(len(geometry.bags)), np.ones(len(geometry.bags))
            gram[np.ix_(used, used)], norms[used] = Tile.square(table, bags.sizes).cosines(), np.sqrt(table.diagonal())
            path = [learner for learner in job.path if learner.gamma == gamma]
            for learner, (solution, scores) in zip(path, fit_bag_svms(job._replace(path=path), gram), strict=True):
                fits[learner] = (kernel, solution, norms), scores
        return [fits[learner] for learner in job.path]

    def _model_of(self, learnt: Any, job: Job) -> AgreementExpansion:
        kernel, solution, norms = learnt
        used = support_of(solution.coef)
        support, coef = job.geometry.bags[job.train[used]].copy(), solution.coef[used] / norms[job.train[used]]
        return AgreementExpansion(kernel, float(self.gamma), support, coef, solution.bias, solution.converged)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        fits_per_table = 24  # in the default search
        return (
            super().seconds_per_fit(sizes, n_features)
            + MeanTable().seconds(sizes, sizes, n_features, 6) / fits_per_table
        )

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return super().bytes_per_fit(sizes, n_features) + 8 * 4 * len(sizes) ** 2  # its kernel is in no table
