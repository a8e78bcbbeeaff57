"""Joining two label tables, such as one of patients and one of slides, on the column that they share."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from milpipe.data.roles import IDENTIFIER, ROLES, SUBJECT_WORD, named_like, plain
from milpipe.data.tables.cell_values import Cells, Table
from milpipe.data.tables.header import is_number
from milpipe.errors import InputError, listing


@dataclass(frozen=True)
class TextTable:
    """A small table as text, by column, and the number of each row as the user sees it."""

    columns: dict[str, np.ndarray]
    rows: np.ndarray

    @classmethod
    def of(cls, table: Table) -> Self:
        """Read all of a table but its blank rows and a saved index. Decimal commas become points."""
        if len(set(table.names)) < len(table.names):
            raise InputError(f"Two of the columns {listing(table.names)} have the same name. Give each its own.")
        names = [name for name in table.names if name not in table.defaults.get("left_out", ())]
        cells = table.read(names, []).without_blank_rows(names[0])
        if cells.table.num_rows == 0:
            raise InputError("The table has no rows of data.")
        columns = {}
        for name in names:
            values, which = cells.distinct(name)
            texts = values.to_pylist()
            if cells.decimal == ",":
                texts = [text.replace(",", ".") if is_number(text) else text for text in texts]
            columns[name] = np.array(texts, object)[which]
        return cls(columns, np.asarray(cells.rows))

    def table(self) -> Table:
        """Return it in the form that label tables are read from."""
        return Table.of(Cells(pa.table(self.columns), self.rows))

    def row_by_value(self, key: str) -> dict[str, int] | None:
        """Return the row of each value in the column `key`, or None if rows with one value differ elsewhere."""
        rows: dict[str, int] = {}
        for row, value in enumerate(self.columns[key].tolist()):
            first = rows.setdefault(value, row) if value else row
            if first != row and any(values[first] != values[row] for values in self.columns.values()):
                return None
        return rows


def joined(first: TextTable, second: TextTable) -> TextTable:
    """Return the table with the finer rows, extended by the other's columns. A row without a partner has them empty."""
    if _lists_files(second) and not _lists_files(first):
        first, second = second, first
    spelled = {plain(name): name for name in second.columns}
    shared = [(name, spelled[plain(name)]) for name in first.columns if plain(name) in spelled]
    if not shared:
        raise InputError(
            f"The label tables share no column to join them on. One has {listing(first.columns)}, and the other "
            f"{listing(second.columns)}. Give the column that they have in common the same name."
        )
    shared.sort(key=lambda pair: not named_like(pair[0], IDENTIFIER, SUBJECT_WORD))
    for fine, coarse, pairs in ((first, second, shared), (second, first, [pair[::-1] for pair in shared])):
        for key, their_key in pairs:
            if (rows := coarse.row_by_value(their_key)) is not None:
                partners = np.array([rows.get(value, -1) for value in fine.columns[key].tolist()])
                if (partners < 0).all():
                    raise InputError(
                        f"The label tables have no value of {key!r} in common. One has {listing(fine.columns[key][:2])}"
                        f", and the other {listing(coarse.columns[their_key][:2])}."
                    )
                return _extended(fine, coarse, partners, {theirs: ours for ours, theirs in pairs}, key)
    raise InputError(
        f"The label tables share {listing(name for name, _ in shared)}, but in both of them one value has several rows "
        "that differ. One table needs a single row for each value."
    )


def _lists_files(table: TextTable) -> bool:
    names = " ".join(ROLES["file"].usual_names + ROLES["bag"].usual_names).split()
    return any(plain(name) in names for name in table.columns)


def _extended(fine: TextTable, coarse: TextTable, partners: np.ndarray, same: dict[str, str], key: str) -> TextTable:
    """Add the columns of `coarse`, at the rows `partners`. Where both tables have a column, they must agree."""
    columns = dict(fine.columns)
    for name, values in coarse.columns.items():
        theirs = np.where(partners >= 0, values[partners], "")
        ours = columns.get(same.get(name, name), theirs)
        for row in np.flatnonzero((ours != theirs) & (ours != "") & (theirs != "")):
            if not _same_number(ours[row], theirs[row]):
                raise InputError(
                    f"The label tables disagree on {name!r} where {key!r} is {fine.columns[key][row]!r}: "
                    f"{ours[row]!r} and {theirs[row]!r}. Remove or rename that column in one of them."
                )
        columns[same.get(name, name)] = np.where(ours != "", ours, theirs)
    return replace(fine, columns=columns)


def _same_number(first: str, second: str) -> bool:
    numbers = [float(text.replace(",", ".")) for text in (first, second) if is_number(text)]
    return len(numbers) == 2 and numbers[0] == numbers[1]
