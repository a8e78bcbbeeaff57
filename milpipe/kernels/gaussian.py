"""exp(−γ·d), vectorised, and its weighted sums over bags at many bandwidths in one pass.

exp(−2γd) = exp(−γd)², so bandwidths that are powers of two ("rungs") cost a multiplication each. Squaring doubles
the rounding error, so a chain restarts from a true exponential at every exponent divisible by `CHAIN`. These restarts
are at fixed places, so a rung's value does not depend on which others are asked for.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milpipe.compiled import WIDTH, compiled, load, reinterpret_as_float, reinterpret_as_int, splat, store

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


def gaussian(distances: np.ndarray, gamma: float) -> np.ndarray:
    """exp(−gamma · distances), for distances that are not negative."""
    out = np.empty(distances.shape)
    exponentials(np.require(distances, np.float64, ["C", "W"]).ravel(), float(gamma), NEGLIGIBLE, out.ravel())
    return out


@compiled(fastmath={"contract"})
def exponentials(distances: np.ndarray, gamma: float, negligible: float, out: np.ndarray) -> None:
    """The C library's exp is a call per element. This one vectorises, and is good to about 2e-16."""
    for j in range(len(distances)):
        x = max(-gamma * distances[j], _LOWEST_EXPONENT)
        shifted = x * (1 / math.log(2)) + _ROUNDER
        twos = shifted - _ROUNDER
        r = x - twos * _LN2_HIGH - twos * _LN2_LOW
        r2 = r * r
        r4 = r2 * r2
        c = _TAYLOR  # in Estrin's order, whose products do not wait for each other
        high = c[9] + c[10] * r + (c[11] + c[12] * r) * r2
        middle = c[5] + c[6] * r + (c[7] + c[8] * r) * r2
        low = c[1] + c[2] * r + (c[3] + c[4] * r) * r2
        series = 1.0 + r * (low + r4 * (middle + r4 * high))
        value = reinterpret_as_float(reinterpret_as_int(series) + (reinterpret_as_int(shifted) << 52))
        out[j] = value if value >= negligible else 0.0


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
    """Add wᵢ wⱼ exp(−γ squared[i, j]) to `out[layer, row_bags[i], column_bags[j]]`, for every layer's γ."""
    height, width = squared.shape
    stride = (width + _STEP - 1) // _STEP * _STEP
    values, sums = np.zeros(stride), np.zeros((CHAIN, stride))
    run_ends, n_runs = np.empty(width, np.int64), 0
    for j in range(width):
        run_ends[n_runs] = j + 1
        n_runs += j + 1 == width or column_bags[j + 1] != column_bags[j]
    layers = np.empty(CHAIN, np.int64)
    for chain in range(len(ladder.seeds)):
        layer_of, depth, n_layers = ladder.layer_of[chain], 0, 0
        for rung in range(CHAIN):
            if layer_of[rung] >= 0:
                layers[n_layers], depth, n_layers = layer_of[rung], rung + 1, n_layers + 1
        for i in range(height):
            # Sum down the rows of one bag first: that vectorises whatever the sizes of the column bags.
            exponentials(squared[i], ladder.seeds[chain], 0.0, values)
            weight, floor = splat(row_weights[i]), splat(_FLOOR)
            for j in range(0, stride, _STEP):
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
            if i + 1 < height and row_bags[i + 1] == row_bags[i]:
                continue
            for first in range(0, n_layers, 4):  # four layers at once hide the latency of the additions
                start = 0
                for end in run_ends[:n_runs]:
                    s0 = s1 = s2 = s3 = 0.0
                    for k in range(np.uintp(start), np.uintp(end)):
                        s0 += column_weights[k] * sums[first, k]
                        s1 += column_weights[k] * sums[first + 1, k]
                        s2 += column_weights[k] * sums[first + 2, k]
                        s3 += column_weights[k] * sums[first + 3, k]
                    totals = (s0, s1, s2, s3)
                    for lane in range(min(4, n_layers - first)):
                        out[layers[first + lane], row_bags[i], column_bags[start]] += totals[lane]
                    start = end
            for at in range(0, n_layers * stride, WIDTH):
                store(sums, at, splat(0.0))
