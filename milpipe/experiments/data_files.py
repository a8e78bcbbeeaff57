"""Keys for a dataset's files and options, which parse nothing and do not depend on the folder that holds the files."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple, Self

from milpipe.data.source import READER_VERSION, DataSource
from milpipe.errors import InputError, interface
from milpipe.keys import digest


class DataFiles(NamedTuple):
    """The state of a dataset's files at one time.

    `contents` is a key for their names and bytes. `stamp` is one for their sizes and times of change: while it stays
    the same, they need not be read again.
    """

    contents: str
    stamp: str

    @classmethod
    def of(cls, source: DataSource) -> Self:
        """Read the files of `source`. A named dataset is downloaded if need be."""
        with interface("study"):
            files = source.files()
        stamp = _stamp(files)  # first, so that an edit during the reading is noticed later
        return cls(digest([(file.name, _file_hash(file)) for file in files]), stamp)

    def has_changed(self, source: DataSource) -> bool:
        """Return whether the files of `source` now hold something else. Files that are not here have not changed."""
        if not (source.path or source.test or source.labels or source.split):  # the registry pins its own files
            return False
        try:
            return _stamp(source.files()) != self.stamp and self.of(source).contents != self.contents
        except (InputError, OSError):
            return False


def options_key(source: DataSource) -> str:
    """Return a key for how a dataset is read. Of each path, only the last name counts."""
    options = json.dumps(source.model_dump(exclude_defaults=True), default=lambda path: path.name)
    return digest(READER_VERSION, json.loads(options))


def _stamp(files: list[Path]) -> str:
    return digest([(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in map(Path.stat, files)])


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
