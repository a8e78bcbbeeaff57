"""The marginalized multi-instance kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.kernels.compute.points import Cloud, bag_runs
from milpipe.kernels.tables.geometry import Tile
from milpipe.kernels.tables.means import MeanTable, Weighted
from milpipe.learners.bag.kernel_svc import solve_for_bags
from milpipe.learners.classics.density.concepts import Concepts, ConceptSearch
from milpipe.learners.classics.kernel_machine import KernelMachine
from milpipe.learners.classics.staged import Fits, Labelled
from milpipe.learners.context import Context
from milpipe.memory import BLOCK_VALUES
from milpipe.parameters import auto_window
from milpipe.selection.split import Split
from milpipe.solvers.problem import support_of


class Agreement(NamedTuple):
    """The mean over pairs of instances of k(a, b) × the probability that their labels agree."""

    concepts: Concepts
    origin: np.ndarray | None

    def probabilities(self, bags: Bags) -> np.ndarray:
        """That each instance is positive: the mean over the optima, weighted by their densities."""
        return np.exp(-self.concepts.distances(bags)) @ softmax(-self.concepts.losses)

    def sides(self, bags: Bags) -> list[Weighted]:
        """The instances weighted as positives, and as negatives. The kernel is the sum of the two set kernels."""
        cloud = Cloud.with_duplicates(bags, self.origin)
        positive, sizes = self.probabilities(bags), bags.sizes[bags.owners]
        return [Weighted(cloud, positive / sizes), Weighted(cloud, np.maximum(1 - positive, 0) / sizes)]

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
class Marginalized(ConceptSearch, KernelMachine):
    """The marginalized kernel (Kwok and Cheung 2007) in an SVM: Σₐ Σ_b k(a, b) [π(a) π(b) + (1 − π(a)) (1 − π(b))].

    π(x) is the probability that x is positive, averaged over Diverse Density's optima on the training bags, each
    weighted by its density. The kernel is normalised in feature space. Parameters are those of `ConceptSearch` and
    `KernelMachine`.
    """

    max_steps: int = 10

    staged: ClassVar[tuple[str, ...]] = ("C", "gamma")

    def check_params(self) -> None:
        super().check_params()
        self.check_search()

    def search_space(self) -> dict[str, list[Any]]:
        return {"C": [1.0, 10.0, 100.0, 1000.0], "gamma": auto_window(range(-3, 3))}

    def fits(self, context: Context, split: Split, variants: list[Self]) -> Fits:
        geometry = context.geometry
        kernel = Agreement(self.concepts(Labelled.of(context, split.train, self.class_weight)), geometry.origin)
        used = np.union1d(split.train, split.test)
        bags, gammas = geometry.bags[used], sorted({float(variant.gamma) for variant in variants})
        fits = {}
        for gamma, table in zip(gammas, kernel.between(bags, bags, gammas), strict=True):
            gram, norms = np.eye(len(geometry.bags)), np.ones(len(geometry.bags))
            gram[np.ix_(used, used)], norms[used] = Tile.square(table, bags.sizes).cosines(), np.sqrt(table.diagonal())
            costs = sorted({float(variant.C) for variant in variants if variant.gamma == gamma})
            for cost, solution in zip(costs, solve_for_bags(self, context, gram, split.train, costs), strict=True):
                fits[gamma, cost] = (kernel, solution, norms), solution.fitted[split.test] + solution.bias
        return (fits[float(variant.gamma), float(variant.C)] for variant in variants)

    def model_of(self, learnt: Any, context: Context, train: np.ndarray) -> AgreementExpansion:
        kernel, solution, norms = learnt
        used = support_of(solution.coef)
        support, coef = context.geometry.bags[train[used]].copy(), solution.coef[used] / norms[train[used]]
        return AgreementExpansion(kernel, float(self.gamma), support, coef, solution.bias, solution.converged)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        fits_per_table = 24  # in the default search
        return (
            super().seconds_per_fit(sizes, n_features)
            + MeanTable().seconds(sizes, sizes, n_features, 6) / fits_per_table
        )

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return super().bytes_per_fit(sizes, n_features) + 8 * 4 * len(sizes) ** 2  # its kernel is in no table
