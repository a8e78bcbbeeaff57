"""Excel workbooks."""

import re
import warnings
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa

from milpipe.data import limits
from milpipe.data.options import ReadOptions
from milpipe.data.readers.files import parsing
from milpipe.data.tables.cell_values import Cells, Table
from milpipe.data.tables.columns import lookup
from milpipe.data.tables.header import SAMPLE_ROWS, decimal_mark, find_header
from milpipe.errors import InputError, listing, option, unknown_name


def open_workbook(path: Path, options: ReadOptions) -> Table:
    """Read the worksheet that `options.sheet` names, or the only one that holds a table."""
    with parsing("an .xlsx workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        if (size := limits.unpacked_size(path)) > limits.MAX_WORKBOOK_BYTES:
            raise InputError(f"The workbook unpacks to {size / 1e9:.1f} GB; the limit is 2 GB. Save it as CSV.")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        rows = _filled_rows(_choose_sheet(book, options.sheet))
    numbers, grid = list(rows), list(rows.values())
    width = max(map(len, grid), default=0)
    header = find_header([row + [""] * (width - len(row)) for row in grid[:SAMPLE_ROWS]], options)
    columns = list(zip_longest(header.names, *grid[header.body :], fillvalue=""))
    table = pa.table([pa.array(column[1:], pa.string()) for column in columns], names=header.names)
    whole = Table.of(Cells(table, numbers[header.body :]), header.defaults)

    def read(text: list[str], numeric: list[str]) -> Cells:
        # Numbers that were pasted in as text may have decimal commas.
        typed = (cell for name in numeric for cell in table[name][:SAMPLE_ROWS].to_pylist())
        return replace(whole.read(text, numeric), decimal=options.decimal or decimal_mark(typed, None) or ".")

    return replace(whole, read=read, guessed=header.guessed)


def _choose_sheet(book: Any, name: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some programs record a size that leaves rows out
    if name is not None:
        if not (found := lookup(name, list(sheets))):
            raise unknown_name("sheet", name, sheets)
        return sheets[found[0]]
    tables = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible" and _holds_table(sheet)]
    if len(tables) > 1:
        raise InputError(f"The sheets {listing(tables)} each hold a table. Pass {option('sheet')} with one.")
    return sheets[tables[0]] if tables else book.worksheets[0]


def _holds_table(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=SAMPLE_ROWS, values_only=True)
    return sum(len(row) - row.count(None) > 1 for row in rows) > 1


def _text(cell: Any) -> str:
    """Return a cell as text. A whole number keeps the zeros that its format pads it with, as ids such as 007 have."""
    value = cell.value
    if value is None:
        return ""
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return f"{value:0{len(cell.number_format)}d}"
    return str(value).strip()


def _filled_rows(sheet: Any) -> dict[int, list[str]]:
    """Return the rows that are not empty by their number, each up to its last filled cell."""
    rows, width = {}, 0
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        row = [_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            rows[number], width = row, max(width, len(row))
        if max(len(rows) * width, number) > limits.MAX_WORKBOOK_CELLS:
            raise InputError(f"The sheet passes the limit of {limits.MAX_WORKBOOK_CELLS:,} cells. Save it as CSV.")
    return rows
