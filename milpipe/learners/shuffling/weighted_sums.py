"""Σᵢ Σⱼ uᵢ vⱼ exp(−γ‖xᵢ − xⱼ‖²) for bags that are sparse rows of weights over shared points.

One pass serves all bandwidths and any number of bags, and meets each pair of points once. Pairs of points that are
both in no drawn bag are left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from milpipe.bags import offsets_from_sizes
from milpipe.compiled import WIDTH, compiled, load, splat, store
from milpipe.kernels.gaussian import CHAIN, NEGLIGIBLE, Ladder, exponentials, ladder_for
from milpipe.kernels.pairwise import Pairwise
from milpipe.kernels.points import Points

_PANEL = 4 * WIDTH  # points whose values against all drawn points stay in the L2 cache
_STRIP = 8 * _PANEL
_FLOOR = 1e-150  # keeps squares from turning subnormal


class _Entries(NamedTuple):
    """A compressed sparse matrix, with indices that numba need not check for a sign."""

    weights: np.ndarray
    places: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.sparray) -> "_Entries":
        return cls(matrix.data, matrix.indices.astype(np.uintp), matrix.indptr.astype(np.uintp))


def weighted_sums(
    points: Points, plain: sparse.csr_array | None, draws: list[sparse.csr_array], gammas: Sequence[float]
) -> list[np.ndarray]:
    """For each draw, its bags against the `plain` ones and then against its own: (gammas, bags, plain + bags)."""
    counts = np.array([draw.shape[0] for draw in draws])
    offsets, n_plain = offsets_from_sizes(counts), 0 if plain is None else plain.shape[0]
    is_drawn = np.zeros(len(points), dtype=bool)
    for draw in draws:
        is_drawn[draw.indices] = True
    order, n_drawn = np.argsort(~is_drawn, kind="stable"), int(is_drawn.sum())
    if plain is None:
        order = order[:n_drawn]
    n_drawn = min(len(order), -(-n_drawn // _PANEL) * _PANEL)  # so that no panel lies partly among them

    place = np.zeros(len(points), np.int64)
    place[order] = np.arange(len(order))
    parts = draws if plain is None else [plain, *draws]
    starts = offsets_from_sizes(np.concatenate([np.diff(part.indptr) for part in parts]))
    entries = np.concatenate([part.data for part in parts]), place[np.concatenate([part.indices for part in parts])]
    weights = sparse.csr_array((*entries, starts), shape=(len(starts) - 1, len(order)))
    weights.sort_indices()
    members, holders = _Entries.of(weights), _Entries.of(weights.tocsc())

    drawn = Points(points.matrix[order[:n_drawn]])
    pairs, rows = (Pairwise(drawn, drawn), np.arange(n_drawn)) if plain is None else (Pairwise(points, drawn), order)
    fellows = n_plain + np.stack([np.repeat(offsets[:-1], counts), np.repeat(offsets[1:], counts)])
    sums, ladder = np.zeros((len(gammas), offsets[-1], n_plain + counts.max())), ladder_for(gammas)
    for left in range(0, len(order), _STRIP):
        squared = pairs.squared_distances(rows[left : left + _STRIP], slice(0, min(n_drawn, left + _STRIP)))
        _add_strip(squared, left, members, holders, fellows, ladder, sums)

    blocks = [sums[:, start : start + count, : n_plain + count] for start, count in zip(offsets, counts, strict=False)]
    for block in blocks:
        for layer in block:
            layer[:, n_plain:] += layer[:, n_plain:].T.copy()
            layer[layer < NEGLIGIBLE] = 0.0
    return blocks


@compiled(fastmath={"contract"})
def _add_strip(
    squared: np.ndarray,
    left: int,
    members: _Entries,
    holders: _Entries,
    fellows: np.ndarray,
    ladder: Ladder,
    out: np.ndarray,
) -> None:
    """Add the pairs of a point from `left` on and a drawn point that is no later. `squared` has a row for the first."""
    n_points, n_drawn = squared.shape
    distances, values = np.zeros(n_drawn * _PANEL), np.empty(n_drawn * _PANEL)
    by_bag = np.empty((_PANEL, len(members.starts) - 1))
    for first in range(0, n_points, _PANEL):
        width, corner = min(_PANEL, n_points - first), left + first
        height = min(n_drawn, corner + _PANEL)
        for i in range(np.uintp(height)):
            for j in range(np.uintp(width)):
                distances[i * np.uintp(_PANEL) + j] = squared[np.uintp(first) + j, i]
        for chain in range(len(ladder.seeds)):
            exponentials(distances[: height * _PANEL], ladder.seeds[chain], 0.0, values)
            reached = 0
            for rung in range(CHAIN):
                layer = ladder.layer_of[chain, rung]
                if layer >= 0:
                    for _ in range(reached, rung):
                        for at in range(0, height * _PANEL, WIDTH):
                            store(values, at, load(values, at) * load(values, at) + splat(_FLOOR))
                    reached = rung
                    _sum_down(values, corner, height, members, by_bag)
                    _sum_across(by_bag, corner, width, holders, fellows, out[layer])


@compiled(fastmath={"contract"})
def _sum_down(values: np.ndarray, corner: int, height: int, members: _Entries, by_bag: np.ndarray) -> None:
    """Each bag against each point of a panel. Pairs within the panel come up in both orders, so they count half."""
    totals = np.empty(_PANEL)
    for bag in range(by_bag.shape[1]):
        a = b = c = d = splat(0.0)
        for entry in range(members.starts[bag], members.starts[bag + 1]):
            point = np.intp(members.places[entry])
            if point >= height:
                break
            weight, at = splat(members.weights[entry] * (0.5 if point >= corner else 1.0)), point * _PANEL
            a, b = a + weight * load(values, at), b + weight * load(values, at + WIDTH)
            c, d = c + weight * load(values, at + 2 * WIDTH), d + weight * load(values, at + 3 * WIDTH)
        store(totals, 0, a)
        store(totals, WIDTH, b)
        store(totals, 2 * WIDTH, c)
        store(totals, 3 * WIDTH, d)
        for j in range(_PANEL):
            by_bag[j, bag] = totals[j]


@compiled(fastmath={"contract"})
def _sum_across(
    by_bag: np.ndarray, corner: int, width: int, holders: _Entries, fellows: np.ndarray, out: np.ndarray
) -> None:
    """Pass each point's sums on to the bags that hold it. `fellows` bounds the bags of each drawn bag's own draw."""
    n_plain = by_bag.shape[1] - len(out)
    for j in range(width):
        sums = by_bag[j]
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
                row, own = row[n_plain:], sums[fellows[0, bag - n_plain] : fellows[1, bag - n_plain]]
                for other in range(len(own)):
                    row[other] += weight * own[other]
