"""exp(−γ·d), vectorised, and the ladders that give it at many bandwidths.

exp(−2γd) = exp(−γd)², so bandwidths that are powers of two ("rungs") cost a multiplication each. Squaring doubles
the rounding error, so a chain restarts from a true exponential at every exponent divisible by `CHAIN`. These restarts
are at fixed places, so a rung's value does not depend on which others are asked for.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from milpipe.compiled import WIDTH, Lanes, compiled, intrinsic, load, splat, store, where_greater

CHAIN = 8
NEGLIGIBLE = 1e-130  # results below this become zero

_LOWEST_EXPONENT = -340.0  # values stop falling near 1e-148, so that their squares are never subnormal, which is slow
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
