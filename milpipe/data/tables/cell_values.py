"""Turning a table's columns into ids, labels and numbers, and saying where a bad cell is."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.data import limits
from milpipe.data.roles import ROLES, Roles
from milpipe.errors import InputError, option

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_LABEL_WORDS = ("yes", "no", "positive", "negative", "pos", "neg")
# In lower case. The first pattern never names a class; the second does in a column such as "known" and "unknown".
_NO_VALUE = (
    r"^(n[./]?a\.?|#n/a|#value!|#ref!|#div/0!|<na>|nan|null|\?+|'?--+|\[(unknown|discrepancy|pending)\]"
    r"|\[?not[ _](available|applicable|reported|evaluated|recorded|assessed)\]?|)$"
)
_PROBABLY_NO_VALUE = (
    r"^(\[?(unknown|unk|missing|unlabell?ed|not[ _](determined|known|tested|done))\]?|n[./]?d\.?|[-–—.])$"
)
_QUANTITY = r"^[<>≤≥~=$€£(+−－-]* ?[\pN.,][\pN.,．'’\pZ]*([eE][+-]?[0-9]+)? ?([%€)-]|[°µa-zA-Z/]{1,5})?$"
_DATE = r"^[0-9]{1,4}\.[0-9]{1,2}\.[0-9]{1,4}$"
_SAMPLE_CELLS = 5000


class Labels(NamedTuple):
    """A column of labels: its distinct `values`, each row's position among them, and which of them are `missing`.

    A missing value is replaced by one that is present.
    """

    values: np.ndarray
    codes: np.ndarray
    missing: np.ndarray


@dataclass(frozen=True)
class Table:
    """A table whose column names are known, and whose cells are read once their roles are.

    `read(text, numeric)` gives those columns. `defaults` holds the roles that the format itself fixes, and `matrix`
    the features of a format that keeps them apart from its columns. `guessed` says that `defaults` are only the usual
    layout of a file without a header. `stored` holds the fields of `Dataset` that a converted file records.
    `declared` holds the values of the columns that the format declares to be categories. `matrix_names` names
    the features in `matrix`, where columns of the table may be features beside them.
    """

    names: Sequence[str]
    read: Callable[[list[str], list[str]], Cells]
    defaults: Roles = field(default_factory=dict)
    matrix: Any = None
    guessed: bool = False
    stored: dict[str, Any] = field(default_factory=dict)
    declared: dict[str, tuple[str, ...]] = field(default_factory=dict)
    matrix_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, cells: Cells, defaults: Roles | None = None, matrix: Any = None) -> Table:
        """Return a table whose cells are already in memory."""

        def read(text: list[str], numeric: list[str]) -> Cells:
            return replace(cells, table=cells.table.select(text + numeric))

        return cls(cells.table.column_names, read, defaults or {}, matrix)

    def read_roles(self, roles: Roles, also_as_text: Sequence[str]) -> Cells:
        """Read the columns that have a role, and some others as text, without blank rows."""
        text = [name for role in ROLES if role != "coordinates" for name in roles.get(role, ())]
        as_text = dict.fromkeys([*text, *also_as_text])
        numeric = [name for name in roles.get("features", ()) + roles.get("coordinates", ()) if name not in as_text]
        cells = self.read(list(as_text), numeric).without_blank_rows(roles["bag"][0])
        if cells.table.num_rows == 0:
            raise InputError("The table has no rows of data.")
        return replace(cells, bag=roles["bag"][0])


@dataclass(frozen=True)
class Cells:
    """Columns in memory. `rows` gives each row's number as the user sees it, in `unit`s."""

    table: pa.Table
    rows: Sequence[int] | np.ndarray
    unit: str = "Row"
    decimal: str = "."
    bag: str | None = None

    def place(self, row: int) -> str:
        """Name a row and its bag for a message."""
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
        """Return a column's distinct values as trimmed text, and each row's position among them."""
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
        """Return what `distinct` does, for a column that must name something in every row."""
        values, codes = self.distinct(name)
        self._refuse(pc.equal(values, ""), codes, f"has no value in column {name!r}.")
        self._refuse_unclosed_quote(name, values, codes)
        return values.to_numpy(zero_copy_only=False), codes

    def optional_ids(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return what `ids` does, for a column in which an id may be missing. Every missing id is ""."""
        values, codes = self.distinct(name)
        self._refuse_unclosed_quote(name, values, codes)
        return np.where(missing_labels(values), "", values.to_numpy(zero_copy_only=False)), codes

    def labels(self, name: str, target: str | None) -> Labels | None:
        """Return a column's labels, as booleans, integers or floats if they all are. Return None if it has none."""
        values, codes = self.distinct(name)
        missing = missing_labels(values)
        if missing.all():
            return None
        self._refuse_unclosed_quote(name, values, codes)
        values = pc.if_else(missing, values[int(missing.argmin())], values)
        lower = pc.utf8_lower(values)
        if pc.all(_among(lower, ("true", "false"))).as_py():
            return Labels(pc.equal(lower, "true").to_numpy(zero_copy_only=False), codes, missing)
        written = pc.replace_substring(self._with_points(pc.utf8_normalize(values, "NFKC")), "−", "-")
        is_number = _matches(written, f"^{NUMBER}$")
        numbers = whole_if_possible(pc.cast(written.filter(is_number), pa.float64()).to_numpy())
        if is_number.all():
            return Labels(numbers, codes, missing)
        n_numbers, has_bounds = len(np.unique(numbers)), _matches(values, "^[<>≤≥~]").any()
        quantities = n_numbers > 10 or (n_numbers > 2 and (numbers.dtype.kind == "f" or has_bounds))
        if target in ("regression", "survival") or (target is None and quantities):
            code = int((is_number | missing).argmin())
            classes = "" if target else f" If the labels are classes, pass {option('target', 'multiclass')}."
            raise InputError(
                f"{self.place(int(np.argmax(codes == code)))} has the label {values[code].as_py()!r} in column "
                f"{name!r}, where a plain number is needed. Give it one, or empty it to leave the bag out.{classes}"
            )
        first: dict[str, str] = {}
        for code, (spelling, word) in enumerate(zip(values.to_pylist(), lower.to_pylist(), strict=True)):
            if first.setdefault(word, spelling) != spelling and word not in _LABEL_WORDS:
                raise InputError(
                    f"{self.place(int(np.argmax(codes == code)))} has the label {spelling!r}, which differs from "
                    f"{first[word]!r} only in letter case. Spell them alike, or rename one if they are two classes."
                )
        return Labels(np.array([first[word] for word in lower.to_pylist()]), codes, missing)

    def columns_without_numbers(self, names: Collection[str]) -> list[str]:
        """Return those of the named columns that are empty, or hold words, dates or ids in place of numbers."""
        columns = zip(self.table.column_names, self.table.columns, strict=True)
        return [name for name, column in columns if name in names and _holds_no_numbers(column)]

    def numbers(self, name: str) -> pa.ChunkedArray:
        """Return a column as floats, null where a value is missing."""
        column = self.table[name]
        if column.type == pa.float64():
            return column
        column = _decoded(column)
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
            raise InputError(
                f"Column {name!r} holds {column.type}, not numbers. Pass {option('ignore', name)}."
            ) from None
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
            advice = f"The decimal mark is {self.decimal!r} (see {option('decimal')}). Remove thousands separators."
        else:
            advice = f"If the column is not a feature, pass {option('ignore', name)}, or name its role."
        return f"{self.place(row)} has {value[:80]!r} in column {name!r}, which is not a number. {advice}"

    def _ungrouped(self, text: Any) -> Any:
        """Remove thousands separators, if some number of the column proves that this is what they are."""
        point, other = (r"\.", ",") if self.decimal == "." else (",", r"\.")
        marks = f"[{other}'’ \u00a0\u202f]"
        grouped = pc.match_substring_regex(text, f"^[+−-]?[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+({point}[0-9]*)?$")
        could_be_fraction = pc.match_substring_regex(text, f"^[+−-]?[0-9]+{other}[0-9]+$")
        if not pc.any(pc.and_not(grouped, could_be_fraction)).as_py():
            return text
        return pc.if_else(grouped, pc.replace_substring_regex(text, marks, ""), text)

    def _with_points(self, text: Any) -> Any:
        """Turn decimal commas into points. Beside them a point is an error, so it is made unreadable."""
        if self.decimal == ".":
            return text
        return pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")

    def _refuse_unclosed_quote(self, name: str, values: pa.Array, codes: np.ndarray) -> None:
        too_long = pc.greater(pc.utf8_length(values), limits.MAX_ID_LENGTH)
        self._refuse(too_long, codes, f"passes the limit of {limits.MAX_ID_LENGTH:,} characters in column {name!r}.")
        broken = pc.match_substring_regex(values, r"[\x00\r\n]")
        self._refuse(broken, codes, f"has a line break or a null byte in column {name!r}: is a quote left open?")

    def _refuse(self, bad_values: pa.Array, codes: np.ndarray, problem: str) -> None:
        if (code := pc.index(bad_values, True).as_py()) >= 0:
            raise InputError(f"{self.place(int(np.argmax(codes == code)))} {problem}")


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def as_text(column: Any) -> Any:
    """Return cells as text without padding. Empty cells and NaN are ""; whole floats lose their point."""
    column = _decoded(column)
    if pa.types.is_floating(column.type):
        column = pc.cast(column, pa.float64())
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        as_integer = pc.cast(pc.cast(pc.if_else(whole, column, 0.0), pa.int64()), pa.string())
        column = pc.if_else(pc.is_nan(column), "", pc.if_else(whole, as_integer, pc.cast(column, pa.string())))
    text = pc.fill_null(pc.cast(column, pa.large_string()), "")
    # A parser keeps the quotes of a cell that has padding before them.
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r'^\s+"(.*)"\s*$', r"\1"))


def texts_of(values: np.ndarray) -> np.ndarray:
    """Return an array's values as `as_text` spells them."""
    return as_text(pa.array(values)).to_numpy(zero_copy_only=False)


def missing_labels(values: pa.Array) -> np.ndarray:
    """Return which of a column's distinct texts say that there is no value, such as "", "NA" or "[Not Available]"."""
    lower = pc.utf8_lower(values)
    missing, probably = _matches(lower, _NO_VALUE), _matches(lower, _PROBABLY_NO_VALUE)
    if _matches(lower, r"^\++$").any():  # beside "+", "-" is a class
        probably &= ~_matches(lower, "^[-–—]$")
    none = _matches(lower, "^none$")  # Python's None among numbers, but a class among words
    if none.any() and _matches(lower, f"^({NUMBER}|true|false)$")[~(missing | probably | none)].all():
        probably |= none
    return missing | probably if np.count_nonzero(~(missing | probably)) != 1 else missing


def _holds_no_numbers(column: pa.ChunkedArray) -> bool:
    """Numbers with units or bounds count, so that they are reported and not dropped. A few all-digit ids do not."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return bool(column.null_count == len(column))
    try:
        column = _decoded(column)
        if is_text(column) and all(re.fullmatch(NUMBER, cell or "") for cell in column[:3].to_pylist()):
            return False
        if len(column) > _SAMPLE_CELLS:
            column = column.take(np.linspace(0, len(column) - 1, _SAMPLE_CELLS, dtype=int))
        values = pc.unique(pc.utf8_lower(as_text(column)))
    except pa.ArrowException:
        return False
    values = values.filter(~_matches(values, _NO_VALUE))
    numeric = (_matches(values, _QUANTITY) & ~_matches(values, _DATE)) | _matches(values, "^(true|false|-?inf)$")
    return bool(np.count_nonzero(numeric) <= len(values) / 5)


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def same_text(text: str) -> str:
    """Return text with accents in one form (macOS writes another), and without the marks that pasting leaves."""
    return unicodedata.normalize("NFC", text).strip("\ufeff\u200b\u200e\u200f")


def _composed(values: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(values)).as_py():
        return values
    return pa.array([same_text(value) for value in values.to_pylist()], values.type)


def whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    """Return an array as integers if all its numbers are whole, and else unchanged."""
    whole = numbers.dtype.kind in "iuf" and (np.abs(numbers, dtype=float) < 2**53).all() and (numbers % 1 == 0).all()
    return numbers.astype(np.int64) if whole else numbers


def _decoded(column: Any) -> Any:
    """Convert categories, string views and all-null columns to a type that Arrow's functions take."""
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
