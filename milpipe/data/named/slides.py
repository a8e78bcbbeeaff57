"""Synthetic slides: tiles on a grid, in regions of tissue, with small foci of tumour in the positive ones.

A tile has a hidden appearance: that of its kind of tissue, plus what is peculiar to the patient, plus its own
variation. Its features are a fixed non-linear embedding of the appearance and of the slide's stain, plus noise.
"""

from dataclasses import dataclass
from math import ceil, isqrt, log
from typing import Self

import numpy as np
from numpy.random import RandomState  # its stream is frozen across NumPy releases

from milpipe.data.named.generators import Slides

TILE_PIXELS = 256
_N_TISSUES = 8
_N_PATTERNS = 3  # the ways in which one tissue can look
_N_TRAITS = 32  # the numbers that make up an appearance
_N_STAINS = 4
_N_HIDDEN = 96
_MOST_FOCI = 3


@dataclass(frozen=True)
class _Histology:
    """What all slides share, whatever the seed: how tissues look, and how a tile is embedded.

    `patterns` has a row for each normal tissue and a last one for tumour, which resembles the first tissue.
    """

    patterns: np.ndarray
    spreads: np.ndarray
    to_hidden: np.ndarray
    stain_to_hidden: np.ndarray
    to_features: np.ndarray

    @classmethod
    def with_features(cls, n_features: int) -> Self:
        random = RandomState(0)
        tissues = random.standard_normal((_N_TISSUES + 1, 1, _N_TRAITS))
        tissues[-1] = tissues[0] + 0.8 * tissues[-1]
        patterns = tissues + 0.4 * random.standard_normal((_N_TISSUES + 1, _N_PATTERNS, _N_TRAITS))
        spreads = random.uniform(0.3, 0.9, (_N_TISSUES + 1, _N_TRAITS))
        to_hidden = random.standard_normal((_N_TRAITS, _N_HIDDEN)) / _N_TRAITS**0.5
        stain_to_hidden = random.standard_normal((_N_STAINS, _N_HIDDEN)) / _N_STAINS**0.5
        to_features = random.standard_normal((n_features, _N_HIDDEN)).T / _N_HIDDEN**0.5
        return cls(patterns, spreads, to_hidden, stain_to_hidden, to_features.astype(np.float32))

    def features(self, tissues: np.ndarray, stain: np.ndarray, random: RandomState) -> np.ndarray:
        """Return the features of one slide's tiles, given the tissue of each."""
        of_patient = self.patterns + 0.2 * random.standard_normal((_N_TISSUES + 1, 1, _N_TRAITS))
        traits = of_patient[tissues, random.randint(_N_PATTERNS, size=len(tissues))]
        traits += self.spreads[tissues] * random.standard_normal(traits.shape)
        hidden = np.maximum(traits @ self.to_hidden + stain @ self.stain_to_hidden, 0)
        features = hidden.astype(np.float32) @ self.to_features
        return features + random.uniform(-0.3, 0.3, features.shape).astype(np.float32)


def draw_slides(
    generator: Slides, y: np.ndarray, sizes: np.ndarray, random: RandomState
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the tiles' features, whether each is tumour, their corners in pixels, and each slide's site."""
    histology = _Histology.with_features(generator.n_features)
    site_stains = generator.site_shift * random.standard_normal((generator.n_sites, _N_STAINS))
    sites = random.permutation(len(y)) % generator.n_sites
    features = np.empty((sizes.sum(), generator.n_features), np.float32)
    tumour, corners = np.zeros(len(features), bool), np.empty((len(features), 2), np.int64)
    for label, size, end, site in zip(y, sizes.tolist(), sizes.cumsum(), sites, strict=True):
        rows, places = slice(end - size, end), _section(size, random)
        tissues = _tissue_regions(places, random)
        if label:
            share = np.exp(random.uniform(log(generator.pi), log(generator.largest_share)))
            tissues[_foci(places, min(size, ceil(round(share * size, 6))), random)] = _N_TISSUES
        stain = site_stains[site] + 0.2 * random.standard_normal(_N_STAINS)
        features[rows] = histology.features(tissues, stain, random)
        tumour[rows], corners[rows] = tissues == _N_TISSUES, TILE_PIXELS * places
    return features, tumour, corners, sites


def _section(size: int, random: RandomState) -> np.ndarray:
    """Return the column and row of each tile of a piece of tissue with an irregular outline, row by row."""
    side = isqrt(2 * size) + 1
    grid = np.column_stack(np.divmod(np.arange(side * side), side)[::-1])
    from_centre = np.linalg.norm(grid - (side - 1) / 2, axis=1) / side
    outside = from_centre + 0.06 * _smooth_fields(grid, 1, random)[:, 0]
    return grid[np.sort(np.argsort(outside, kind="stable")[:size])]


def _tissue_regions(places: np.ndarray, random: RandomState) -> np.ndarray:
    """Return each tile's kind of normal tissue. Kinds form regions, whose areas differ from slide to slide."""
    abundance = 0.5 * random.standard_normal(_N_TISSUES)
    ragged_edges = 0.2 * random.standard_normal((len(places), _N_TISSUES))
    return np.argmax(abundance + _smooth_fields(places, _N_TISSUES, random) + ragged_edges, axis=1)


def _foci(places: np.ndarray, n_tiles: int, random: RandomState) -> np.ndarray:
    """Return the positions of `n_tiles` tiles that lie around a few centres."""
    centres = places[random.randint(len(places), size=random.randint(1, _MOST_FOCI + 1))]
    distances = np.linalg.norm(places[:, None] - centres, axis=2) * random.uniform(1, 2, len(centres))
    return np.argsort(distances.min(axis=1) + random.random_sample(len(places)), kind="stable")[:n_tiles]


def _smooth_fields(places: np.ndarray, n_fields: int, random: RandomState) -> np.ndarray:
    """Return random functions of the place with unit variance, which rise and fall a few times across the slide."""
    n_waves = 8
    frequencies = 7 / (places.max() + 1) * random.standard_normal((2, n_fields * n_waves))
    waves = np.cos(places @ frequencies + random.uniform(0, 2 * np.pi, n_fields * n_waves))
    return waves.reshape(len(places), n_fields, n_waves).sum(axis=2) * (2 / n_waves) ** 0.5
