"""How far to trust a prediction: whether the bag is like the training bags, and how far off a value may be."""

import logging
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.data.scaling import BagScaler
from milpipe.errors import listing

log = logging.getLogger(__name__)

COVERAGE = 0.9
_TAIL = 0.01  # this share of the training bags may be odd without widening the limits
_TIMES_FEWER, _TIMES_MORE, _TIMES_SMALLER = 2, 10, 10


@dataclass(frozen=True, eq=False)
class FamiliarRange:
    """The range of the training bags' sizes and mean instances, with a wide margin.

    Attributes
    ----------
    centre, scale : arrays of shape (n_features,)
        What standardises a bag's mean.
    farthest : float
        The longest familiar distance of a standardised mean from the centre.
    shortest : float
        The shortest familiar distance from zero, in the same units.
    fewest, most : float
        The familiar numbers of instances.
    """

    centre: np.ndarray
    scale: np.ndarray
    farthest: float
    shortest: float
    fewest: float
    most: float

    @classmethod
    def of(cls, means: Matrix, sizes: np.ndarray) -> Self:
        """Make it from the mean instance and the size of each training bag.

        Bags lie nearer to their own centre than new ones will, so half of them are measured by the other half. Few bags
        show little of their range, and get a wider margin.
        """
        rows, distances = Bags(means, np.arange(len(sizes) + 1)), []
        halves = np.array_split(np.random.default_rng(0).permutation(len(sizes)), 2)
        for own, other in (halves, halves[::-1]):
            scaler = BagScaler().fit_on(rows, np.sort(other))
            distances.append(_distances(means[own], scaler.mean_, scaler.scale_))
        farthest = (2 + 30 / len(sizes)) * np.quantile(np.concatenate(distances), 1 - _TAIL, method="higher")
        scaler = BagScaler().fit_on(rows, np.arange(len(sizes)))
        lengths = _distances(means, np.zeros_like(scaler.mean_), scaler.scale_)
        shortest = np.quantile(lengths, _TAIL, method="lower") / _TIMES_SMALLER
        limits = farthest, shortest, sizes.min() / _TIMES_FEWER, sizes.max() * _TIMES_MORE
        return cls(scaler.mean_, scaler.scale_, *map(float, limits))

    def faults(self, means: Matrix, sizes: np.ndarray) -> dict[str, np.ndarray]:
        """Return which bags lie outside the range, for each way of doing so."""
        is_far = ~(_distances(means, self.centre, self.scale) <= self.farthest)
        is_faint = _distances(means, np.zeros_like(self.centre), self.scale) < self.shortest
        return {
            "features far out of range": is_far | is_faint,
            "far fewer instances": sizes < self.fewest,
            "far more instances": sizes > self.most,
        }


def unfamiliar_bags(faults: list[dict[str, np.ndarray]], ids: np.ndarray) -> np.ndarray:
    """Return which bags have any fault, given the `FamiliarRange.faults` of each batch, and warn of them."""
    joined = {name: np.concatenate([batch[name] for batch in faults]) for name in faults[0]}
    unfamiliar = np.any(list(joined.values()), axis=0)
    if unfamiliar.any():
        log.warning(
            "%s of %s bags %s unfamiliar (%s), so do not trust what is predicted for %s.",
            f"{unfamiliar.sum():,}",
            f"{len(ids):,}",
            "is" if unfamiliar.sum() == 1 else "are",
            ", ".join(f"{found.sum():,} with {name}" for name, found in joined.items() if found.any()),
            listing(ids[unfamiliar].astype(str), most=3),
        )
    return unfamiliar


def conformal_margin(residuals: np.ndarray) -> float | None:
    """Return the size of error that a new bag stays within with probability `COVERAGE`, or None from too few residuals.

    Examples
    --------
    >>> conformal_margin(np.arange(-19.0, 0)), conformal_margin(np.ones(8))
    (18.0, None)
    """
    rank = math.ceil(COVERAGE * (len(residuals) + 1))
    return float(np.sort(np.abs(residuals))[rank - 1]) if rank <= len(residuals) else None


def _distances(means: Matrix, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return each row's distance from the centre, with features in units of `scale`."""
    with np.errstate(over="ignore", invalid="ignore"):
        if not sparse.issparse(means):
            return np.asarray(np.linalg.norm((means - centre) / scale, axis=1))
        squares = means.power(2) @ scale**-2 - 2 * (means @ (centre / scale**2)) + np.sum((centre / scale) ** 2)
        return np.asarray(np.sqrt(squares.clip(0)))
