"""A dataset made ready for a protocol: one small file with its fingerprints, labels, folds and fitted scaling.

With it, a finished study is recognised without parsing any data, and workers need neither the user's files nor readers.
"""

import io
import json
import zipfile
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from milpipe.cache import current_cache
from milpipe.data.source import DataSource
from milpipe.experiments.data_files import DataFiles, options_key
from milpipe.keys import digest
from milpipe.locations import StorageError, storage
from milpipe.selection.protocol import Protocol

VERSION = 4


class FoldFacts(NamedTuple):
    """What the planner knows of a fold.

    `key` covers its outer and inner split. Folds with the same `view` see the same scaled features, and `spread` is the
    sum of those features' variances over the training bags.
    """

    repeat: int
    number: int
    key: str
    view: str
    spread: float


@dataclass(frozen=True)
class Prepared:
    """The prepared file called `key` in a store. It is read on first use."""

    store: Path
    key: str

    @classmethod
    def of(cls, source: DataSource, files: DataFiles, protocol: Protocol, store: Path) -> "Prepared":
        """Locate a dataset's prepared file, whose name depends on the user's files, but not on their folder."""
        settings = protocol.model_dump(exclude={"metrics"})
        return cls(store, digest(VERSION, options_key(source), files.contents, settings))

    @property
    def path(self) -> Path:
        return self.store / "prepared" / f"{self.key}.npz"

    @property
    def bags_path(self) -> Path:
        return self.store / "bags" / f"{self.about['features']}.zarr"

    def exists(self) -> bool:
        """Return whether the file is there and passes its checksums."""
        with storage(self.path):
            try:
                return _is_sound(self.path.read_bytes())
            except FileNotFoundError:
                return False

    def arrays(self, *names: str) -> list[Any]:
        """Return arrays by name, with None for any that this dataset lacks."""
        arrays = self._contents().arrays
        return [arrays.get(name) for name in names]

    @property
    def about(self) -> dict[str, Any]:
        """The dataset's fingerprints, target and classes."""
        return self._description[0]

    @property
    def folds(self) -> list[FoldFacts]:
        """The outer folds, under the protocol's scaling."""
        return self._description[1]

    def folds_for(self, wants_raw_features: bool) -> list[FoldFacts]:
        """Return the outer folds as a method sees them: scaled by the protocol, or not at all."""
        return [FoldFacts(*facts) for facts in self.about["raw_folds"]] if wants_raw_features else self.folds

    @cached_property
    def _description(self) -> tuple[dict[str, Any], list[FoldFacts]]:
        return self._contents()[1:]

    def _contents(self) -> "_Contents":
        """Read the file. It is a pure function of its name, so a worker may keep it."""
        return current_cache().inputs.get(self.path, partial(_read, self.path), kind="prepared", keep=8)

    def __getstate__(self) -> dict[str, Any]:
        return {"store": self.store, "key": self.key}  # tasks carry keys, never data


class _Contents(NamedTuple):
    arrays: Any
    about: dict[str, Any]
    folds: list[FoldFacts]


def _read(path: Path) -> _Contents:
    with storage(path):
        content = path.read_bytes()
    if not _is_sound(content):
        raise StorageError(f"{path} is damaged.")
    arrays = np.load(io.BytesIO(content))
    about = json.loads(arrays["about"].tobytes())
    return _Contents(arrays, about, [FoldFacts(*facts) for facts in about["folds"]])


def _is_sound(content: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return archive.testzip() is None and "about.npy" in archive.namelist()
    except Exception:  # a damaged archive can raise nearly anything
        return False
