"""Arrays that are slow to make, kept on disk by what they were made from."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from milpipe.locations import cache_folder, replacing


def cached(key: tuple[object, ...], make: Callable[[], np.ndarray]) -> np.ndarray:
    """Return `make()`, from the cache if it is there. `key` holds all that decides the array, as plain values."""
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    path = cache_folder() / "made" / name[:2] / f"{name}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path, allow_pickle=False)
    array = make()
    with suppress(OSError), replacing(path) as file:  # a cache that cannot be written only costs time
        np.save(file, array)
    return array
