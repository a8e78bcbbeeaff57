"""Σⱼ coefⱼ exp(−γ‖x − yⱼ‖²) over dense points, a cache-sized tile at a time, in float32 where that is good enough."""

import math
from typing import Any

import numpy as np

from milpipe.compiled import compiled
from milpipe.kernels.compute.points import Points, evenly_spaced
from milpipe.threads import map_tiles

_FARTHEST = 1e3  # γ‖x‖² up to which ‖x‖² + ‖y‖² − 2x·y leaves an exponent good to about 1e-12
_HEIGHT, _WIDTH = 256, 256
_PROBES = 32


def suits_plain_products(points: Points, gamma: float) -> bool:
    """Whether the points are dense, and so near the origin that no distance needs to be guarded from cancelling."""
    return not points.is_sparse and bool(gamma * points.squared_norms.max() <= _FARTHEST)


def gaussian_sums(points: Points, support: Points, coef: np.ndarray, gamma: float, slack: float) -> np.ndarray:
    """The sum at each of `points`. float32 is used if it errs by at most `slack` on a sample and on the outermost."""
    rows, columns = _extended(points, gamma), _extended(support, gamma)
    rows[:, -2:] = rows[:, :-3:-1].copy()
    if slack and len(rows) > 16 * _PROBES:
        outermost = np.argpartition(points.squared_norms, -_PROBES)[-_PROBES:]
        probes = rows[np.append(evenly_spaced(len(rows), _PROBES), outermost)]
        rough = columns.astype(np.float32)
        if np.abs(_sums(probes, rough, coef) - _sums(probes, columns, coef)).max() <= slack:
            columns = rough
    return _sums(rows, columns, coef)


def _extended(points: Points, gamma: float) -> np.ndarray:
    """With the last two columns swapped on one side, a product of these is the kernel's logarithm to base 2."""
    scale, extended = gamma / math.log(2), np.ones((len(points), points.matrix.shape[1] + 2))
    np.multiply(points.matrix, math.sqrt(2 * scale), out=extended[:, :-2])
    extended[:, -2] = -scale * points.squared_norms
    return extended


def _sums(rows: np.ndarray, columns: np.ndarray, coef: np.ndarray) -> np.ndarray:
    add = _ADDERS[columns.dtype.name]
    weights, height = coef.astype(columns.dtype), max(_HEIGHT, _HEIGHT * _WIDTH // len(columns))

    def strip(top: int) -> np.ndarray:
        some = rows[top : top + height].astype(columns.dtype, copy=False)
        sums, memory = np.zeros(len(some)), np.empty(len(some) * min(_WIDTH, len(columns)), some.dtype)
        for left in range(0, len(columns), _WIDTH):
            span = columns[left : left + _WIDTH]
            tile = np.matmul(some, span.T, out=memory[: len(some) * len(span)].reshape(len(some), -1))
            add(tile, weights[left : left + _WIDTH], sums)
        return sums

    return np.concatenate(list(map_tiles(strip, range(0, len(rows), height))))


def _adder(real: Any, whole: Any, degree: int, floor: int) -> Any:
    """Compiled `sums += 2 ** logarithms @ coef`, in one pass. Values under 2 ** floor are zero, and never subnormal."""
    series = np.polynomial.Chebyshev.interpolate(np.exp2, degree, [-0.5, 0.5]).convert(kind=np.polynomial.Polynomial)
    c, bits = tuple(series.coef.astype(real)), int(np.finfo(real).nmant)
    rounder, lowest, zero = (
        real(1.5 * 2**bits),
        real(floor),
        real(0),
    )  # adding the first leaves an integer in the low bits

    @compiled(fastmath={"reassoc", "contract"})
    def add(logarithms: np.ndarray, coef: np.ndarray, sums: np.ndarray) -> None:
        for i in range(len(sums)):
            row, total = logarithms[i], zero
            for j in range(len(row)):
                twos = np.rint(row[j])
                r = row[j] - twos
                square, value = r * r, c[degree - 1] + c[degree] * r
                for power in range(degree - 3, -1, -2):
                    value = value * square + (c[power] + c[power + 1] * r)
                value = whole(real(value).view(whole) + (real(twos + rounder).view(whole) << bits)).view(real)
                total += coef[j] * (value if twos > lowest else zero)
            sums[i] += total

    return add


_ADDERS = {"float32": _adder(np.float32, np.int32, 5, -60), "float64": _adder(np.float64, np.int64, 9, -430)}
