"""Σᵢ Σⱼ uᵢ vⱼ exp(−γ‖xᵢ − xⱼ‖²) for bags that are sparse rows of weights over shared points.

One pass serves all bandwidths and any number of bags, and meets each pair of points once, as an earlier and a later
point. The later points are taken 16 at a time, a *panel*. First each bag's earlier points are summed against the panel,
with the 16 sums in registers. Then those sums go to the bags that hold the panel's points.

The reducers of `kernels.compute.tiles` need each bag's points to be adjacent, which they are not here. Multiplying each
tile with the sparse weights instead took 10 times as long, for 12 bandwidths and 300 drawn bags.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from milpipe.bags import offsets_from_sizes
from milpipe.compiled import WIDE_VECTOR_SIZE, aligned_zeros, compiled, load_wide, store
from milpipe.kernels.compute.gaussian import NEGLIGIBLE, Ladder, ladder_for, take_step
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import Points

_PANEL = WIDE_VECTOR_SIZE
_BLOCK = 256  # So many earlier points' values against a panel fit the L1 cache.
_STRIP = 8 * _PANEL  # So many later points' distances come from one matrix product.


class Distances(NamedTuple):
    """Squared distances from each of the points `order` to those before it, as strips of panels.

    `strips` may leave out the pairs of two points that are in no drawn bag.
    """

    order: np.ndarray
    strips: Iterable[np.ndarray]

    @classmethod
    def among_all(cls, points: Points) -> "Distances":
        """Return distances that are held in memory, and serve any draws."""
        order = np.arange(len(points))
        return cls(order, list(_strips(Pairwise(points, points), order, len(order))))

    @classmethod
    def for_draws(cls, points: Points, draws: list[sparse.csr_array], to_all: bool) -> "Distances":
        """Return distances that are computed as they are used: from the drawn points to all, or only to each other."""
        is_drawn = np.zeros(len(points), dtype=bool)
        for draw in draws:
            is_drawn[draw.indices] = True
        order = np.argsort(~is_drawn, kind="stable")[: None if to_all else is_drawn.sum()]
        n_drawn = min(len(order), -(-int(is_drawn.sum()) // _PANEL) * _PANEL)  # Rounded up to whole panels.
        drawn = Points(points.matrix[order[:n_drawn]])
        pairs, rows = (Pairwise(points, drawn), order) if to_all else (Pairwise(drawn, drawn), np.arange(n_drawn))
        return cls(order, _strips(pairs, rows, n_drawn))


def _strips(pairs: Pairwise, rows: np.ndarray, n_earlier: int) -> Iterator[np.ndarray]:
    for left in range(0, len(rows), _STRIP):
        yield _as_panels(pairs.squared_distances(rows[left : left + _STRIP], slice(0, min(n_earlier, left + _STRIP))))


class _Entries(NamedTuple):
    """A compressed sparse matrix, with indices that numba need not check for a sign."""

    weights: np.ndarray
    places: np.ndarray
    starts: np.ndarray


def weighted_sums(
    distances: Distances, plain: sparse.csr_array | None, draws: list[sparse.csr_array], gammas: Sequence[float]
) -> list[np.ndarray]:
    """Return, for each draw, its bags against the original bags `plain` and then against its own bags.

    Each array has the shape (gammas, bags of the draw, original bags + bags of the draw).
    """
    counts, n_points = np.array([draw.shape[0] for draw in draws]), len(distances.order)
    offsets, n_plain = offsets_from_sizes(counts), 0 if plain is None else plain.shape[0]
    parts, n_bags = draws if plain is None else [plain, *draws], n_plain + offsets[-1]
    place = np.zeros(draws[0].shape[1], np.int64)
    place[distances.order] = np.arange(n_points)
    bags = np.repeat(np.arange(n_bags), np.concatenate([np.diff(part.indptr) for part in parts]))
    points = place[np.concatenate([part.indices for part in parts])]
    weights = np.concatenate([part.data for part in parts])
    # `holders` lists the bags of each point, and `members` the points of each bag within each block.
    holders = _Entries(*_grouped(points, bags, weights, n_points))
    points, bags = np.sort(points), holders.places.astype(np.int64)  # Each bag's members then come in order.
    n_runs = -(-n_points // _BLOCK) * n_bags
    members = _Entries(*_grouped(points // _BLOCK * n_bags + bags, points % _BLOCK, holders.weights, n_runs))

    draw_bounds = n_plain + np.stack([np.repeat(offsets[:-1], counts), np.repeat(offsets[1:], counts)])
    sums, ladder = np.zeros((len(gammas), offsets[-1], n_plain + counts.max())), ladder_for(gammas)
    values, by_bag = (
        aligned_zeros(_BLOCK * _PANEL),
        aligned_zeros(len(gammas) * n_bags * _PANEL).reshape(len(gammas), -1),
    )
    for number, panels in enumerate(distances.strips):
        _add_strip(panels, number * _STRIP, members, holders, draw_bounds, ladder, values, by_bag, sums)

    blocks = [sums[:, start : start + count, : n_plain + count] for start, count in zip(offsets, counts, strict=False)]
    for block in blocks:
        for layer in block:
            layer[:, n_plain:] += layer[:, n_plain:].T.copy()
            layer[layer < NEGLIGIBLE] = 0.0
    return blocks


@compiled
def _grouped(groups: np.ndarray, places: np.ndarray, weights: np.ndarray, n_groups: int) -> tuple:
    """Return the fields of `_Entries`, by a stable counting sort. SciPy takes longer than a small draw's whole pass."""
    ends = np.zeros(n_groups + 2, np.int64)
    for group in groups:
        ends[group + 2] += 1
    for group in range(n_groups):
        ends[group + 2] += ends[group + 1]
    new_weights, new_places = np.empty(len(groups)), np.empty(len(groups), np.uint32)
    for entry in range(len(groups)):
        at = ends[groups[entry] + 1]
        new_weights[at], new_places[at], ends[groups[entry] + 1] = weights[entry], places[entry], at + 1
    return new_weights, new_places, ends[:-1].view(np.uintp)


@compiled
def _as_panels(squared: np.ndarray) -> np.ndarray:
    """Rearrange a strip so that `panels[k, i * _PANEL + j]` is `squared[k * _PANEL + j, i]`."""
    n_later, n_earlier = squared.shape
    panels = np.zeros(((n_later + _PANEL - 1) // _PANEL, n_earlier * _PANEL))
    for k in range(len(panels)):
        panel, rows = panels[k], squared[k * _PANEL : (k + 1) * _PANEL]
        for i in range(np.uintp(n_earlier)):
            for j in range(np.uintp(len(rows))):
                panel[i * np.uintp(_PANEL) + j] = rows[j, i]
    return panels


@compiled(fastmath={"contract"})
def _add_strip(
    panels: np.ndarray,
    left: int,
    members: _Entries,
    holders: _Entries,
    draw_bounds: np.ndarray,
    ladder: Ladder,
    values: np.ndarray,
    by_bag: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the pairs whose later point is in the strip that starts at point `left`. `by_bag` is left at zero."""
    n_bags = by_bag.shape[1] // _PANEL
    by_point = np.empty((_PANEL, n_bags))
    for k in range(len(panels)):
        corner = left + k * _PANEL
        n_earlier = min(panels.shape[1] // _PANEL, corner + _PANEL)
        for top in range(0, n_earlier, _BLOCK):
            height, starts = min(_BLOCK, n_earlier - top), members.starts[top // _BLOCK * n_bags :]
            distances = panels[k, top * _PANEL : (top + height) * _PANEL]
            for step, layer in enumerate(ladder.layers):
                take_step(ladder, step, distances, values, is_squared=False)
                _sum_down(values, corner - top, height, members, starts, by_bag[layer])
        for layer in range(len(out)):
            sums = by_bag[layer]
            for bag in range(np.uintp(n_bags)):
                for j in range(np.uintp(_PANEL)):
                    by_point[j, bag], sums[bag * np.uintp(_PANEL) + j] = sums[bag * np.uintp(_PANEL) + j], 0.0
            _sum_across(by_point, corner, holders, draw_bounds, out[layer])


@compiled(fastmath={"contract"})
def _sum_down(
    values: np.ndarray, corner: int, height: int, members: _Entries, starts: np.ndarray, by_bag: np.ndarray
) -> None:
    """Sum each bag's points in a block against a panel. Pairs within the panel occur twice, so they count half."""
    whole = min(corner, height)
    for bag in range(len(by_bag) // _PANEL):
        if starts[bag] == starts[bag + 1]:
            continue
        total = load_wide(by_bag, bag * _PANEL)
        for entry in range(starts[bag], starts[bag + 1]):
            point, weight = np.intp(members.places[entry]), members.weights[entry]
            if point >= whole:
                if point >= height:
                    break
                weight /= 2
            total += weight * load_wide(values, point * _PANEL)
        store(by_bag, bag * _PANEL, total)


@compiled(fastmath={"contract"})
def _sum_across(by_point: np.ndarray, corner: int, holders: _Entries, draw_bounds: np.ndarray, out: np.ndarray) -> None:
    """Pass each point's sums on to the bags that hold it. `draw_bounds` gives each drawn bag's own draw."""
    n_plain = by_point.shape[1] - len(out)
    for j in range(min(_PANEL, len(holders.starts) - 1 - corner)):
        sums = by_point[j]
        for entry in range(holders.starts[corner + j], holders.starts[corner + j + 1]):
            bag, weight = np.intp(holders.places[entry]), holders.weights[entry]
            if bag < n_plain:
                drawn = sums[n_plain:]
                for other in range(len(drawn)):
                    out[other, np.uintp(bag)] += weight * drawn[other]
            else:
                row = out[bag - n_plain]
                for other in range(n_plain):
                    row[other] += weight * sums[other]
                row, own = row[n_plain:], sums[draw_bounds[0, bag - n_plain] : draw_bounds[1, bag - n_plain]]
                for other in range(len(own)):
                    row[other] += weight * own[other]
