"""Weighted sums of exp(−γ·d) over the bags of a tile, for a whole ladder of bandwidths in one pass."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64

from milpipe.compiled import WIDTH, Lanes, compiled, intrinsic, load, splat, store
from milpipe.kernels.compute.gaussian import CHAIN, Ladder, exponentials

_FLOOR = 1e-150  # squares stop falling here, and so never turn subnormal
_STEP = 4 * WIDTH


@compiled
def run_ends(bags: np.ndarray) -> np.ndarray:
    """Where each run of equal numbers ends."""
    ends, n_runs = np.empty(len(bags), np.int64), 0
    for j in range(len(bags)):
        ends[n_runs] = j + 1
        n_runs += j + 1 == len(bags) or bags[j + 1] != bags[j]
    return ends[:n_runs]


@compiled(fastmath={"contract"})
def add_bag_sums(
    squared: np.ndarray,
    row_weights: np.ndarray,
    row_bags: np.ndarray,
    column_weights: np.ndarray,
    column_bags: np.ndarray,
    ladder: Ladder,
    out: np.ndarray,
) -> None:
    """Add wᵢ wⱼ exp(−γ squared[i, j]) to `out[layer, row_bags[i], column_bags[j]]`, for every layer's γ.

    Each side's bag numbers rise in steps of 0 or 1.
    """
    height, width = squared.shape
    covered = (width + _STEP - 1) // _STEP * _STEP
    stride = covered + 2 * WIDTH  # rows a power of two apart would contend for the same places in the cache
    values, sums = np.zeros(covered), np.zeros((CHAIN, stride))
    ends, layers = run_ends(column_bags), np.empty(CHAIN, np.int64)
    for chain in range(len(ladder.seeds)):
        layer_of, depth, n_layers = ladder.layer_of[chain], 0, 0
        for rung in range(CHAIN):
            if layer_of[rung] >= 0:
                layers[n_layers], depth, n_layers = layer_of[rung], rung + 1, n_layers + 1
        for i in range(height):
            # Sum down the rows of one bag first: that vectorises whatever the sizes of the column bags.
            exponentials(squared[i], ladder.seeds[chain], 0.0, values)
            weight, floor = splat(row_weights[i]), splat(_FLOOR)
            for j in range(0, covered, _STEP):
                a, b = load(values, j), load(values, j + WIDTH)
                c, d = load(values, j + 2 * WIDTH), load(values, j + 3 * WIDTH)
                at = j
                for rung in range(depth):
                    if layer_of[rung] >= 0:
                        store(sums, at, load(sums, at) + weight * a)
                        store(sums, at + WIDTH, load(sums, at + WIDTH) + weight * b)
                        store(sums, at + 2 * WIDTH, load(sums, at + 2 * WIDTH) + weight * c)
                        store(sums, at + 3 * WIDTH, load(sums, at + 3 * WIDTH) + weight * d)
                        at += stride
                    a, b, c, d = a * a + floor, b * b + floor, c * c + floor, d * d + floor
            if i + 1 == height or row_bags[i + 1] != row_bags[i]:
                for k in range(n_layers):
                    _add_runs(sums[k], column_weights, ends, out[layers[k], row_bags[i], column_bags[0] :])
                for at in range(0, n_layers * stride, WIDTH):
                    store(sums, at, splat(0.0))


@compiled(fastmath={"contract"})
def add_similarities(
    squared: np.ndarray,
    row_weights: np.ndarray,
    row_bags: np.ndarray,
    column_weights: np.ndarray,
    column_bags: np.ndarray,
    left: int,
    ladder: Ladder,
    down: np.ndarray,
    across: np.ndarray,
) -> None:
    """Both sides' bags against the other side's points, from one exponential k of each entry.

    Adds wᵢ k to `down[layer, row_bags[i], left + j]`, and wⱼ k to `across[layer, i, column_bags[j]]`.
    """
    values, ends = np.empty(squared.shape[1]), run_ends(column_bags)
    for chain in range(len(ladder.seeds)):
        for i in range(len(squared)):
            exponentials(squared[i], ladder.seeds[chain], 0.0, values)
            reached, weight = 0, row_weights[i]
            for rung in range(CHAIN):
                layer = ladder.layer_of[chain, rung]
                if layer < 0:
                    continue
                for _ in range(rung - reached):
                    for j in range(len(values)):
                        values[j] = values[j] * values[j] + _FLOOR
                reached, sums = rung, down[layer, row_bags[i], left:]
                for j in range(len(values)):
                    sums[j] += weight * values[j]
                _add_runs(values, column_weights, ends, across[layer, i, column_bags[0] :])


@compiled(fastmath={"contract"})
def _add_runs(values: np.ndarray, weights: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    """Add the weighted sum of each run of values to its place in `out`."""
    if len(ends) == len(weights):
        for j in range(len(weights)):
            out[j] += weights[j] * values[j]
        return
    at = 0
    for run in range(len(ends)):
        end, lanes, total = ends[run], splat(0.0), 0.0
        while at + WIDTH <= end:
            lanes = lanes + load(weights, at) * load(values, at)
            at += WIDTH
        while at < end:
            total += weights[np.uintp(at)] * values[np.uintp(at)]
            at += 1
        out[run] += total + _lane_sum(lanes)


@intrinsic
def _lane_sum(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], ir.IntType(32)(lane)) for lane in range(WIDTH))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return float64(Lanes), emit
