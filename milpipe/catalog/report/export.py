"""Writing a report's files, without harm to others in the same folder."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from milpipe.catalog.report.blocks import MARK, Block, Chart, Heatmap, Table, leaves
from milpipe.errors import InputError
from milpipe.locations import entries, replacing, storage

_RECORD = ".milpipe-export.json"  # the hash of each file of the last export


def export(blocks: Sequence[Block], folder: Path, format: str) -> tuple[int, int]:
    """Save each figure as SVG or PDF and each table as LaTeX. Return how many files were written, and removed.

    Those removed are the files of the last export that this one does not have, unless they were edited since.
    """
    used: Counter[str] = Counter()
    files = {}
    for block in leaves(blocks):
        if isinstance(block, Chart | Heatmap | Table):
            stem = file_stem(block.name)
            used[stem] += 1
            stem += f"_{used[stem]}" if used[stem] > 1 else ""  # MI-SVM and mi-SVM, say
            if isinstance(block, Table):
                files[f"{stem}.tex"] = f"% Written by {MARK}\n{block.sheet.latex()}".encode()
            else:
                files[f"{stem}.{format}"] = block.file(format)
    save({folder / name: content for name, content in files.items()})
    with storage(folder):
        earlier = {}
        with suppress(FileNotFoundError, TypeError, ValueError):
            earlier = dict(json.loads((folder / _RECORD).read_bytes()))
        others = [path for path in entries(folder) if path.name in earlier and path.name not in files]
        stale = [path for path in others if path.is_file() and _hash(path.read_bytes()) == earlier[path.name]]
        for path in stale:
            path.unlink()
        with replacing(folder / _RECORD) as file:
            file.write(json.dumps({name: _hash(content) for name, content in files.items()}).encode())
    return len(files), len(stale)


def save(files: dict[Path, bytes]) -> None:
    """Write files, replacing only those that a report wrote: a paper may well have a datasets.tex of its own."""
    for path in files:
        with storage(path):
            if path.exists() and MARK.encode() not in path.read_bytes():
                raise InputError(f"{path} exists, and no report wrote it. Move it, or write elsewhere.")
    for path, content in files.items():
        with storage(path), replacing(path) as file:
            file.write(content)


def file_stem(name: str) -> str:
    """Return a figure's or table's name as the stem of a file name that is safe everywhere."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:120]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
