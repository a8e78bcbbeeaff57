"""Sparse text, one instance a line: `instance:bag:label feature:value …`, with features numbered from 1.

Commas may stand for the head's colons and for the spaces: `instance,bag,label,feature:value,…`.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from milpipe.bags import offsets_from_sizes
from milpipe.data import limits
from milpipe.data.options import ReadOptions
from milpipe.data.readers.files import open_text
from milpipe.data.tables.cell_values import NUMBER, Cells, Table
from milpipe.errors import InputError

_HEAD = re.compile(r"([^\s:,;]+):([^\s:,;]+):([^\s:,;]+)(?=\s|$)")
_HEAD_WITH_COMMAS = re.compile(r"([^,:]*[^,:\s])\s*,\s*([^,:]*[^,:\s])\s*,\s*([^,:]*[^,:\s])\s*(?:,|$)")
_ENTRIES_WITH_COMMAS = re.compile(rf"(?:\s*[0-9]+:{NUMBER}\s*(?:,|$))*+")
_COUNTS = re.compile(r"([0-9]{1,30})(?:\s+([0-9]{1,30}))?")
_LINES_PER_BLOCK = 2048


def looks_sparse(lines: list[str]) -> bool:
    """Return whether a file's first lines are in this format."""
    content = [line for _, line in _content(iter(lines))][:3]
    if any((head := _HEAD.match(line)) and re.match(r"\s+\d+:|$", line[head.end() :]) for line in content):
        return True
    heads = [_HEAD_WITH_COMMAS.match(line) for _, line in _content(iter(lines)) if not _COUNTS.fullmatch(line)]
    whole = all(head and _ENTRIES_WITH_COMMAS.fullmatch(head.string, head.end()) for head in heads[:3])
    return whole and any(head and ":" in head.string for head in heads)


def open_sparse_text(path: Path, options: ReadOptions) -> Table:
    """Read the ids and labels as a table, and the features as a sparse matrix beside it."""
    heads: list[tuple[str, ...]] = []
    numbers: list[int] = []
    blocks: list[tuple[np.ndarray, ...]] = []
    counts = None
    with open_text(path, options.encoding) as file:
        lines = _content(file)
        while block := list(islice(lines, _LINES_PER_BLOCK)):
            if not blocks and (counts := _COUNTS.fullmatch(block[0][1])):
                block = block[1:]
            found = [_head(number, line) for number, line in block]
            heads += [head.groups() for head in found]
            numbers += [number for number, _ in block]
            blocks.append(_entries(found, [number for number, _ in block]))
    if not heads:
        raise InputError("The file has no instances.")
    sizes, columns, values = map(np.concatenate, zip(*blocks, strict=True))
    width = int(columns.max(initial=0)) + 1
    if counts:
        width = _declared_width(counts, len(heads), width)
    matrix = sparse.csr_array((values, columns, offsets_from_sizes(sizes)), shape=(len(heads), width))
    matrix.eliminate_zeros()
    table = pa.table(list(zip(*heads, strict=True)), names=["instance", "bag", "label"])
    return Table.of(Cells(table, numbers, unit="Line"), matrix=matrix)


def _content(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    stripped = (re.split(r"(?:^|\s)#", line)[0].strip() if "#" in line else line.strip() for line in lines)
    return ((number, line) for number, line in enumerate(stripped, start=1) if line)


def _head(number: int, line: str) -> re.Match[str]:
    if head := _HEAD.match(line) or _HEAD_WITH_COMMAS.match(line):
        return head
    raise InputError(f"Line {number} starts with {line[:30]!r}, where instance:bag:label is expected.")


def _entries(heads: list[re.Match[str]], numbers: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the number of entries in each line of a block, and their columns (from 0) and values."""
    lines = [
        head.string if head.re is _HEAD else f"head {head.string[head.end() :].replace(',', ' ')}".rstrip()
        for head in heads
    ]
    tokens = pc.utf8_split_whitespace(pa.array(lines, pa.large_string()))
    pairs = pc.list_slice(tokens, 1)
    sizes, flat = pc.list_value_length(pairs).to_numpy(), pairs.flatten()
    owners = np.repeat(np.arange(len(heads)), sizes)

    def refuse(bad: np.ndarray, problem: str) -> None:
        if bad.any():
            entry = int(np.argmax(bad))
            line, token = owners[entry], flat[entry].as_py()[:40]
            raise InputError(f"Line {numbers[line]} (bag {heads[line][2]!r}) has {token!r}: {problem}.")

    well_formed = pc.match_substring_regex(flat, f"^[0-9]+:{NUMBER}$").to_numpy(zero_copy_only=False)
    refuse(~well_formed, "feature:value is expected, both numbers")
    columns, values = pc.cast(pc.split_pattern(flat, ":").flatten(), pa.float64()).to_numpy().reshape(-1, 2).T
    refuse(columns > limits.MAX_FEATURES, f"the limit for a feature's number is {limits.MAX_FEATURES:,}")
    refuse(columns == 0, "features are numbered from 1")
    keys = owners * (limits.MAX_FEATURES + 1) + columns.astype(np.int64)
    order = np.argsort(keys, kind="stable")
    repeated = np.zeros(len(keys), bool)
    repeated[order[1:]] = np.diff(keys[order]) == 0
    refuse(repeated, "the line gives this feature twice")
    return sizes, columns[order].astype(np.int32) - 1, values[order]


def _declared_width(counts: re.Match[str], n_instances: int, width: int) -> int:
    if int(counts[1]) != n_instances:
        raise InputError(f"The first line announces {counts[1]} instances, but {n_instances} follow. Is it cut short?")
    declared = int(counts[2] or width)
    limits.check_features(declared)
    if declared < width:
        raise InputError(f"The first line announces {declared} features, but feature {width} occurs.")
    return declared
