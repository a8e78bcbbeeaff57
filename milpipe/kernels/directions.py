"""Random directions, and the sines and cosines of projections on them."""

import math

import numpy as np

from milpipe.compiled import compiled
from milpipe.errors import InputError
from milpipe.parameters import check_whole_number

MAX_ENTRIES = 2**26  # 512 MB

_ROUNDER = 1.5 * 2.0**52  # Adding and subtracting it rounds to the nearest integer.
_SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(7))
_COSINE = tuple((-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k) for k in range(8))


def check_seed(name: str, seed: int) -> None:
    check_whole_number(name, seed, least=0)
    if seed >= 2**32:
        raise InputError(f"{name} must be below 2³²; got {seed}.")


def check_size(n_features: int, count: int) -> None:
    if n_features * count > MAX_ENTRIES:
        raise InputError(
            f"Random projections take at most {MAX_ENTRIES:,} features × directions, and there are "
            f"{n_features:,} × {count:,}. NSK-Nystroem has no such limit."
        )


def random_directions(n_features: int, count: int, random: np.random.RandomState) -> np.ndarray:
    """Return unit columns, each uniform on the sphere. They are orthogonal in groups, which lowers the variance."""
    check_size(n_features, count)
    per_group = min(n_features, count)
    groups, triangles = np.linalg.qr(random.standard_normal((-(-count // per_group), n_features, per_group)))
    groups *= np.sign(triangles.diagonal(axis1=1, axis2=2))[:, None]  # LAPACK's choice of signs is not random.
    return np.ascontiguousarray(np.hstack(list(groups))[:, :count])


@compiled(fastmath={"contract"})
def add_waves(
    projections: np.ndarray, weights: np.ndarray, bags: np.ndarray, turns: np.ndarray, out: np.ndarray
) -> None:
    """Add wᵢ cos(2π turns[layer] projections[i]) to the first half of `out[layer, bags[i]]`, and the sine to the rest.

    The C library's sine is a call per element. These Taylor series in the half angle vectorise, and are good to
    about 2e-9.
    """
    width = projections.shape[1]
    s, c = _SINE, _COSINE
    for layer in range(len(turns)):
        for i in range(len(projections)):
            row, weight, scale = projections[i], weights[i], turns[layer]
            cosines, sines = out[layer, bags[i], :width], out[layer, bags[i], width:]
            for j in range(width):
                x = row[j] * scale
                x = min(max(x - ((x + _ROUNDER) - _ROUNDER), -0.5), 0.5)
                u = x * x
                u2 = u * u
                u4 = u2 * u2
                half_sine = x * (s[0] + s[1] * u + (s[2] + s[3] * u) * u2 + (s[4] + s[5] * u + s[6] * u2) * u4)
                high = c[4] + c[5] * u + (c[6] + c[7] * u) * u2
                half_cosine = c[0] + c[1] * u + (c[2] + c[3] * u) * u2 + high * u4
                twice = 2 * weight * half_sine
                cosines[j] += weight - twice * half_sine
                sines[j] += twice * half_cosine
