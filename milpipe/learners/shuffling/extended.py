"""A context with further training bags, made of its own instances. Any learner can train on one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from milpipe.kernels.tables.base import Layer, Table
from milpipe.kernels.tables.geometry import Geometry
from milpipe.kernels.tables.lasting import lasting
from milpipe.learners.base import Learner
from milpipe.learners.context import Context
from milpipe.learners.instance.base import InstanceSVM
from milpipe.learners.shuffling.draws import AddedBags
from milpipe.learners.shuffling.indexed_bags import IndexedBags
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split

Shortcut = Callable[[Layer], np.ndarray | None]
"""The added bags' rows of a layer, or None if they must be computed from their features.

The columns are the original instances, or else the original bags followed by the added ones.
"""


class DerivedGeometry(Geometry):
    """Shares the tables of `parent`, and the defaults that those were planned with."""

    parent: Geometry

    @cached_property
    def spread(self) -> float:
        return self.parent.spread

    @cached_property
    def origin(self) -> np.ndarray | None:
        return self.parent.origin

    def values(self, layer: Layer) -> np.ndarray:
        return self.parent.values(layer)

    def hold(self, table: Table, gammas: Sequence[float]) -> None:
        self.parent.hold(table, gammas)


class ExtendedGeometry(DerivedGeometry):
    """The parent's bags, followed by `added`. Only the added bags' part of a table is ever computed."""

    def __init__(self, parent: Geometry, added: AddedBags, shortcut: Shortcut | None) -> None:
        kept = lasting(parent)
        self.parent, self._originals = parent, kept.remembered("loaded bags", kept.bags.load)
        self.added = len(parent.bags) + np.arange(len(added.sizes))
        self._rows, self._shortcut = added.rows, shortcut
        self._latest: dict[Table, tuple[float, np.ndarray]] = {}
        rows = np.concatenate([np.arange(parent.bags.n_instances), added.rows])
        bags = IndexedBags(self._originals.instances, rows, np.concatenate([parent.bags.sizes, added.sizes]))
        super().__init__(bags, np.concatenate([parent.reference, self.added]))

    def values(self, layer: Layer) -> np.ndarray:
        if not len(self.added):
            return self.parent.values(layer)
        if layer.table not in self._latest or self._latest[layer.table][0] != layer.gamma:
            self._latest[layer.table] = layer.gamma, self._extended(layer)
        return self._latest[layer.table][1]

    def _extended(self, layer: Layer) -> np.ndarray:
        known = self.parent.values(layer)
        fresh = self._shortcut(layer) if self._shortcut else None
        fresh = self._computed(layer) if fresh is None else fresh
        n, width = known.shape
        values = np.empty((len(self.bags), self.bags.n_instances if layer.table.per_instance else len(self.bags)))
        values[:n, :width], values[n:, : fresh.shape[1]] = known, fresh
        if layer.table.per_instance:
            values[:, width:] = values[:, self._rows]
        else:
            values[:n, n:] = fresh[:, :n].T
        return values

    def _computed(self, layer: Layer) -> np.ndarray:
        added = self.bags[self.added]
        others = [self._originals] if layer.table.per_instance else [self._originals, added]
        return np.hstack([layer.table.between(added, other, self.origin, [layer.gamma])[0] for other in others])


def extended(context: Context, added: AddedBags, shortcut: Shortcut | None = None) -> Context:
    """The added bags come last, so that the others keep their positions. Each joins its first instance's group."""
    signs, weights = np.append(context.signs, added.signs), np.append(context.sample_weight, added.weights)
    groups = context.groups
    if groups is not None:
        groups = np.append(groups, groups[context.geometry.bags.owners[added.rows[added.offsets[:-1]]]])
    geometry = ExtendedGeometry(context.geometry, added, shortcut)
    return replace(context, geometry=geometry, signs=signs, sample_weight=weights, groups=groups)


def with_added(split: Split, first: int, added: AddedBags) -> Split:
    """The split that also trains on the added bags, which stand from position `first` on."""
    return Split(np.concatenate([split.train, first + np.arange(len(added.sizes))]), split.test)


def cross_validate_with(
    learner: Learner,
    context: Context,
    candidates: list[Candidate],
    splits: list[Split],
    additions: list[AddedBags],
    shortcut: Callable[[int, Layer], np.ndarray | None],
) -> Decisions:
    """`cross_validate`, with each split's own added bags. `shortcut` takes the number of the split first."""
    n = len(context.signs)
    if isinstance(learner, InstanceSVM):  # it has no tables, and its splits share one cache of kernel rows
        firsts = n + np.cumsum([0, *(len(added.sizes) for added in additions[:-1])])
        larger = list(map(with_added, splits, firsts, additions))
        together = extended(context, AddedBags.joined(additions))
        return learner.cross_validate(together, candidates, larger).at(np.arange(n))
    found = Decisions(np.zeros((len(candidates), n)), np.zeros((len(candidates), n), dtype=bool))
    for number, (split, added) in enumerate(zip(splits, additions, strict=True)):
        own = extended(context, added, partial(shortcut, number))
        decisions = learner.cross_validate(own, candidates, [with_added(split, n, added)])
        found.scores[:, split.test], found.predicted[:, split.test] = decisions.at(split.test)
    return found
