"""C4.5 files as the UCI repository has them: `bag,instance,features…,label.`, described by a .names file."""

import re
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from milpipe.data.cells import Cells, Table, as_text
from milpipe.data.files import naming, open_text, side_file
from milpipe.data.formats.delimited import Sample
from milpipe.data.formats.header import Header, commonest
from milpipe.data.options import ReadOptions
from milpipe.errors import InputError


def open_c45(path: Path, options: ReadOptions) -> Table:
    sample = Sample.of(path, options)
    body = next((position for position, row in enumerate(sample.rows) if any(row) and row[0][:1] != "|"), None)
    if body is None:
        raise InputError("The file is empty.")
    width = commonest(len(row) for row in sample.rows if any(row))
    if width < 4:
        raise InputError(f"A C4.5 row is bag, instance, features and label, but these have {width} cells.")
    if (names_file := side_file(path)) is None:
        attributes = dict.fromkeys(["bag", "instance", *(f"f{number}" for number in range(1, width - 2))], "")
    else:
        with naming(names_file.name):
            attributes = _attributes(names_file, options.encoding)
        if len(attributes) + 1 != width:
            raise InputError(f"Rows have {width} cells, but {names_file.name} lists {len(attributes)} and a label.")
    label = "label" if "label" not in attributes else "class label"
    names = [*attributes, label]
    ignored = tuple(name for name, kind in attributes.items() if kind == "ignore")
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
    """Each attribute's declared type. The first entry lists the classes and has no colon; `|` starts a comment."""
    with open_text(path, encoding) as file:
        entries = [line.partition("|")[0].partition(":") for line in file]
    return {name.strip(): kind.strip().rstrip(".").lower() for name, colon, kind in entries if colon}
