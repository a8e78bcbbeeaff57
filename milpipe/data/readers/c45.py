"""C4.5 files as the UCI repository has them: `bag,instance,features…,label.`, described by a .names file."""

import re
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from milpipe.data.options import ReadOptions
from milpipe.data.readers.delimited import Sample
from milpipe.data.readers.files import naming, open_text, side_file
from milpipe.data.tables.cell_values import Cells, Table, as_text
from milpipe.data.tables.header import Header, commonest, find_header, is_number
from milpipe.errors import InputError


def open_c45(path: Path, options: ReadOptions) -> Table:
    """Open a C4.5 file, with the column names of its .names file if there is one."""
    sample = Sample.of(path, options)
    widths = [max((column for column, cell in enumerate(row, 1) if cell), default=0) for row in sample.rows]
    width = commonest(filter(None, widths))
    if width == 0:
        raise InputError("The file is empty.")
    if width < 4:
        raise InputError(f"A C4.5 row is bag, instance, features and label, but these have {width} cells.")
    body = next(at for at, row in enumerate(sample.rows) if widths[at] == width or any(map(is_number, row)))
    if not any(map(is_number, sample.rows[body])):  # a header: an ordinary table that is merely named .data
        return sample.table(find_header(sample.rows, options))
    if (names_file := side_file(path)) is None:
        attributes = dict.fromkeys(["bag", "instance", *(f"f{number}" for number in range(1, width - 2))], "")
    else:
        with naming(names_file.name):
            attributes = _attributes(names_file, options.encoding)
        if len(attributes) + 1 != width:
            raise InputError(f"Rows have {width} cells, but {names_file.name} lists {len(attributes)} and a label.")
    label = "label" if "label" not in attributes else "class label"
    empty_end = [
        f"column{column + 1}" for column in range(width, commonest(len(row) for row in sample.rows if any(row)))
    ]
    names = [*attributes, label, *empty_end]
    ignored = (*(name for name, kind in attributes.items() if kind == "ignore"), *empty_end)
    roles = {"bag": (names[0],), "label": (label,), "left_out": ignored}
    if not attributes[names[1]].startswith("continuous") or re.search(r"(?i)id$|inst", names[1]):
        roles["instance"] = (names[1],)
    table = sample.table(Header(names, body, roles))

    def read(text: list[str], numeric: list[str]) -> Cells:
        cells = table.read(text, numeric)
        if label not in text:
            return cells
        labels = pc.replace_substring_regex(as_text(cells.table[label]), r"\s*\.?\s*(\|.*)?$", "")
        return replace(cells, table=cells.table.set_column(text.index(label), label, labels))

    return replace(table, read=read)


def _attributes(path: Path, encoding: str) -> dict[str, str]:
    """Return each attribute's type. The first entry lists the classes and has no colon; `|` starts a comment."""
    with open_text(path, encoding) as file:
        entries = [line.partition("|")[0].partition(":") for line in file]
    return {name.strip(): kind.strip().rstrip(".").lower() for name, colon, kind in entries if colon}
