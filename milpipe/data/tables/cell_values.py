"""Turning a table's columns into ids, labels and numbers, and saying where a bad cell is."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.data import limits
from milpipe.data.tables.columns import Roles
from milpipe.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_LABEL_WORDS = ("yes", "no", "positive", "negative", "pos", "neg")


@dataclass(frozen=True)
class Table:
    """A table whose column names are known, and whose cells are read once their roles are.

    `read(text, numeric)` gives those columns. `defaults` holds the roles that the format itself fixes, and `matrix`
    the features of a format that keeps them apart from its columns. `guessed` says that nothing but custom speaks
    for `defaults`.
    """

    names: Sequence[str]
    read: Callable[[list[str], list[str]], Cells]
    defaults: Roles = field(default_factory=dict)
    matrix: Any = None
    guessed: bool = False

    @classmethod
    def of(cls, cells: Cells, defaults: Roles | None = None, matrix: Any = None) -> Table:
        def read(text: list[str], numeric: list[str]) -> Cells:
            return replace(cells, table=cells.table.select(text + numeric))

        return cls(cells.table.column_names, read, defaults or {}, matrix)


@dataclass(frozen=True)
class Cells:
    """Columns in memory. `rows` gives each row's number as the user sees it, in `unit`s."""

    table: pa.Table
    rows: Sequence[int] | np.ndarray
    unit: str = "Row"
    decimal: str = "."
    bag: str | None = None

    def place(self, row: int) -> str:
        bag = as_text(self.table[self.bag][row : row + 1])[0].as_py() if self.bag else ""
        return f"{self.unit} {self.rows[row]}" + (f" (bag {bag[:80]!r})" if bag else "")

    def without_blank_rows(self, key: str) -> Cells:
        """Drop rows that are empty in every column. Only rows that lack `key` can be."""
        if not _is_empty(self.table[key]).any():
            return self
        batches, kept = [], []
        for batch in self.table.to_batches():
            blank = _is_empty(batch[key])
            for column in batch.columns:
                if not blank.any():
                    break
                blank &= _is_empty(column)
            batches.append(batch.filter(~blank) if blank.any() else batch)  # the rest are not copied
            kept.append(~blank)
        table, keep = pa.Table.from_batches(batches, self.table.schema), np.concatenate(kept)
        only_at_end = keep[: len(table)].all()
        return replace(self, table=table, rows=self.rows if only_at_end else np.asarray(self.rows)[keep])

    def distinct(self, name: str) -> tuple[pa.Array, np.ndarray]:
        """A column's values as trimmed text, in order of first appearance, and each row's position among them."""
        column = self.table[name]
        try:
            encoded = pc.dictionary_encode(_decoded(column), null_encoding="encode")
            merged = pc.dictionary_encode(_composed(as_text(encoded.chunks[-1].dictionary)))
        except pa.ArrowException:
            raise InputError(f"Column {name!r} holds {column.type}, which cannot be an id or a label.") from None
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
        if len(merged.dictionary) < len(merged):
            codes = merged.indices.to_numpy()[codes]
        return merged.dictionary, codes

    def ids(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """As `distinct`, for a column that names something in every row."""
        values, codes = self.distinct(name)
        self._refuse(pc.equal(values, ""), codes, f"has no value in column {name!r}")
        self._refuse_run_on(name, values, codes)
        return values.to_numpy(zero_copy_only=False), codes

    def labels(self, name: str) -> tuple[np.ndarray, np.ndarray] | None:
        """As `distinct`, as booleans, integers or floats where all values are. None for an empty column."""
        values, codes = self.distinct(name)
        lower = pc.utf8_lower(values)
        missing = _among(lower, MISSING)
        if pc.all(missing).as_py():
            return None
        self._refuse(missing, codes, f"has no label in column {name!r}")
        self._refuse_run_on(name, values, codes)
        if pc.all(_among(lower, ("true", "false"))).as_py():
            return pc.equal(lower, "true").to_numpy(zero_copy_only=False), codes
        written = pc.replace_substring(self._with_points(values), "−", "-")
        if pc.all(pc.match_substring_regex(written, f"^{NUMBER}$")).as_py():
            return whole_if_possible(pc.cast(written, pa.float64()).to_numpy()), codes
        first: dict[str, str] = {}
        for code, (spelling, word) in enumerate(zip(values.to_pylist(), lower.to_pylist(), strict=True)):
            if first.setdefault(word, spelling) != spelling and word not in _LABEL_WORDS:
                raise InputError(
                    f"{self.place(int(np.argmax(codes == code)))} has the label {spelling!r}, which differs from "
                    f"{first[word]!r} only in letter case. Spell them alike, or rename one if they are two classes."
                )
        return np.array([first[word] for word in lower.to_pylist()]), codes

    def numbers(self, name: str) -> pa.ChunkedArray:
        """A column as floats, null where a value is missing."""
        column = _decoded(self.table[name])
        if pa.types.is_floating(column.type):
            return pc.cast(column, pa.float32()) if pa.types.is_float16(column.type) else column
        if any(test(column.type) for test in (pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)):
            return pc.cast(column, pa.float64(), safe=False)
        try:
            if is_text(column):
                return pc.cast(self._with_points(column), pa.float64())
        except pa.ArrowInvalid:
            pass
        try:
            text = as_text(column)
        except pa.ArrowException:
            raise InputError(f"Column {name!r} holds {column.type}, not numbers. Pass --ignore {name!r}.") from None
        written = pc.utf8_lower(pc.replace_substring(self._with_points(self._ungrouped(text)), "−", "-"))
        for word, number in (("true", "1"), ("false", "0")):
            written = pc.if_else(pc.equal(written, word), number, written)
        written = pc.if_else(_among(written, MISSING), None, written)
        row = pc.index(pc.match_substring_regex(written, f"^({NUMBER}|[+-]?inf(inity)?)$"), False).as_py()
        if row >= 0:
            raise InputError(self._not_a_number(name, row, text[row].as_py()))
        return pc.cast(written, pa.float64())

    def _not_a_number(self, name: str, row: int, value: str) -> str:
        if value == name:
            advice = "The header is repeated there, as when files are joined: remove that row."
        elif value.lstrip("+-").translate(str.maketrans("", "", ".,'’ \u00a0\u202f")).isdigit():
            advice = f"The decimal mark is {self.decimal!r} (see --decimal); save numbers without thousands separators."
        else:
            advice = f"If the column is not a feature, pass --ignore {name!r}, or --label or --group if it is that."
        return f"{self.place(row)} has {value[:80]!r} in column {name!r}, which is not a number. {advice}"

    def _ungrouped(self, text: Any) -> Any:
        """Without thousands separators, if some number of the column proves that is what they are."""
        point, other = (r"\.", ",") if self.decimal == "." else (",", r"\.")
        marks = f"[{other}'’ \u00a0\u202f]"
        grouped = pc.match_substring_regex(text, f"^[+−-]?[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+({point}[0-9]*)?$")
        could_be_fraction = pc.match_substring_regex(text, f"^[+−-]?[0-9]+{other}[0-9]+$")
        if not pc.any(pc.and_not(grouped, could_be_fraction)).as_py():
            return text
        return pc.if_else(grouped, pc.replace_substring_regex(text, marks, ""), text)

    def _with_points(self, text: Any) -> Any:
        """Numbers as Arrow parses them. Beside decimal commas, a point is spoilt so that it cannot pass."""
        if self.decimal == ".":
            return text
        return pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")

    def _refuse_run_on(self, name: str, values: pa.Array, codes: np.ndarray) -> None:
        too_long = pc.greater(pc.utf8_length(values), limits.MAX_ID_LENGTH)
        self._refuse(too_long, codes, f"passes the limit of {limits.MAX_ID_LENGTH:,} characters in column {name!r}")
        broken = pc.match_substring_regex(values, r"[\x00\r\n]")
        self._refuse(broken, codes, f"has a line break or a null byte in column {name!r}: is a quote left open?")

    def _refuse(self, bad_values: pa.Array, codes: np.ndarray, problem: str) -> None:
        if (code := pc.index(bad_values, True).as_py()) >= 0:
            raise InputError(f"{self.place(int(np.argmax(codes == code)))} {problem}" + "." * (problem[-1] != "?"))


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def as_text(column: Any) -> Any:
    """Cells as text without padding. Empty cells and NaN are ""; whole floats lose their point."""
    column = _decoded(column)
    if pa.types.is_floating(column.type):
        column = pc.cast(column, pa.float64())
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        as_integer = pc.cast(pc.cast(pc.if_else(whole, column, 0.0), pa.int64()), pa.string())
        column = pc.if_else(pc.is_nan(column), "", pc.if_else(whole, as_integer, pc.cast(column, pa.string())))
    text = pc.fill_null(pc.cast(column, pa.large_string()), "")
    # A parser keeps the quotes of a cell that has padding before them.
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r'^\s+"(.*)"\s*$', r"\1"))


def same_text(text: str) -> str:
    """Accents in one form (macOS writes another), without the invisible marks that pasting leaves."""
    return unicodedata.normalize("NFC", text).strip("\ufeff\u200b\u200e\u200f")


def _composed(values: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(values)).as_py():
        return values
    return pa.array([same_text(value) for value in values.to_pylist()], values.type)


def whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    whole = numbers.dtype.kind in "iuf" and (np.abs(numbers, dtype=float) < 2**53).all() and (numbers % 1 == 0).all()
    return numbers.astype(np.int64) if whole else numbers


def _decoded(column: Any) -> Any:
    """Categories, string views and all-null columns as a type that Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        value_type = column.type.value_type
        if pa.types.is_string_view(value_type):
            value_type = pa.large_string()
            column = column.cast(pa.dictionary(column.type.index_type, value_type))
        return column.cast(value_type)
    if pa.types.is_string_view(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.large_string())
    return column


def _among(text: Any, choices: Iterable[str]) -> Any:
    return pc.is_in(text, pa.array(choices, text.type))


def _is_empty(column: Any) -> np.ndarray:
    column = _decoded(column)
    empty = pc.is_null(column, nan_is_null=True)
    if is_text(column):
        empty = pc.or_kleene(empty, pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column)))
    return empty.to_numpy(zero_copy_only=False)
