"""The RBF set kernel over the edges of two graphs, without visiting each pair of edges.

An edge has a whole degree and a share in [0, 1] at each end, and the kernel is a product over these four. Edges with
equal degrees form a *cell*. With shares measured from ½, exp(−γ(x − x′)²) = exp(−γx²) exp(−γx′²) Σ (2γxx′)ᵏ / k!, so
all of one bag's edges add up to a single polynomial in the two shares of a cell's edges. Where γ is too large for a
short series, few cells are within reach of each other, and their edges are compared directly.
"""

import math
from typing import NamedTuple

import numpy as np

from milpipe.compiled import WIDE_VECTOR_SIZE, compiled, load_wide, store
from milpipe.kernels.compute.gaussian import exponentials
from milpipe.kernels.compute.graph_edges import Edges
from milpipe.threads import map_tiles

_LAST_EXPONENT = 30.0  # Terms below exp(−30) ≈ 1e-13 are dropped. A bag's sum with itself is at least its edges.
_LAST_TERM = 1e-12  # The series ends before a term this small.
_MOST_TERMS = 20
_BAGS_PER_CALL = 16


class Cells(NamedTuple):
    """Edges sorted into cells, which ascend by their first degree.

    Cell c has the two `degrees[c]` and the edges `starts[c]:starts[c + 1]`. For each edge, `x` and `y` are its two
    shares less ½, padded to whole vectors, and `owners` is its bag.
    """

    degrees: np.ndarray
    starts: np.ndarray
    x: np.ndarray
    y: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, degrees: np.ndarray, shares: np.ndarray, owners: np.ndarray, by_bag: bool) -> "Cells":
        """Sort edges into cells: separately for each bag if `by_bag`, and otherwise by bag within each cell."""
        base = int(degrees.max()) + 1
        keys = (owners * by_bag * base + degrees[0]) * base + degrees[1]
        order = np.lexsort((owners, keys))
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
        x, y = np.concatenate([shares[:, order] - 0.5, np.zeros((2, WIDE_VECTOR_SIZE))], axis=1).copy()
        return cls(degrees[:, order[starts[:-1]]].T.copy(), starts, x, y, owners[order])


def edge_sums(rows: Edges, columns: Edges, gamma: float) -> np.ndarray:
    """Return Σ exp(−γ‖e − f‖²) over the edges of each pair of bags, averaged over the edges' directions."""
    symmetric, sums = columns is rows, np.zeros((rows.n_bags, columns.n_bags))
    if not (len(rows.owners) and len(columns.owners)):
        return sums
    if rows.n_bags > columns.n_bags:  # The rows become polynomials, which cost more to make than to evaluate.
        return edge_sums(columns, rows, gamma).T
    both_ways = (np.concatenate([ends, ends[::-1]], axis=1) for ends in (rows.degrees, rows.shares))
    degrees, shares = both_ways
    sources = Cells.of(degrees, shares, np.tile(rows.owners, 2), by_bag=True)
    # The sources have each edge in both directions, so the targets can all point from the lower degree to the higher.
    swapped = columns.degrees[0] > columns.degrees[1]
    degrees, shares = (np.where(swapped, ends[::-1], ends) for ends in (columns.degrees, columns.shares))
    targets = Cells.of(degrees, shares, columns.owners, by_bag=False)
    first_cells = np.searchsorted(sources.owners[sources.starts[:-1]], np.arange(rows.n_bags + 1))
    n_terms = _series_length(gamma)
    scales = np.exp(-gamma * (targets.x**2 + targets.y**2)) if n_terms else np.ones(len(targets.x))
    reach = min(int(math.sqrt(_LAST_EXPONENT / gamma)), int(max(rows.degrees.max(), columns.degrees.max())))
    by_gap = np.exp(-gamma * np.arange(reach + 1) ** 2)

    def fill(top: int) -> None:
        for bag in range(top, min(top + _BAGS_PER_CALL, rows.n_bags)):
            own = first_cells[bag], first_cells[bag + 1]
            _add_bag(sources, *own, targets, scales, bag if symmetric else 0, gamma, by_gap, n_terms, sums[bag])

    list(map_tiles(fill, range(0, rows.n_bags, _BAGS_PER_CALL)))
    return (sums + np.triu(sums, 1).T if symmetric else sums) / 2


def _series_length(gamma: float) -> int:
    """Return how many terms the series needs, or zero if that is too many."""
    term = 1.0
    for length in range(1, _MOST_TERMS + 1):
        term *= gamma / 2 / length
        if term < _LAST_TERM:
            return length
    return 0


@compiled(fastmath={"contract"})
def _add_bag(
    sources: Cells,
    first: int,
    end: int,
    targets: Cells,
    scales: np.ndarray,
    from_bag: int,
    gamma: float,
    by_gap: np.ndarray,
    n_terms: int,
    sums: np.ndarray,
) -> None:
    """Add the kernel between the source cells `first:end` and each target edge to that edge's bag, from `from_bag`."""
    moments, reach, faintest = _moments(sources, first, end, gamma, n_terms), len(by_gap) - 1, math.exp(-_LAST_EXPONENT)
    longest = 0
    for cell in range(len(targets.degrees)):
        longest = max(longest, targets.starts[cell + 1] - targets.starts[cell])
    polynomial, totals = np.empty(n_terms**2), np.empty(longest + WIDE_VECTOR_SIZE)
    squared, values = np.empty(longest), np.empty(longest)
    low = first
    for cell in range(len(targets.degrees)):
        d_u, d_v = targets.degrees[cell, 0], targets.degrees[cell, 1]
        start, stop = targets.starts[cell], targets.starts[cell + 1]
        while start < stop and targets.owners[start] < from_bag:
            start += 1
        while low < end and sources.degrees[low, 0] < d_u - reach:
            low += 1
        n, is_reached, x, y = stop - start, False, targets.x[start:], targets.y[start:]
        for source in range(low, end if n else low):
            if sources.degrees[source, 0] > d_u + reach:
                break
            gap = abs(sources.degrees[source, 1] - d_v)
            weight = by_gap[abs(sources.degrees[source, 0] - d_u)] * by_gap[gap] if gap <= reach else 0.0
            if weight < faintest:
                continue
            if not is_reached:
                polynomial[:], totals[:n], is_reached = 0.0, 0.0, True
            for k in range(len(polynomial)):
                polynomial[k] += weight * moments[np.uintp(source - first), k]
            for edge in range(sources.starts[source], 0 if n_terms else sources.starts[source + 1]):
                own_x, own_y = sources.x[edge], sources.y[edge]
                for k in range(n):
                    squared[k] = (x[k] - own_x) ** 2 + (y[k] - own_y) ** 2
                exponentials(squared[:n], gamma, 0.0, values)
                for k in range(n):
                    totals[k] += weight * values[k]
        if is_reached:
            if n_terms:
                _evaluate(polynomial, n_terms, x, y, n, totals)
            for k in range(n):
                sums[np.uintp(targets.owners[np.uintp(start + k)])] += scales[np.uintp(start + k)] * totals[k]


@compiled(fastmath={"contract"})
def _moments(cells: Cells, first: int, end: int, gamma: float, n_terms: int) -> np.ndarray:
    """Return the polynomial of each cell, with the coefficient of xᵃyᵇ at a × n_terms + b."""
    moments, of_x, of_y = np.zeros((end - first, n_terms**2)), np.empty(n_terms), np.empty(n_terms)
    for cell in range(first, end if n_terms else first):
        for edge in range(cells.starts[cell], cells.starts[cell + 1]):
            x, y = cells.x[edge], cells.y[edge]
            of_x[0], of_y[0] = math.exp(-gamma * (x * x + y * y)), 1.0
            for k in range(1, n_terms):
                of_x[k], of_y[k] = of_x[k - 1] * (2 * gamma / k * x), of_y[k - 1] * (2 * gamma / k * y)
            for a in range(n_terms):
                for b in range(n_terms):
                    moments[np.uintp(cell - first), np.uintp(a * n_terms + b)] += of_x[a] * of_y[b]
    return moments


@compiled
def _evaluate(polynomial: np.ndarray, n_terms: int, x: np.ndarray, y: np.ndarray, n: int, out: np.ndarray) -> None:
    """Evaluate the polynomial by Horner's rule in both variables, at `n` points and the padding after them."""
    for at in range(0, n, WIDE_VECTOR_SIZE):
        xs, ys = load_wide(x, at), load_wide(y, at)
        total = zero = 0.0 * xs
        for a in range(n_terms - 1, -1, -1):
            in_y = zero
            for b in range(n_terms - 1, -1, -1):
                in_y = in_y * ys + polynomial[np.uintp(a * n_terms + b)]
            total = total * xs + in_y
        store(out, at, total)
