"""Merging many files of results into few, without a lock.

A compaction deletes only files that it listed before it wrote anything, and only after it has written their rows, or
newer ones, itself. So the latest copy of a result always exists, however many compactions run or are killed.
"""

from pathlib import Path

import pyarrow as pa

from milpipe.catalog.storage import parts
from milpipe.catalog.storage.schema import RESULTS

FAN_IN = 16
LAST_GENERATION = 3


def tidy(folder: Path) -> None:
    """Merge each generation that has enough files into the next, which rewrites a row three times at most."""
    for generation in range(LAST_GENERATION):
        files = [file for file in parts.listing(folder) if parts.generation(file) == generation]
        if len(files) < FAN_IN:
            return
        _rewrite(folder, files, generation + 1)


def compact(folder: Path) -> tuple[int, int]:
    """Merge all files but the damaged ones, and return the number of files before and after."""
    files = parts.listing(folder)
    _rewrite(folder, files, LAST_GENERATION)
    return len(files), len(parts.listing(folder))


def _rewrite(folder: Path, files: list[Path], generation: int) -> None:
    """Replace `files` with files of this generation, which hold the newest result of each key."""
    kept: dict[str, int] = {}
    for sources, table in parts.in_batches(parts.read_each(files, RESULTS)):
        newest = {}
        for position, (key, written) in enumerate(parts.rows(table, "key", "written_ns")):
            if written > kept.get(key, -1):
                kept[key], newest[key] = written, position
        if len(newest) < len(table):
            table = table.take(pa.array(sorted(newest.values()), pa.int64()))
        if len(table):
            parts.write(folder, table, generation)
        parts.remove(sources)
