"""How large shuffled bags must be, and drawing them."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from milpipe.bags import offsets_from_sizes
from milpipe.compiled import compiled
from milpipe.learners.context import Context
from milpipe.parameters import Probability, check_constraints, number, whole


class AddedBags(NamedTuple):
    """Bags made of existing instances. `rows` are those instances' numbers, bag after bag."""

    rows: np.ndarray
    sizes: np.ndarray
    signs: np.ndarray
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: list["AddedBags"]) -> "AddedBags":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))

    @property
    def offsets(self) -> np.ndarray:
        return offsets_from_sizes(self.sizes)


def shuffled_size(
    n_instances: int, n_bags: int, noise: float = 0.1, positive_share: float | None = None, label_noise: float = 0.0
) -> int:
    """Return the least size at which a shuffled positive bag has no positive instance with chance `noise` at most.

    It is ⌈ln ε / ln(1 − q)⌉, where q is the share of the pool that is surely positive (Doran 2015, section 8.3).

    Parameters
    ----------
    n_instances, n_bags : int
        Of the positive bags.
    noise : float, default 0.1
        ε.
    positive_share : float, optional
        η, the share of truly positive bags' instances that are positive. Default: the worst case, one in each bag.
    label_noise : float, default 0
        The share of the positive bags that are mislabelled. It lowers q, and also ε if that is larger, so that
        shuffled bags are never noisier than real ones.
    """
    check_constraints(ShuffledSize(noise=noise, positive_share=positive_share, label_noise=label_noise))
    share = (positive_share or n_bags / n_instances) * (1 - label_noise)
    if share >= 1:
        return 1
    size = math.log(min(noise, label_noise or noise)) / math.log1p(-share)
    return max(1, math.ceil(min(size, n_instances) - 1e-9))


@dataclass(eq=False, repr=False, kw_only=True)
class ShuffledSize:
    """The parameters that set the size of shuffled bags: those of `shuffled_size`, or `size` outright."""

    noise: Probability = 0.1
    positive_share: Annotated[float | None, number(above=0, most=1).or_value(None)] = None
    label_noise: Annotated[float, number(least=0, below=1)] = 0.0
    size: Annotated[int | None, whole(1).or_value(None)] = None

    def _size_for(self, positive_sizes: np.ndarray) -> int:
        rates = self.noise, self.positive_share, self.label_noise
        return self.size or shuffled_size(int(positive_sizes.sum()), len(positive_sizes), *rates)


def draw_bags(context: Context, bags: np.ndarray, count: int, size: int, random: np.random.Generator) -> AddedBags:
    """Draw `count` bags from the instances of `bags`, which are of one class, each without replacement.

    They weigh as much as those bags do on average.
    """
    pool = context.geometry.bags.rows_of(bags)
    size = min(size, len(pool))
    sign, weight = context.signs[bags[0]], context.sample_weight[bags].mean()
    rows = _samples(pool, random.random((count, size))).ravel()
    return AddedBags(rows, np.full(count, size), np.full(count, sign), np.full(count, weight))


@compiled
def _samples(pool: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Draw each bag by the first steps of a Fisher–Yates shuffle, which is uniform whatever the pool's order."""
    samples = np.empty(uniform.shape, np.int64)
    for bag in range(len(uniform)):
        for place in range(uniform.shape[1]):
            other = place + int(uniform[bag, place] * (len(pool) - place))
            pool[place], pool[other] = pool[other], pool[place]
            samples[bag, place] = pool[place]
    return samples
