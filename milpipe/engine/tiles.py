"""Tables in Zarr, one checksummed chunk per tile. A tile that is missing or damaged reads as None."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

FORMAT_VERSION = 1
_TILE_SECONDS = 0.5
_TILE_BYTES = 32 * 2**20
_FEWEST_BAGS = 8

Place = tuple[int, int]


def tile_step(n_bags: int, n_layers: int, full_seconds: float) -> int:
    """Bags along a tile's edge, such that a tile is worth a task and fits any worker. It depends on the data alone."""
    cuts = max(math.sqrt(full_seconds / _TILE_SECONDS / 2), n_bags * math.sqrt(8 * n_layers / _TILE_BYTES), 1)
    return min(n_bags, max(_FEWEST_BAGS, math.ceil(n_bags / math.ceil(cuts - 1e-9))))


def strip_step(n_bags: int, n_layers: int, width: int, full_seconds: float) -> int:
    """As `tile_step`, for tiles that span all `width` columns."""
    cuts = max(full_seconds / _TILE_SECONDS / 2, 8 * n_layers * n_bags * width / _TILE_BYTES, 1)
    return math.ceil(n_bags / math.ceil(cuts))


@dataclass(frozen=True)
class TileArray:
    """An array of shape (*layers, n_bags, n_bags), cut into tiles of `step` × `step` bags with all layers.

    Given a `width`, it has that many columns instead, and a tile is a strip of `step` whole rows.
    """

    path: Path
    layers: tuple[int, ...]
    n_bags: int
    step: int
    width: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.layers, self.n_bags, self.width or self.n_bags)

    @property
    def tile_shape(self) -> tuple[int, ...]:
        return (*self.layers, self.step, self.width or self.step)

    def upper_places(self) -> Iterator[Place]:
        """The tiles that determine the array: all strips, or the squares from the diagonal up."""
        count = -(-self.n_bags // self.step)
        if self.width:
            return ((row, 0) for row in range(count))
        return ((row, column) for row in range(count) for column in range(row, count))

    def span(self, position: int) -> slice:
        return slice(position * self.step, min((position + 1) * self.step, self.n_bags))

    def spans(self, place: Place) -> tuple[slice, slice]:
        """A tile's rows and columns. The same slices pick its bags."""
        return self.span(place[0]), slice(None) if self.width else self.span(place[1])

    def is_own_mirror(self, place: Place) -> bool:
        """Whether the tile has the same bags on both sides."""
        return self.step >= self.n_bags if self.width else place[0] == place[1]

    def is_described(self) -> bool:
        """Whether the array's metadata is there, and is this array's."""
        try:
            array = zarr.open_array(self.path, mode="r", zarr_format=3)
        except (OSError, ValueError, TypeError, KeyError):
            return False
        expected = (self.shape, self.tile_shape, FORMAT_VERSION)
        return (array.shape, array.chunks, array.attrs.get("milpipe_format")) == expected

    def create(self, about: dict[str, Any]) -> None:
        """Start an empty array, in place of whatever is at the path."""
        zarr.create_array(
            self.path,
            shape=self.shape,
            chunks=self.tile_shape,
            dtype=np.float64,
            fill_value=np.nan,  # Zarr reads a missing chunk as the fill value, and no table holds NaN
            compressors=[Crc32cCodec()],
            attributes={"milpipe_format": FORMAT_VERSION} | about,
            overwrite=True,
        )

    def has(self, place: Place) -> bool:
        """Whether the tile's file exists. Only reading it tells whether it is sound."""
        return self.path.joinpath("c", *"0" * len(self.layers), *map(str, place)).is_file()

    def read(self, place: Place) -> np.ndarray | None:
        try:
            values = np.asarray(self._array[..., *self.spans(place)])
        except ValueError:
            return None
        return None if np.isnan(values).any() else values

    def write(self, place: Place, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise ArithmeticError("A kernel value overflowed. Scale the features, or lower gamma or degree.")
        self._array[..., *self.spans(place)] = values

    @cached_property
    def _array(self) -> zarr.Array:
        return zarr.open_array(self.path, mode="r+", zarr_format=3)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_array"}
