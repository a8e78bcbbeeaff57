"""The Gaussian exp(−γd) of squared distances d, at one bandwidth γ or at many.

Since exp(−2γd) = exp(−γd)², a bandwidth that is twice another costs one multiplication. A `Ladder` is the order in
which to compute several bandwidths so as to use that.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from milpipe.compiled import compiled, inlined

NEGLIGIBLE = 1e-130
"""Kernel values below this become zero."""

RESTART_EVERY = 8
"""Squaring doubles the rounding error, so γ = 2ᵏ is a true exponential wherever this divides k.

These places are fixed, so the values at one bandwidth do not depend on which others are computed with it.
"""

LOG2_E = 1 / math.log(2)

_FLOOR = 1e-150  # Added to each square, so that none is subnormal, which is slow.
_LOWEST_EXPONENT = -340.0  # exp gives about 1e-148 there, whose square is not subnormal.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # ln 2 in two parts, for an exact range reduction.
_SERIES = tuple(1 / math.factorial(power) for power in range(13))  # Good to 2e-16.


class Ladder(NamedTuple):
    """The steps that give the Gaussian at several bandwidths.

    Step s gives the layer `layers[s]`, as exp(−`starts[s]` · d) squared `squarings[s]` times. Steps with the same start
    are adjacent and ascending, so each continues from the one before.
    """

    starts: np.ndarray
    squarings: np.ndarray
    layers: np.ndarray


def ladder_for(gammas: Sequence[float]) -> Ladder:
    """Return the steps whose layer k has the bandwidth `gammas[k]`. Only powers of two come from squaring."""
    steps = []
    for layer, gamma in enumerate(gammas):
        mantissa, exponent = math.frexp(gamma)
        squarings = (exponent - 1) % RESTART_EVERY if mantissa == 0.5 else 0
        steps.append((gamma / 2**squarings, squarings, layer))
    return Ladder(*map(np.array, zip(*sorted(steps), strict=True)))


def gaussian(distances: np.ndarray, gamma: float, negligible: float = NEGLIGIBLE) -> np.ndarray:
    """Return exp(−gamma · distances), for distances that are not negative. Values below `negligible` become zero."""
    out = np.empty(distances.shape)
    exponentials(np.require(distances, np.float64, ["C", "W"]).ravel(), float(gamma), negligible, out.ravel())
    return out


def _exponential(series: tuple, r: Any, n: Any) -> Any:
    """Return series(r) × 2ⁿ in the precision of r, for a whole n. Only compiled code can call it.

    This is our one exponential: callers split their exponent into n and a small rest r, for which `series` holds the
    coefficients. A loop over it vectorises, whereas the C library's exponential is a call per element.
    """
    raise NotImplementedError


@overload(_exponential, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _exponential_for(series: tuple, r: Any, n: Any) -> Callable[..., Any]:
    real: Any = np.float32 if r == numba.float32 else np.float64
    integer, bits = np.int32 if r == numba.float32 else np.int64, int(np.finfo(real).nmant)
    rounder = real(1.5 * 2**bits)  # Adding it leaves n in the low bits, from where a shift moves it to the exponent.

    def exponential(series: tuple, r: Any, n: Any) -> Any:
        value = series[-1]
        for coefficient in series[-2::-1]:
            value = value * r + coefficient
        return integer(real(value).view(integer) + (real(n + rounder).view(integer) << bits)).view(real)

    return exponential


@compiled(fastmath={"contract"})
def exponentials(distances: np.ndarray, gamma: float, negligible: float, out: np.ndarray) -> None:
    """Write `gaussian` of a vector of distances to the start of `out`, which must be another vector."""
    for j in range(len(distances)):
        x = max(-gamma * distances[j], _LOWEST_EXPONENT)
        n = np.rint(x * LOG2_E)
        if isinstance(distances[j], np.float32):  # Such distances are no more accurate than a short series.
            value = _exponential(_SERIES[:7], x - n * _LN2_HIGH, n)
        else:
            value = _exponential(_SERIES, x - n * _LN2_HIGH - n * _LN2_LOW, n)
        out[j] = 0.0 if value < negligible else value


@inlined
def take_step(ladder: Ladder, step: int, distances: np.ndarray, values: np.ndarray, is_squared: bool) -> None:
    """Bring `values` from the Gaussians of `distances` at the step before, if there is one, to those at `step`.

    `is_squared` says that the caller applied `doubled_bandwidth` to the values as it read them, which saves a pass.
    """
    starts, squarings, done = ladder.starts, ladder.squarings, 0
    if step > 0 and starts[step] == starts[step - 1] and squarings[step] > squarings[step - 1]:
        done = squarings[step - 1] + is_squared
    else:
        exponentials(distances, starts[step], 0.0, values)
    for _ in range(done, squarings[step]):
        for j in range(len(distances)):
            values[j] = doubled_bandwidth(values[j])


@inlined
def doubled_bandwidth(gaussians: Any) -> Any:
    """Return exp(−2γd), given exp(−γd) as a number or a vector."""
    return gaussians * gaussians + _FLOOR


@cache
def adder_of_powers(dtype: np.dtype) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None]:
    """Return a function of (exponents, weights, out) that adds 2 ** exponents @ weights to out, in one pass.

    It computes in `dtype`, with a short series that is good to 3e-7 in float32 and 3e-14 in float64.
    """
    degree, lowest = (5, -60) if dtype == np.float32 else (9, -430)  # Lower powers count as zero.
    series = np.polynomial.Chebyshev.interpolate(np.exp2, degree, [-0.5, 0.5]).convert(kind=np.polynomial.Polynomial)
    return partial(_add_powers, tuple(series.coef.astype(dtype)), dtype.type(lowest))


@compiled(fastmath={"reassoc", "contract"})
def _add_powers(series: tuple, lowest: float, exponents: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    zero = exponents.dtype.type(0)
    for i in range(len(exponents)):
        row, total = exponents[i], zero
        for j in range(len(row)):
            n = np.rint(row[j])
            value = _exponential(series, row[j] - n, n)
            total += weights[j] * (value if n > lowest else zero)
        out[i] += total
