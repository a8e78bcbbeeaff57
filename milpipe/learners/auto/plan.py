"""From a budget to the steps of a fit. Costs are estimated from the data's shape, never read off a clock."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milpipe.bags import HELD_VALUES
from milpipe.kernels.feature_maps import FourierMap, NystroemMap
from milpipe.kernels.sliced import SlicedMap
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD
from milpipe.kernels.tables.means import MeanTable
from milpipe.kernels.tables.transport import MAX_BAG_SIZE, TransportTable
from milpipe.learners.auto import forest, witnesses
from milpipe.learners.auto.ridge import PENALTIES
from milpipe.learners.auto.scalings import RANGE, RANK, RAW, ROOT, STANDARDISED
from milpipe.learners.auto.sources import GAMMAS, N_PROTOTYPES
from milpipe.learners.auto.task import N_FOLDS
from milpipe.learners.auto.views import View, support_size

STATISTICS, PAIRS, TRANSPORT, LANDMARKS = "pooled statistics", "instance distances", "EMD", "instance scores"
NYSTROEM, FOURIER, SLICED = APPROXIMATIONS = "NSK-Nystroem", "NSK-RFF", "Sliced-EMD"
STREAMED = (STATISTICS, *APPROXIMATIONS)

N_QUANTILES = 8
LARGEST_ARRAY = 40_000_000
"""The most numbers in one array of a step, which holds a few at a time. It decides the plan, and so the predictions."""

EXTRA_SHARE = 0.002
"""Of the budget: the most that a step may cost if it seldom changes the outcome."""

_LEAST_WIDTH = 64


class Step(NamedTuple):
    """One pass over the bags under one scaling, and the views that share it. `width` sizes an embedding."""

    source: str
    scaling: str
    views: tuple[View, ...]
    width: int = 0
    is_extra: bool = False

    @property
    def name(self) -> str:
        return f"{self.source} ({self.scaling})"


_EXTREMES = View("extremes, RBF", "extremes", "squared", 2)
_EXTREMES_L1 = View("extremes, Laplace", "extremes", "manhattan", 1)
_STATISTICS = View("extremes and means, Laplace", "statistics", "manhattan", 0.5)
_LINEAR = View("extremes and means, linear", "statistics", "linear")
_EXTENT = View("instance norms and bag size", "extent", "manhattan", 0.5)
_REACH = View("largest instance norm", "reach", "squared", 0.5)
_TREES = View("trees on pooled statistics", "all", "trees")
_SQUARED = View("squared mean-min kernel", "squared mean-min", "distance", 3)
_MEAN_MIN = View("mean-min kernel", "mean-min", "distance", 0.5)
_LEVEL_2 = View("level-2 kernel", "MMD", "distance", 1)
_SET = View("set kernel", "set kernel", "similarity")
_MATCH = View("best-match kernel", "match", "similarity")
_HAUSDORFF = View("Hausdorff kernel", "Hausdorff", "distance", 3)
_MILES = View("MILES", "MILES", "squared", 0.5)
_TO = View("mean-min to training bags", "mean-min to", "linear")
_FROM = View("mean-min from training bags", "mean-min from", "linear")
_EMD = View("EMD kernel", "EMD", "distance", 0.5)
_WITNESSES = View("witness instances", "instances", "witnesses")


def _embedded(name: str) -> tuple[View, ...]:
    return View(f"{name}, level-2", "wide", "squared", 1), View(name, "narrow", "linear")


_FIRST = Step(STATISTICS, STANDARDISED, (_EXTREMES_L1, _STATISTICS, _EXTREMES))
_EXACT = Step(PAIRS, RANGE, (_SQUARED, _LEVEL_2, _MILES, _MEAN_MIN, _MATCH, _FROM, _SET, _TO))
_APPROXIMATE = (
    Step(NYSTROEM, STANDARDISED, _embedded(NYSTROEM), 512),
    Step(SLICED, STANDARDISED, (View(SLICED, "quantiles", "euclidean", 1),), 1024),
    Step(FOURIER, RAW, _embedded(FOURIER), 1024),
)
_LATER = (
    Step(STATISTICS, RAW, (_EXTENT, _EXTREMES, _STATISTICS, _LINEAR, _REACH, _TREES)),
    Step(LANDMARKS, RANK, (_WITNESSES,), 256),
    Step(STATISTICS, RANK, (_EXTREMES, _STATISTICS, _LINEAR)),
    Step(STATISTICS, ROOT, (_EXTREMES_L1, _STATISTICS)),
    Step(PAIRS, ROOT, (_SQUARED, _LEVEL_2, _MILES, _FROM)),
    Step(PAIRS, RAW, (_SQUARED, _LEVEL_2, _MEAN_MIN, _HAUSDORFF)),
    Step(TRANSPORT, RANGE, (_EMD,), is_extra=True),
    Step(PAIRS, STANDARDISED, (_SQUARED, _MATCH, _LEVEL_2, _MILES), is_extra=True),
)


@dataclass(frozen=True, eq=False)
class Shape:
    """What costs depend on. `n_features` counts the values that an instance takes in memory, of its `n_columns`."""

    sizes: np.ndarray
    n_features: float
    n_outputs: int = 1
    group_sizes: np.ndarray | None = None
    n_columns: int = 0

    def fits_memory(self, step: Step) -> bool:
        n_bags, n_instances = len(self.sizes), int(self.sizes.sum())
        if step.source in STREAMED:
            n_directions = {FOURIER: step.width // 2, SLICED: step.width // N_QUANTILES}.get(step.source, 0)
            return max(n_bags * step.width, self.n_columns * n_directions) <= LARGEST_ARRAY
        largest = {PAIRS: n_bags * n_instances, LANDMARKS: n_instances * step.width, TRANSPORT: n_bags**2}[step.source]
        too_long = step.source == TRANSPORT and self.sizes.max() > MAX_BAG_SIZE
        return largest <= LARGEST_ARRAY and n_instances * self.n_features <= HELD_VALUES and not too_long

    def n_bytes(self, step: Step) -> float:
        """Return roughly the most memory that a step holds at once."""
        n_bags, n_instances = len(self.sizes), float(self.sizes.sum())
        support = max(support_size(view, n_bags) for view in step.views)
        fitting = 8 * n_bags * support  # a view's kernel, and the copies that ridge regression makes
        if step.source in STREAMED:
            blocks = 4 * n_bags * (step.width or 3 * self.n_features)
        else:
            own = {PAIRS: n_bags * (2 * n_instances + 10 * n_bags), LANDMARKS: 2 * n_instances * step.width}
            blocks = own.get(step.source, n_bags**2) + 2 * n_instances * self.n_features
        return 8 * (blocks + fitting)

    def seconds(self, step: Step) -> float:
        return self._source_seconds(step) + sum(self._view_seconds(step, view) for view in step.views)

    def _source_seconds(self, step: Step) -> float:
        sizes, n_features, n_instances = self.sizes, self.n_features, float(self.sizes.sum())
        if step.source == PAIRS:
            own = MeanTable().seconds(sizes, sizes, n_features, 2 * len(GAMMAS)) / 2 + len(sizes) * n_instances * 2e-8
        elif step.source == TRANSPORT:
            own = TransportTable().seconds(sizes, sizes, n_features, 1) / 2
        elif step.source == LANDMARKS:
            own = n_instances * step.width * (n_features * SECONDS_PER_MULTIPLY_ADD + 5e-9)
        elif step.source == SLICED:
            own = SlicedMap(step.width // N_QUANTILES, N_QUANTILES).seconds(sizes, n_features)
        elif step.source == STATISTICS:
            own = n_instances * (n_features * 8e-9 + 4e-7)
        else:
            own = (NystroemMap if step.source == NYSTROEM else FourierMap).seconds(
                sizes, n_features, len(GAMMAS), step.width
            )
        return 2e-3 + n_instances * n_features * (4e-8 if step.scaling == RANK else 5e-9) + own

    def _view_seconds(self, step: Step, view: View) -> float:
        n_bags, n_instances, n_outputs = len(self.sizes), float(self.sizes.sum()), self.n_outputs
        pooled = 3 * self.n_features * (1 if view.block in ("all", "statistics", "extremes") else 0) + 9
        if view.kind == "trees":
            tried = min(pooled, forest.MOST_COLUMNS) * forest.TRIED_SHARE * (3 + n_outputs)
            return forest.N_TREES * (6e-4 + n_bags * float(np.log2(n_bags)) * tried * 1e-9)
        if view.kind == "witnesses":
            solving = n_bags * step.width * min(n_bags, step.width) * SECONDS_PER_MULTIPLY_ADD
            rounds = (N_FOLDS + 1) * (len(witnesses.SHARPNESS) + 1) * n_outputs
            return rounds * (5e-4 + n_instances * step.width * 2e-9 + solving)
        size = support_size(view, n_bags)
        own_width = min(n_instances, N_PROTOTYPES) if view.block == "MILES" else n_bags
        width = {STATISTICS: pooled, PAIRS: own_width}.get(step.source, step.width) * view.has_vectors
        groups = np.zeros(1) if self.group_sizes is None else self.group_sizes[self.group_sizes > 1]
        leaving_out = len(PENALTIES) * (n_bags * n_outputs + float(groups @ np.minimum(groups, size)))
        products = size * (n_bags * width * (3 if view.kind == "manhattan" else 1) + leaving_out)
        factorising = 3.5 * size**3 if size == n_bags else 7 * size**3 + 3 * n_bags * size**2
        return 1e-3 + n_bags * size * 5e-8 + (products + factorising) * SECONDS_PER_MULTIPLY_ADD


class Omission(NamedTuple):
    """A step, or those of its views, that a plan leaves out. `seconds` is None if it would not fit in memory."""

    step: Step
    seconds: float | None


class Plan(NamedTuple):
    steps: tuple[Step, ...]
    omitted: tuple[Omission, ...]
    seconds: float
    budget: float

    @property
    def is_exact(self) -> bool:
        """Whether any table over all pairs of instances found room."""
        return any(step.source == PAIRS for step in self.steps)


def plan_for(shape: Shape, budget: float) -> Plan:
    """Go down the portfolio, and take of each step what the rest of the budget pays for. One view is always taken."""
    steps: list[Step] = []
    omitted: list[Omission] = []

    def consider(step: Step, share: float = 1.0) -> bool:
        left = share * (budget - sum(map(shape.seconds, steps)))
        allowed = min(left, EXTRA_SHARE * budget) if step.is_extra else left
        fitting = (less for less in _reductions(step) if shape.fits_memory(less) and shape.seconds(less) <= allowed)
        taken = next(fitting, None if steps else step._replace(views=step.views[:1]))
        steps.extend([taken] if taken else [])
        if rest := step.views[len(taken.views) if taken else 0 :]:
            cost = shape.seconds(step) - (shape.seconds(taken) if taken else 0.0)
            omitted.append(Omission(step._replace(views=rest), cost if taken or shape.fits_memory(step) else None))
        return taken is not None

    # No early step may leave nothing for the other kinds of view.
    consider(_FIRST, share=0.5)
    if not consider(_EXACT, share=0.7):
        for step in _APPROXIMATE:
            consider(step, share=0.7)
    for step in _LATER:
        if step.source != PAIRS or any(taken.source == PAIRS for taken in steps):
            consider(step)
    return Plan(tuple(steps), tuple(omitted), sum(map(shape.seconds, steps)), budget)


def _reductions(step: Step) -> list[Step]:
    """The step, and ever cheaper forms of it: a narrower embedding, or else fewer views."""
    if step.width:
        return [
            step._replace(width=step.width >> halved) for halved in range((step.width // _LEAST_WIDTH).bit_length())
        ]
    return [step._replace(views=step.views[:count]) for count in range(len(step.views), 0, -1)]
