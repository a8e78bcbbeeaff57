"""Carrying out a plan, and the model that results."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.kernels.compute.points import Points, bag_runs
from milpipe.kernels.feature_maps import FourierMap, NystroemMap
from milpipe.kernels.sliced import SlicedMap
from milpipe.learners.auto import plan as steps
from milpipe.learners.auto import sources
from milpipe.learners.auto.forest import fit_forest
from milpipe.learners.auto.plan import Plan, Step
from milpipe.learners.auto.scalings import Scaling, fit_scalings, spread_rows
from milpipe.learners.auto.sources import Blocks, Source
from milpipe.learners.auto.stacking import combine, stack
from milpipe.learners.auto.task import Task
from milpipe.learners.auto.views import Member, fit_kernel_member
from milpipe.learners.auto.witnesses import fit_witnesses
from milpipe.memory import BLOCK_VALUES

_SPARSE_ENTRIES = 64  # a guess at one sparse instance's
_LANDMARK_POOL = 4096
_FITTERS = {"trees": fit_forest, "witnesses": fit_witnesses}


@dataclass(frozen=True, eq=False)
class Panel:
    """The members that share one pass over the bags, with their weights, of shape (members, outputs)."""

    scaling: Scaling
    source: Source
    members: list[Member]
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Portfolio:
    """A weighted sum of members' predictions, each held between `bounds` and measured from `mean`; bags × outputs."""

    panels: list[Panel]
    mean: np.ndarray
    bounds: tuple[float, float]

    def predict(self, bags: Bags) -> np.ndarray:
        entries = np.max([_entries(panel.scaling, panel.source, bags) for panel in self.panels], axis=0)
        return np.concatenate([self._predict(batch) for batch in _batches(bags, entries)])

    def _predict(self, bags: Bags) -> np.ndarray:
        total = np.tile(self.mean, (len(bags), 1))
        for panel in self.panels:
            blocks = panel.source.describe(panel.scaling(bags))
            predictions = np.clip([member.predict(blocks) for member in panel.members], *self.bounds)
            total += combine(panel.weights, predictions - self.mean)
        return total


class Evidence(NamedTuple):
    """What a fit found: `members` is members × bags × outputs, out of fold, and `combined` is their weighted sum."""

    names: list[tuple[str, str]]
    members: np.ndarray
    weights: np.ndarray
    combined: np.ndarray


def fit_portfolio(
    plan: Plan, bags: Bags, sample: Points, task: Task, bounds: tuple[float, float]
) -> tuple[Portfolio, Evidence]:
    scalings = fit_scalings(sample, {step.scaling for step in plan.steps})
    fitted, left_out = [], []
    for step in plan.steps:
        source, blocks = _described(step, scalings[step.scaling], bags)
        members = [_FITTERS.get(view.kind, fit_kernel_member)(view, blocks, task) for view in step.views]
        fitted.append((scalings[step.scaling], source, [member for member, _ in members]))
        left_out += [np.clip(predictions, *bounds) for _, predictions in members]
    weights, combined = stack(np.array(left_out) - task.mean, task)

    panels, ends = [], np.cumsum([len(step.views) for step in plan.steps])
    for (scaling, source, tried), own in zip(fitted, np.split(weights, ends[:-1]), strict=True):
        if len(used := np.flatnonzero(own.any(axis=1))):
            panels.append(Panel(scaling, source, [tried[position] for position in used], own[used]))
    names = [(view.name, step.scaling) for step in plan.steps for view in step.views]
    return Portfolio(panels, task.mean, bounds), Evidence(names, np.array(left_out), weights, combined + task.mean)


def _described(step: Step, scaling: Scaling, bags: Bags) -> tuple[Source, Blocks]:
    if step.source == steps.PAIRS:
        return sources.Nearness.of(scaling(bags))
    if step.source == steps.TRANSPORT:
        transport = sources.Transport(scaling(bags))
        return transport, transport.describe(transport.bags)
    source = _streamed_source(step, scaling, bags)
    parts = [source.describe(scaling(batch)) for batch in _batches(bags, _entries(scaling, source, bags))]
    joins = {name: sparse.vstack if sparse.issparse(block) else np.vstack for name, block in parts[0].items()}
    return source, {name: join([part.pop(name) for part in parts]) for name, join in joins.items()}


def _streamed_source(step: Step, scaling: Scaling, bags: Bags) -> Source:
    if step.source == steps.STATISTICS:
        return sources.Statistics()
    if step.source == steps.SLICED:
        return sources.Slices(SlicedMap(step.width // steps.N_QUANTILES, steps.N_QUANTILES))
    is_landmarks = step.source == steps.LANDMARKS
    rows = scaling.of_rows(bags.read_at(spread_rows(bags.offsets, step.width if is_landmarks else _LANDMARK_POOL)))
    if is_landmarks:
        return sources.Landmarks(rows)
    kind = NystroemMap if step.source == steps.NYSTROEM else FourierMap
    return sources.MeanEmbedding(kind.drawn(Bags(rows, [0, rows.shape[0]]), np.arange(1), step.width, 0))


def _entries(scaling: Scaling, source: Source, bags: Bags) -> np.ndarray:
    stays_sparse = scaling.is_sparse and bags.is_sparse
    return source.entries(bags.sizes) + bags.sizes * (_SPARSE_ENTRIES if stays_sparse else bags.n_features)


def _batches(bags: Bags, entries: np.ndarray) -> Iterator[Bags]:
    return (bags[start:stop] for start, stop in bag_runs(offsets_from_sizes(entries), BLOCK_VALUES))
