"""How many boxes of a grid meet both of two sets of points, to a relative error ε with probability 1 − δ.

The boxes that hold a pair of points, its *family*, are easily counted and drawn, and the answer is the size of the
families' union. Draw a pair in proportion to its family's size, and a box from that family. The box belongs to exactly
(points of one set inside) × (points of the other inside) families, so the mean reciprocal of that product is the
union's share of the total. Where the sets overlap heavily, the families of one set's single points have a smaller
total, and so need fewer draws; a box then counts 1 / (that set's points inside) if it meets the other set, or else 0.

Sampling ends when the empirical Bernstein confidence sequence of Waudby-Smith and Ramdas is narrow enough. It holds
at all sample sizes at once, so stopping on it keeps the guarantee. The words `bet`, `stakes` and `winnings` are from
their account of it as a game.

References
----------
Q. Tao, S. Scott, N. V. Vinodchandran and T. T. Osugi. SVM-based generalized multiple-instance learning via approximate
box counting. ICML, 2004.
I. Waudby-Smith and A. Ramdas. Estimating means of bounded random variables by betting. JRSS B 86, 2024.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from milpipe.compiled import compiled, intrinsic

LARGEST_COORDINATE = 32_766  # Points are int16, so that sixteen boxes are tested at once.
_BATCH = 64
_FEATURES_PER_PRODUCT = 32  # Each gives a factor below 2^29.
_BOLDEST_BET = 0.95
_ONE = 1023 << 52  # The bits of 1.0.


@compiled(inline="always")
def random_bits(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the next state of a SplitMix64 generator, and its 64 bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@compiled
def log_box_count(a: np.ndarray, b: np.ndarray, top: np.ndarray, epsilon: float, delta: float, seed: int) -> float:
    """Return the log of the number of boxes that hold a row of `a` and, unless `b` is empty, a row of `b`.

    Coordinate j runs from 0 to `top[j]`, and all three arrays are int16 and C-ordered.
    """
    # A coordinate on which all points agree multiplies the count by a known factor. In sparse data most do.
    varies = np.zeros(len(top), np.bool_)
    for points in (a, b):
        for i in range(len(points)):
            for j in range(len(top)):
                varies[j] |= points[i, j] != a[0, j]
    varying, varying_top, n_varying = np.empty(len(top), np.int64), np.empty_like(top), 0
    log_factor, factor = 0.0, 1.0
    for j in range(len(top)):
        if varies[j]:
            varying[n_varying], varying_top[n_varying] = j, top[j]
            n_varying += 1
        else:
            factor *= (a[0, j] + 1.0) * (top[j] + 1.0 - a[0, j])
            if factor > 1e290:
                log_factor, factor = log_factor + math.log(factor), 1.0
    a, b = _columns(a, varying[:n_varying]), _columns(b, varying[:n_varying])
    return log_factor + math.log(factor) + _log_estimate(a, b, varying_top[:n_varying], epsilon, delta, seed)


@compiled
def _columns(points: np.ndarray, columns: np.ndarray) -> np.ndarray:
    taken = np.empty((len(points), len(columns)), np.int16)
    for i in range(len(points)):
        for k in range(len(columns)):
            taken[i, k] = points[i, columns[k]]
    return taken


@compiled
def _log_estimate(a: np.ndarray, b: np.ndarray, top: np.ndarray, epsilon: float, delta: float, seed: int) -> float:
    """Estimate `log_box_count` by sampling boxes, a batch at a time."""
    cumulative, log_total = _family_sizes(a, b, top)
    if len(cumulative) == 1:
        return log_total
    in_pairs = len(b) > 0
    for one, other in ((a, b), (b, a)):
        if len(other) and len(one):
            singles, log_singles = _family_sizes(one, one[:0], top)
            if log_singles < log_total:
                a, b, cumulative, log_total, in_pairs = one, other, singles, log_singles, False
    state = np.uint64(seed)
    low, high = np.empty((len(top), _BATCH), np.int16), np.empty((len(top), _BATCH), np.int16)
    inside = np.empty((2, _BATCH), np.int16)
    precision = epsilon / (1 + epsilon)
    n = total = squares = mean = bet = stakes = winnings = 0.0
    slack = math.log(2 / delta)
    while True:
        for box in range(_BATCH):
            state, bits = random_bits(state)
            family = _first_above(cumulative, (bits >> np.uint64(11)) * 2.0**-53 * cumulative[-1])
            x, y = (a[family // len(b)], b[family % len(b)]) if in_pairs else (a[family], a[family])
            for j in range(len(top)):
                state, bits = random_bits(state)
                least, most = min(x[j], y[j]), max(x[j], y[j])
                low[j, box] = (np.int64(bits >> np.uint64(32)) * (least + 1)) >> 32
                high[j, box] = most + (((np.int64(bits) & 0xFFFFFFFF) * (top[j] - most + 1)) >> 32)
        _count_inside(a, low, high, inside[0])
        _count_inside(b, low, high, inside[1])
        batch_total = batch_squares = 0.0
        for box in range(_BATCH):
            if len(b) and not inside[1, box]:
                continue
            share = 1 / (inside[0, box] * (inside[1, box] if in_pairs else 1))
            batch_total += share
            batch_squares += share * share
        # `bet` and `mean` come from earlier batches alone, as the bound requires.
        slack -= (math.log1p(-bet) + bet) * (batch_squares - 2 * mean * batch_total + _BATCH * mean * mean)
        stakes, winnings = stakes + bet * _BATCH, winnings + bet * batch_total
        n, total, squares = n + _BATCH, total + batch_total, squares + batch_squares
        mean = max(total, 1e-9) / n
        if slack <= precision * winnings:
            # The plain mean is the better estimate; keep it within ε of every value that the bound allows.
            lowest, highest = (winnings + slack) / stakes * (1 - epsilon), (winnings - slack) / stakes * (1 + epsilon)
            return log_total + math.log(min(max(mean, lowest), highest))
        variance = squares / n - mean * mean + 0.1 * mean / n  # Allow for a rare value not yet seen.
        bet = min(_BOLDEST_BET, precision * mean / (precision * mean + variance))


@compiled(inline="always")
def _first_above(ascending: np.ndarray, value: float) -> int:
    """Return the first place whose entry is above `value`, or the last place."""
    first, span = 0, len(ascending)
    while span > 1:
        half = span >> 1
        first += half * (ascending[np.uintp(first + half - 1)] <= value)
        span -= half
    return first


@intrinsic
def _count_inside(typing: Any, points: Any, low: Any, high: Any, out: Any) -> Any:
    """Set `out[box]` to the number of points i with low[j, box] ≤ points[i, j] ≤ high[j, box] for all j.

    All arrays are C-ordered. This is written for LLVM so that the whole batch stays in registers, which plain loops do
    not achieve.
    """
    batch = ir.VectorType(ir.IntType(16), _BATCH)
    first_element = ir.VectorType(ir.IntType(32), _BATCH)(None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        given, *batches = (
            context.make_array(kind)(context, builder, arg) for kind, arg in zip(signature.args, args, strict=True)
        )
        lows, highs, counts = (builder.bitcast(array.data, batch.as_pointer()) for array in batches)
        n_points, n_features = cgutils.unpack_tuple(builder, given.shape)
        total, outside = (cgutils.alloca_once_value(builder, batch(None)) for _ in range(2))
        with cgutils.for_range(builder, n_points) as point:
            row = builder.gep(given.data, [builder.mul(point.index, n_features)])
            builder.store(batch(None), outside)
            with cgutils.for_range(builder, n_features) as j:
                value = builder.insert_element(
                    batch(None), builder.load(builder.gep(row, [j.index])), ir.IntType(32)(0)
                )
                x = builder.shuffle_vector(value, value, first_element)
                lower, upper = (builder.load(builder.gep(ends, [j.index]), align=2) for ends in (lows, highs))
                gaps = builder.or_(builder.sub(x, lower), builder.sub(upper, x))  # Negative where x is outside.
                builder.store(builder.or_(builder.load(outside), gaps), outside)
            is_inside = builder.zext(builder.icmp_signed(">=", builder.load(outside), batch(None)), batch)
            builder.store(builder.add(builder.load(total), is_inside), total)
        builder.store(builder.load(total), counts, align=2)

    return numba.void(points, low, high, out), emit


@compiled
def _family_sizes(a: np.ndarray, b: np.ndarray, top: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the running totals of the families' sizes, in an arbitrary unit, and the log of their true sum.

    There is a family for each pair of points or, if `b` is empty, for each point of `a`.
    """
    width = max(len(b), 1)
    by_feature = np.empty((len(top), width))
    for k in range(len(b)):
        for j in range(len(top)):
            by_feature[j, k] = b[k, j]
    sizes, twos = np.empty(len(a) * width), np.empty(len(a) * width, np.int64)  # Doubles alone would overflow.
    for i in range(len(a)):
        size, two = sizes[i * width : (i + 1) * width], twos[i * width : (i + 1) * width]
        for k in range(width):
            size[k], two[k] = 1.0, 0
        for j in range(len(top)):
            x, end = float(a[i, j]), top[j] + 1.0
            if not len(b):
                by_feature[j, 0] = x
            for k in range(width):
                size[k] *= (min(x, by_feature[j, k]) + 1) * (end - max(x, by_feature[j, k]))
            if (j + 1) % _FEATURES_PER_PRODUCT == 0 or j + 1 == len(top):
                for k in range(width):
                    bits = np.float64(size[k]).view(np.int64)
                    two[k] += (bits - _ONE) >> 52
                    size[k] = np.int64(bits & (2**52 - 1) | _ONE).view(np.float64)
    most, total = 0, 0.0
    for k in range(len(twos)):
        most = max(most, twos[k])
    for k in range(len(sizes)):
        total += sizes[k] * np.int64(_ONE + (max(twos[k] - most, -1000) << 52)).view(np.float64)
        sizes[k] = total
    return sizes, math.log(total) + most * math.log(2)
