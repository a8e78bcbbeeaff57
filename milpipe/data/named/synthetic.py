"""Sampling bags from the generators, with their true instance labels."""

from math import comb, isqrt
from typing import Any

import numpy as np
from numpy.random import RandomState  # its stream is frozen across NumPy releases

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.data.dataset import Dataset
from milpipe.data.limits import check_memory
from milpipe.data.named.generators import Digits, Generator, Gmil, MiGen, Slides, UnitSquares, Witnesses
from milpipe.data.named.slides import draw_slides

_WITNESS = 2  # after the background, 0, and the decoys, 1


def sample(generator: Generator, name: str) -> Dataset:
    """Draw a generator's bags, with their labels and those of their instances."""
    random = RandomState(generator.seed)
    y = (random.permutation(generator.n_bags) < generator.n_positive).astype(np.int64)
    sizes = random.randint(generator.min_size, generator.max_size + 1, generator.n_bags, dtype=np.int64)
    check_memory(8 * int(sizes.sum()) * (generator.width + 4))
    details: dict[str, Any] = {}
    if isinstance(generator, Slides):
        instances, positive, corners, sites = draw_slides(generator, y, sizes, random)
        details = {"coordinates": corners, "columns": {"coordinates": ("x", "y")}}
        if generator.n_sites > 1:
            details["groups"] = np.char.add("site", (sites + 1).astype(str))
    elif isinstance(generator, Digits):
        instances, positive = _digits(generator, y, sizes, random)
    elif isinstance(generator, Gmil):
        instances, kinds = _draw(generator, _gmil_masses(generator, y, random), sizes, random)
        positive = (kinds >= 1) & (kinds <= generator.attractive)
    else:
        assert isinstance(generator, Witnesses)
        instances, kinds = _draw(generator, _witness_masses(generator, y, random), sizes, random)
        positive = kinds == _WITNESS
    bags = Bags(instances, offsets_from_sizes(sizes), np.arange(len(y)).astype(f"U{len(str(len(y)))}"))
    instance_y = positive.astype(np.int64)
    if isinstance(generator, MiGen) and generator.empirical:
        y = np.maximum.reduceat(instance_y, bags.offsets[:-1])
    return Dataset(bags, y, instance_y, name=name, **details)


def _witness_masses(generator: Witnesses, y: np.ndarray, random: RandomState) -> np.ndarray:
    """Return each bag's mass on decoys and on witnesses."""
    least, most = generator.witness_range
    witnesses = np.where(y == 1, least + (most - least) * random.random_sample(len(y)), generator.stray_mass)
    return np.column_stack([(1 - witnesses) * np.array(generator.decoy_shares)[y], witnesses])


def _gmil_masses(generator: Gmil, y: np.ndarray, random: RandomState) -> np.ndarray:
    """Return each bag's mass on each class, attractive ones first. A label's patterns of hits are equally likely."""
    given, a, r = generator.in_effect(), generator.attractive, generator.repulsive
    counts = np.array([(attracted, repelled) for attracted in range(a + 1) for repelled in range(r + 1)])
    n_patterns = np.array([comb(a, attracted) * comb(r, repelled) for attracted, repelled in counts], dtype=float)
    concept = (counts[:, 0] >= given["k"]) & (r - counts[:, 1] >= given["s"])
    n_hits = np.empty((len(y), 2), np.int64)
    for label in (0, 1):
        weights = n_patterns * (concept == label)
        n_hits[y == label] = counts[random.choice(len(counts), (y == label).sum(), p=weights / weights.sum())]
    hits = [
        random.random_sample((len(y), n_classes)).argsort(axis=1, kind="stable") < n_hits[:, [side]]
        for side, n_classes in enumerate((a, r))
    ]
    return np.hstack(hits) * given["threshold"]


def _draw(generator: UnitSquares, masses: np.ndarray, sizes: np.ndarray, random: RandomState) -> tuple[np.ndarray, ...]:
    """Draw the instances of each bag, and their kinds: 1 + a column of `masses`, or 0 for the mass left over.

    The kinds' squares do not overlap, so an instance's label is a function of the instance, and they do not move with
    the seed, so two seeds sample one concept.
    """
    chance = random.random_sample(sizes.sum())
    kinds = np.ones(len(chance), np.int64)
    for bound in masses.cumsum(axis=1).T:
        kinds += chance >= np.repeat(bound, sizes)
    kinds %= masses.shape[1] + 1
    side = isqrt(masses.shape[1]) + 1
    instances = random.random_sample((len(kinds), generator.n_features))
    instances[:, 0] += kinds % side * (1 + generator.gap)
    instances[:, 1] += kinds // side * (1 + generator.gap)
    return instances, kinds


def _digits(generator: Digits, y: np.ndarray, sizes: np.ndarray, random: RandomState) -> tuple[np.ndarray, ...]:
    from sklearn.datasets import load_digits  # takes a second, and only this generator needs it

    images, digits = load_digits(return_X_y=True)
    offsets = offsets_from_sizes(sizes)
    positive = np.zeros(offsets[-1], bool)
    for start, size in zip(offsets[:-1][y == 1].tolist(), sizes[y == 1].tolist(), strict=True):
        positive[start + random.permutation(size)[: generator.witnesses_in(size)]] = True
    chosen = np.empty(len(positive), np.int64)
    for rows, pool in ((positive, digits == generator.digit), (~positive, digits != generator.digit)):
        count = rows.sum()
        # An image repeats only once all have been used, which takes `reuse`.
        chosen[rows] = np.resize(random.permutation(np.flatnonzero(pool)), count)[random.permutation(count)]
    return images[chosen], positive
