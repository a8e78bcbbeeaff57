"""Finding the header and the decimal mark in the first rows of a table as people save it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from milpipe.data import limits
from milpipe.data.formats import MAKERS
from milpipe.data.options import ReadOptions
from milpipe.data.roles import ROLES, Roles, plain
from milpipe.data.tables.cell_values import MISSING, NUMBER
from milpipe.data.tables.columns import lookup
from milpipe.errors import InputError, option

SAMPLE_ROWS = 200
_NUMBER = re.compile(NUMBER)
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


@dataclass(frozen=True)
class Header:
    """Column names, the position of the first row after them, and the roles that the layout implies or suggests."""

    names: list[str]
    body: int
    defaults: Roles
    guessed: bool = False


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell.replace(",", ".")) is not None


def commonest(values: Iterable[int]) -> int:
    """Return the most frequent value, and of equally frequent ones the largest."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> Header:
    """Find the header among the first rows, past any title. A table without one is label, bag, features."""
    if rows and set(map(plain, options.only(*MAKERS).given().values())).intersection(map(plain, rows[0])):
        return _header_of(list(rows[0]), [row for row in rows[1:] if any(row)], 1)
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError("The file is empty.")
    limits.check_columns(max(map(len, rows)))
    usual = commonest(count for count in filled if count)
    start = next(
        position
        for position, row in enumerate(rows)
        if filled[position] >= usual
        or (not any(row[:1]) and filled[position] == usual - 1 > 1 and not any(map(is_number, row)))  # a saved index
        or _is_mostly_numbers(row)
        or _names_columns(row, rows[position + 1 :], options, usual)
    )
    for position in range(start, min(start + 10, len(rows))):  # a title can be as wide as the table
        if _is_mostly_numbers(rows[position]):
            break
        if _names_columns(rows[position], rows[position + 1 :], options, usual):
            start = position
            break
    first, below = rows[start], [row for row in rows[start + 1 :] if any(row)]
    if _names_columns(first, below, options, usual) or not _resembles_rows_below(first, below):
        return _header_of(list(first), below, start + 1)
    # Above a table without a header, a row of several cells is more likely incomplete data than a title.
    start = next(at for at, row in enumerate(rows) if at == start or filled[at] > 1 or any(map(is_number, row)))
    names = [f"column{number}" for number in range(1, len(first) + 1)]
    empty = [name for column, name in enumerate(names) if not any(_column([first, *below], column))]
    used = [name for name in names if name not in empty]
    usual_layout = {"label": tuple(used[:1]), "bag": tuple(used[1:2])}
    other_layout = options.bag is not None and (options.label or lookup(options.bag, names) != used[1:2])
    defaults = {"left_out": tuple(empty)} | ({} if other_layout else usual_layout)
    return Header(names, start, defaults, guessed=options.bag is None)


def _is_mostly_numbers(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell]
    return len(cells) > 1 and is_number(cells[0]) and 2 * sum(map(is_number, cells)) > len(cells)


def _names_columns(row: Sequence[str], below: Sequence[Sequence[str]], options: ReadOptions, usual: int) -> bool:
    """Return whether the row holds the name of the bag or file column, or another that the user gave."""
    keys = {name for role in ("bag", "file") for usual in ROLES[role].usual_names for name in usual.split()}
    keys.update(plain(name) for role in ROLES for name in options.patterns(role) if not name.isdigit())
    if sum(map(bool, row)) < max(2, usual - 1):
        return False
    return any(
        cell and not is_number(cell) and plain(cell) in keys and cell not in _column(below[:1], column)
        for column, cell in enumerate(row)
    )


def _resembles_rows_below(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Return whether the first row is data. Features may be named 0, 1, 2, …, so numbers alone do not tell."""
    cells = [cell for cell in first if cell]
    if len(cells) > 3 and cells == [str(number) for number in range(len(cells))]:
        return False
    leading = [(column, cell) for column, cell in enumerate(first) if cell][:2]
    like_data = [is_number(cell) or cell in _column(below, column) for column, cell in leading]
    return all(like_data) or (any(like_data) and all(is_number(cell) or cell.lower() in MISSING for cell in cells[2:]))


def _column(rows: Sequence[Sequence[str]], position: int) -> list[str]:
    return [row[position] for row in rows if position < len(row)]


def _header_of(names: list[str], below: Sequence[Sequence[str]], body: int) -> Header:
    """Fit a row of names to the rows below it, and name the columns that it leaves blank."""
    width = commonest(map(len, below)) or len(names)
    counted = [str(number) for number in range(1, len(below) + 1)]
    if width == len(names) + 1 and any(_column(below, width - 1)) and _column(below, 0) == counted:
        names.insert(0, "")  # R writes row numbers without a header cell
    while len(names) > width and not names[-1]:
        names.pop()
    while len(names) < width and not any(_column(below, len(names))):
        names.append("")
    left_out, data_seen = [], False
    for position, name in enumerate(names):
        has_data = any(_column(below, position))
        if not name:
            names[position] = f"column{position + 1}"
            if not (has_data and data_seen):  # empty, or a saved index
                left_out.append(names[position])
        data_seen |= has_data
    return Header(names, body, {"left_out": tuple(left_out)})


def decimal_mark(cells: Iterable[str], separator: str | None) -> str | None:
    """Return the decimal mark of the first number that settles it, or None if no number has a mark.

    `1,234` and `1.234` settle nothing. If all are like that, the mark usual beside the separator is accepted.
    """
    doubtful = None
    for cell in cells:
        if ("," in cell or "." in cell) and is_number(cell):
            if not _COULD_BE_THOUSANDS.fullmatch(cell):
                return "," if "," in cell else "."
            doubtful = doubtful or cell
    usual = "," if separator == ";" else "."
    if doubtful and usual not in doubtful:
        raise InputError(
            f"{doubtful!r} could have a decimal mark or a thousands separator, and no other number tells which. "
            f"Pass {option('decimal', doubtful[-4])} if it is a fraction. If not, save the file without thousands "
            "separators."
        )
    return usual if doubtful else None
