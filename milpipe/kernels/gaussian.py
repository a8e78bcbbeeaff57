"""exp(−γ·d), vectorised, and its weighted sums over bags at many bandwidths in one pass.

exp(−2γd) = exp(−γd)², so bandwidths that are powers of two ("rungs") cost a multiplication each. Squaring doubles
the rounding error, so a chain restarts from a true exponential at every exponent divisible by `CHAIN`. These restarts
are at fixed places, so a rung's value does not depend on which others are asked for.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import float64

from milpipe.compiled import WIDTH, Lanes, compiled, intrinsic, load, splat, store, where_greater

CHAIN = 8
NEGLIGIBLE = 1e-130  # results below this become zero

_LOWEST_EXPONENT = -340.0  # values stop falling near 1e-148, so that their squares are never subnormal, which is slow
_FLOOR = 1e-150
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))
_STEP = 4 * WIDTH


class Ladder(NamedTuple):
    """Chain `c` starts at bandwidth `seeds[c]`; after `r` squarings it gives layer `layer_of[c, r]`, or -1 for none."""

    seeds: np.ndarray
    layer_of: np.ndarray


def ladder_for(gammas: Sequence[float]) -> Ladder:
    """Chains for distinct bandwidths. One that is no power of two has its own, and is computed directly."""
    chains: dict[float, list[int]] = {}
    for layer, gamma in enumerate(gammas):
        mantissa, exponent = math.frexp(gamma)
        squarings = (exponent - 1) % CHAIN if mantissa == 0.5 else 0
        chains.setdefault(gamma / 2**squarings, [-1] * CHAIN)[squarings] = layer
    return Ladder(np.array(list(chains)), np.array(list(chains.values())))


def gaussian(distances: np.ndarray, gamma: float, negligible: float = NEGLIGIBLE) -> np.ndarray:
    """exp(−gamma · distances), for distances that are not negative."""
    out = np.empty(distances.shape)
    exponentials(np.require(distances, np.float64, ["C", "W"]).ravel(), float(gamma), negligible, out.ravel())
    return out


@compiled
def exponentials(distances: np.ndarray, gamma: float, negligible: float, out: np.ndarray) -> None:
    """exp(−gamma · distances), between two separate, contiguous float64 vectors.

    The C library's exp is a call per element. This one takes 16 at a time, and is good to about 2e-16.
    """
    n, source, target = len(distances), distances, out
    if n > 1 and (distances.strides[0] != 8 or out.strides[0] != 8):
        raise TypeError("exponentials takes contiguous float64.")
    if n < _STEP:
        source = target = np.zeros(_STEP)
        for j in range(n):
            source[j] = distances[j]
    rate, least, zero = splat(-gamma), splat(negligible), splat(0.0)
    for next_at in range(0, n, _STEP):
        at = min(next_at, len(source) - _STEP)  # the last step overlaps the one before
        (r0, n0), (r1, n1) = _reduced(rate * load(source, at)), _reduced(rate * load(source, at + WIDTH))
        (r2, n2), (r3, n3) = (
            _reduced(rate * load(source, at + 2 * WIDTH)),
            _reduced(rate * load(source, at + 3 * WIDTH)),
        )
        s0 = s1 = s2 = s3 = splat(_TAYLOR[-1])
        for power in range(len(_TAYLOR) - 2, -1, -1):  # four series at once hide the latency of each
            c = splat(_TAYLOR[power])
            s0, s1, s2, s3 = s0 * r0 + c, s1 * r1 + c, s2 * r2 + c, s3 * r3 + c
        s0, s1, s2, s3 = _doubled(s0, n0), _doubled(s1, n1), _doubled(s2, n2), _doubled(s3, n3)
        store(target, at, where_greater(least, s0, zero, s0))
        store(target, at + WIDTH, where_greater(least, s1, zero, s1))
        store(target, at + 2 * WIDTH, where_greater(least, s2, zero, s2))
        store(target, at + 3 * WIDTH, where_greater(least, s3, zero, s3))
    if n < _STEP:
        for j in range(n):
            out[j] = target[j]


@compiled
def _reduced(x: Any) -> tuple[Any, Any]:
    """r and n + `_ROUNDER`, where x = r + n ln 2 and n is the nearest whole number."""
    x = where_greater(splat(_LOWEST_EXPONENT), x, splat(_LOWEST_EXPONENT), x)
    shifted = x * splat(1 / math.log(2)) + splat(_ROUNDER)
    twos = shifted - splat(_ROUNDER)
    return x - twos * splat(_LN2_HIGH) - twos * splat(_LN2_LOW), shifted


@intrinsic
def _doubled(typing: Any, lanes: Any, shifted: Any) -> Any:
    """lanes × 2ⁿ, for the n in the low bits of `shifted`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), WIDTH)
        bits, n = (builder.bitcast(value, integers) for value in args)
        return builder.bitcast(builder.add(bits, builder.shl(n, integers([52] * WIDTH))), args[0].type)

    return Lanes(Lanes, Lanes), emit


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
