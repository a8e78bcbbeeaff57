"""Box counting (Tao, Scott, Vinodchandran and Osugi 2004): the share of boxes that two bags have in common."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels.compute.points import as_dense
from milpipe.kernels.pooling import pooled
from milpipe.solvers.box_union import LARGEST_COORDINATE, log_box_count
from milpipe.threads import map_tiles

LEVELS = 1000
MAX_BAG_SIZE = 5_000  # A pair of such bags takes 400 MB.
MAX_BAGS = 5_000
MAX_VALUES = 500_000_000  # Instances × features, at two bytes each.


class GridBag(NamedTuple):
    """A bag on the grid: its distinct points in sorted order, their hash, and the log of the boxes that meet them."""

    points: np.ndarray
    key: int
    log_count: float


@dataclass(frozen=True, eq=False)
class BoxCounter:
    """Counts boxes on a grid where feature `features[j]` runs from `low[j]`, in `top[j]` steps of `step[j]`.

    Each estimate is seeded by the points of its two bags, so it does not depend on their order or their company.
    """

    features: np.ndarray
    low: np.ndarray
    step: np.ndarray
    top: np.ndarray
    epsilon: float
    delta: float
    seed: int

    @classmethod
    def spanning(
        cls, bags: Bags, step: float | None, epsilon: float, delta: float, seed: int, padding: float = 0
    ) -> "BoxCounter":
        """Return a counter on the ranges of the features that vary. Without a `step`, each has `LEVELS` steps.

        The grid extends beyond each range, on both sides, by the share `padding` of it.
        """
        whole = Bags(bags.instances, [0, bags.n_instances])
        low, high = as_dense(pooled(whole, ("min", "max"))).reshape(2, -1)
        features = np.flatnonzero(high > low)
        span = (high - low)[features]
        if len(bags) > MAX_BAGS or bags.n_instances * len(features) > MAX_VALUES:
            raise InputError(
                f"Box takes at most {MAX_BAGS:,} bags and {MAX_VALUES:,} instances × features, and there are "
                f"{len(bags):,} bags and {bags.n_instances:,} × {len(features):,}. Level-2 has no such limit."
            )
        steps = span / LEVELS if step is None else np.full(len(span), float(step))
        extra_steps = np.rint(padding * span / steps)
        top = np.rint(span / steps) + 2 * extra_steps
        if top.max(initial=0) > LARGEST_COORDINATE:
            raise InputError(
                f"Box takes at most {LARGEST_COORDINATE:,} steps per feature, and step={step:g} gives "
                f"{top.max():,.0f}. Use a larger step, or leave it out."
            )
        return cls(features, low[features] - extra_steps * steps, steps, top.astype(np.int16), epsilon, delta, seed)

    def place(self, bags: Bags) -> list[GridBag]:
        """Return the bags on the grid. A value beyond its range moves to the edge."""
        if bags.sizes.max() > MAX_BAG_SIZE:
            raise InputError(
                f"Box takes bags of at most {MAX_BAG_SIZE:,} instances, and bag '{bags.ids[bags.sizes.argmax()]}' has "
                f"{bags.sizes.max():,}. Level-2 has no such limit."
            )
        placed = []
        for bag in bags:
            cells = np.rint((as_dense(bag[:, self.features]) - self.low) / self.step).clip(0, self.top).astype("<i2")
            rows = sorted({row.tobytes() for row in cells})
            points = np.frombuffer(bytearray().join(rows), "<i2").reshape(len(rows), len(self.top))
            key = int.from_bytes(hashlib.sha256(b"%d " % self.seed + points.tobytes()).digest()[:8]) >> 2
            # One count serves all of the bag's pairs, so it is worth making it the smaller error.
            count = log_box_count(points, points[:0], self.top, self.epsilon / 4, self.delta, key)
            placed.append(GridBag(points, key, count))
        return placed

    def log_shared(self, one: GridBag, other: GridBag) -> float:
        """Return the log of the number of boxes that meet both bags."""
        if one.key == other.key:
            return one.log_count
        one, other = (one, other) if one.key < other.key else (other, one)
        count = log_box_count(one.points, other.points, self.top, self.epsilon, self.delta, one.key + other.key)
        return min(count, one.log_count, other.log_count)

    def log_ratios(self, rows: Sequence[GridBag], columns: Sequence[GridBag]) -> np.ndarray:
        """Return the log of (the boxes that meet both bags / those that meet either), for each row and column."""
        symmetric = columns is rows
        shared = np.empty((len(rows), len(columns)))

        def fill(i: int) -> None:
            first = i if symmetric else 0
            shared[i, first:] = [self.log_shared(rows[i], column) for column in columns[first:]]
            if symmetric:
                shared[first:, i] = shared[i, first:]

        list(map_tiles(fill, range(len(rows))))
        shared -= np.logaddexp.outer(*([bag.log_count for bag in side] for side in (rows, columns)))
        return np.minimum(shared - np.log1p(-np.exp(shared)), 0.0)
