"""CSV, TSV and their kin. The first rows settle the dialect; pyarrow parses the rest."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from milpipe.data.formats import MAKERS
from milpipe.data.options import ReadOptions
from milpipe.data.readers.files import is_gzipped, not_text, open_text
from milpipe.data.roles import plain
from milpipe.data.tables.cell_values import Cells, Table, as_text, is_text
from milpipe.data.tables.header import SAMPLE_ROWS, Header, commonest, decimal_mark, find_header, is_number
from milpipe.errors import InputError

_SEPARATORS = "\t;|,"  # in order of preference: the others often enclose commas
_SAMPLE_CHARACTERS = 2**18
_LONGEST_LINE = 2**24
_BLOCK_BYTES = 2**22


def open_delimited(path: Path, options: ReadOptions) -> Table:
    """Open a delimited text file, whose dialect and header are found from its first rows."""
    sample = Sample.of(path, options)
    return sample.table(find_header(sample.rows, options))


@dataclass(frozen=True)
class Sample:
    """The first rows of a delimited file, and the number of the line on which each ends."""

    path: Path
    options: ReadOptions
    separator: str
    rows: list[list[str]]
    line_ends: list[int]

    @classmethod
    def of(cls, path: Path, options: ReadOptions) -> "Sample":
        """Read the first rows of a file."""
        lines = first_lines(path, options.encoding)
        n_comments = next((at for at, line in enumerate(lines) if line.lstrip()[:1] not in ("", "%", "#")), 0)
        if options.text:
            csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
        separator = options.separator or _separator_around(options, lines[n_comments:][:1])
        separator = separator or _find_separator(lines[n_comments:][:50])
        if n_comments:
            width = commonest(len(row) for row, _ in _records(lines[n_comments:], separator) if any(row))
            lines[:n_comments] = [_row_in_comment(line, separator, width) for line in lines[:n_comments]]
        records = list(_records(lines, separator))
        return cls(path, options, separator, [row for row, _ in records], [end for _, end in records])

    def table(self, header: Header) -> Table:
        """Return the whole file as a table with this header."""
        return Table(header.names, partial(self._read, header), header.defaults, guessed=header.guessed)

    def _read(self, header: Header, text: list[str], numeric: list[str]) -> Cells:
        decimal = self.options.decimal or decimal_mark(self._cells_of(header, numeric or text[1:]), self.separator)
        skipped = self.line_ends[header.body - 1] if header.body else 0
        # A column that starts with a word or a gap is read as text, so that it does not force the slow way on all.
        first_row = dict(zip(header.names, next(filter(any, self.rows[header.body :]), ()), strict=False))
        types = dict.fromkeys(text, pa.string())
        types |= {name: pa.float64() if is_number(first_row.get(name, "0")) else pa.string() for name in numeric}
        rows: range | np.ndarray
        try:
            table = self._parse(header, skipped, types, decimal or ".")
            rows = range(skipped + 1, skipped + 1 + table.num_rows)
        except (pa.ArrowInvalid, UnicodeError, OSError):  # the last is for a damaged gzip file
            table, rows = self._parse_as_text(header, skipped, text + numeric)
        if decimal is None:
            unparsed = (table[name] for name in numeric if is_text(table[name]))
            marked = (pc.filter(column, pc.match_substring_regex(column, "[.,]")) for column in unparsed)
            cells = chain.from_iterable(as_text(column[:SAMPLE_ROWS]).to_pylist() for column in marked)
            decimal = decimal_mark(cells, self.separator)
        if decimal is None:
            with suppress(InputError):  # these may be ids, which prove nothing
                decimal = decimal_mark(self._cells_of(header, text[1:]), self.separator)
        return Cells(table, rows, decimal=decimal or ".")

    def _cells_of(self, header: Header, names: list[str]) -> Iterator[str]:
        """Yield the sample's cells in the named columns."""
        wanted = set(names)
        for row in self.rows[header.body :]:
            yield from (cell for name, cell in zip(header.names, row, strict=False) if name in wanted)

    def _parse_as_text(self, header: Header, skipped: int, names: list[str]) -> tuple[pa.Table, np.ndarray]:
        """Parse a file that the typed parser refused, as text and on one thread. Also return the rows' numbers."""
        blank, ragged = [], []

        def on_other_width(row: Any) -> str:
            if row.text.replace(self.separator, "").strip():
                ragged.append(row)
                return "error"
            blank.append(row.number - skipped - 1)
            return "skip"

        with open_text(self.path, self.options.encoding) as file:  # pyarrow does not say when decoding is at fault
            while file.read(_BLOCK_BYTES):
                pass
        try:
            table = self._parse(header, skipped, dict.fromkeys(names, pa.string()), ".", on_other_width)
        except pa.ArrowInvalid as error:
            if not ragged:
                raise InputError(f"The table has no rows of data, or a quote that is never closed ({error}).") from None
            if self.separator == " " and "  " in ragged[0].text:
                raise InputError(
                    f"Row {ragged[0].number} is lined up with runs of spaces: {ragged[0].text[:60]!r}. Save the table "
                    "with one comma, tab or space between cells."
                ) from None
            raise InputError(
                f"Row {ragged[0].number} has {ragged[0].actual_columns} cells where the table has "
                f"{len(header.names)} columns: {ragged[0].text[:60]!r}. Is it a note, is it cut short, or does a "
                f"cell hold an unquoted {self.separator!r}?"
            ) from None
        return table, skipped + 1 + np.delete(np.arange(table.num_rows + len(blank)), blank)

    def _parse(
        self, header: Header, skipped: int, types: dict[str, pa.DataType], decimal: str, on_other_width: Any = None
    ) -> pa.Table:
        careful = on_other_width is not None
        reading = arrow_csv.ReadOptions(
            column_names=header.names,
            skip_rows=skipped,
            encoding=self.options.encoding,
            use_threads=not careful,
            block_size=max(_BLOCK_BYTES, 2048 * len(header.names)),
        )
        splitting = arrow_csv.ParseOptions(
            delimiter=self.separator,
            ignore_empty_lines=False,
            newlines_in_values=careful or self.options.text is not None,
            invalid_row_handler=on_other_width,
        )
        # With the types given, pyarrow frees each block of text as it goes.
        converting = arrow_csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=[""], decimal_point=decimal
        )
        with pa.input_stream(str(self.path), compression="gzip" if is_gzipped(self.path) else None) as file:
            return arrow_csv.read_csv(file, read_options=reading, parse_options=splitting, convert_options=converting)


def first_lines(path: Path, encoding: str) -> list[str]:
    """Return enough of a text file's first lines to tell its format and dialect."""
    lines: list[str] = []
    size = 0
    with open_text(path, encoding) as file:
        for line in islice(iter(lambda: file.readline(_LONGEST_LINE), ""), SAMPLE_ROWS):
            if "\0" in line:
                raise not_text(path, encoding)
            if len(line) == _LONGEST_LINE:
                raise InputError(f"Line {len(lines) + 1} passes the limit of {_LONGEST_LINE:,} characters.")
            lines.append(line)
            size += len(line)
            if size > _SAMPLE_CHARACTERS and len(lines) >= 12:
                break
    return lines


def _row_in_comment(line: str, separator: str, width: int) -> str:
    """Return a blank line for a comment above the table, unless it is a header or a row that merely starts like one."""
    if separator == " " and re.match(r"\s*[%#]+\s", line):  # any sentence has cells: a header must name the bags
        words = line.split()[1:]
        is_header = width - 1 <= len(words) <= width and "bag" in map(plain, words) and "," not in line
        return " ".join(words) + "\n" if is_header else "\n"
    return line if len(next(_records([line], separator))[0]) == width else "\n"


def _records(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        for row in reader:
            yield [cell.strip() for cell in row], reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} cannot be split into cells ({error}). Is a quote left open?"
        ) from None


def _separator_around(options: ReadOptions, header: list[str]) -> str | None:
    """Return the character that sets off the name of a column of raw inputs, whose texts may hold any other."""
    names = set(map(plain, options.only(*MAKERS).given().values()))
    if not names or not header:
        return None
    marks = [mark for mark in _SEPARATORS if names & set(map(plain, next(_records(header, mark))[0]))]
    return marks[0] if marks else None


def _find_separator(lines: list[str]) -> str:
    """Return the character that splits the lines into the most numbers."""
    scores = {}
    for separator in _SEPARATORS:
        rows = [row for row, _ in _records([line[:4000] for line in lines], separator) if any(row)]
        if commonest(map(len, rows)) > 1:
            numbers = sum(is_number(cell) for row in rows for cell in row)
            scores[separator] = (numbers, sum(len(row) > 1 for row in rows))
    if scores:
        return max(scores, key=scores.__getitem__)
    last = next(filter(None, map(str.strip, lines[::-1])), "")
    return next((mark for mark in _SEPARATORS + " " if mark in last), ",")
