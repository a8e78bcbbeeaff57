"""A context with further training bags, made of its own instances. Any learner can train on one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.base import Learner
from milpipe.learners.context import Context
from milpipe.learners.instance.base import InstanceSVM
from milpipe.learners.instance.indexed_bags import IndexedBags
from milpipe.learners.shuffling.draws import AddedBags
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split

Shortcut = Callable[[Layer], np.ndarray | None]
"""The added bags' rows of a layer, or None if they must be computed from their features.

The columns are the original instances, or else the original bags followed by the added ones.
"""


def extended_geometry(parent: Geometry, added: AddedBags, shortcut: Shortcut | None) -> Geometry:
    """Return the parent's bags followed by `added`. Only the added bags' part of a table is ever computed."""
    originals = parent.loaded_bags()
    positions = len(originals) + np.arange(len(added.sizes))
    rows = np.concatenate([np.arange(originals.n_instances), added.rows])
    bags = IndexedBags(originals.instances, rows, np.concatenate([originals.sizes, added.sizes]))

    def computed_rows(layer: Layer) -> np.ndarray:
        new = bags[positions]
        others = [originals] if layer.table.per_instance else [originals, new]
        return np.hstack([layer.table.between(new, other, parent.origin, [layer.gamma])[0] for other in others])

    def extend(layer: Layer) -> np.ndarray:
        known = parent.values(layer)
        fresh = shortcut(layer) if shortcut else None
        fresh = computed_rows(layer) if fresh is None else fresh
        n, width = known.shape
        values = np.empty((len(bags), bags.n_instances if layer.table.per_instance else len(bags)))
        values[:n, :width], values[n:, : fresh.shape[1]] = known, fresh
        if layer.table.per_instance:
            values[:, width:] = values[:, added.rows]
        else:
            values[:n, n:] = fresh[:, :n].T
        return values

    def source(geometry: Geometry, layer: Layer) -> np.ndarray:
        if not len(positions):
            return parent.values(layer)
        return geometry.shared.get(layer, partial(extend, layer), kind=layer.table)

    return Geometry(bags, np.concatenate([parent.train, positions]), source, parent=parent)


def extended(context: Context, added: AddedBags, shortcut: Shortcut | None = None) -> Context:
    """Return the context with the added bags after the others. Each joins its first instance's group."""
    signs, weights = np.append(context.signs, added.signs), np.append(context.sample_weight, added.weights)
    groups = context.groups
    if groups is not None:
        groups = np.append(groups, groups[context.geometry.bags.owners[added.rows[added.offsets[:-1]]]])
    geometry = extended_geometry(context.geometry, added, shortcut)
    return replace(context, geometry=geometry, signs=signs, sample_weight=weights, groups=groups)


def with_added(split: Split, first: int, added: AddedBags) -> Split:
    """Return the split that also trains on the added bags, which stand from position `first` on."""
    return Split(np.concatenate([split.train, first + np.arange(len(added.sizes))]), split.test)


def cross_validate_with(
    learner: Learner,
    context: Context,
    candidates: list[Candidate],
    splits: list[Split],
    additions: list[AddedBags],
    shortcut: Callable[[int, Layer], np.ndarray | None],
) -> Decisions:
    """Cross-validate with each split's own added bags. `shortcut` takes the number of the split first."""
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
