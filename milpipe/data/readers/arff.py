"""WEKA's ARFF: relational (one bag a line, with one label or several), or flat with the bag in the first column.

KEEL's .dat files are flat ARFF with ranges after the types, and with lists of the inputs and outputs.
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from milpipe.data import limits
from milpipe.data.options import ReadOptions
from milpipe.data.readers.files import naming, open_text, parsing, side_file
from milpipe.data.roles import Roles
from milpipe.data.tables.cell_values import Cells, Table
from milpipe.data.tables.columns import find_roles
from milpipe.data.tables.header import is_number
from milpipe.errors import InputError, listing

logger = logging.getLogger(__name__)

# WEKA's tokens: commas and white space alike separate values, either quote encloses one, and % starts a comment.
_TOKEN = re.compile(r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|%.*|[{}'"]|[^\s,{}'"%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = ("numeric", "real", "integer", "string", "date", "relational")

Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str
    values: dict[str, None] | None = None  # in the order of their declaration
    omitted: str = "0"  # what a sparse row means by leaving it out: of declared values, the first


def open_arff(path: Path, options: ReadOptions) -> Table:
    """Read an ARFF file as a table with a row per instance."""
    with open_text(path, options.encoding) as file:
        lines = ((number, tokens) for number, line in enumerate(file, start=1) if (tokens := _tokens(line, number)))
        outer, inner, listed = _header(lines)
        cells = _body(lines, outer, inner)
    names = [attribute.name for attribute in outer if attribute.kind != "relational"]
    if inner:
        bags_at = [attribute.kind for attribute in outer].index("relational")
        labels = _listed_labels(path, names) or tuple(names[bags_at:])
        defaults: Roles = {"bag": (cells.table.column_names[0],), "label": labels, "left_out": tuple(names)}
    else:
        defaults = _flat_roles(names, listed, options)
    defaults["left_out"] += tuple(attribute.name for attribute in outer + inner if attribute.kind == "date")
    # Two numbers, such as {0, 1}, say as much as they stand.
    declared = {
        attribute.name: tuple(value.strip() for value in attribute.values)
        for attribute in outer + inner
        if attribute.values and (len(attribute.values) > 2 or not all(map(_is_plain_value, attribute.values)))
    }
    for name in (attribute.name for attribute in inner if attribute.name in declared):
        known = {"?", *declared[name]}
        found, which = cells.distinct(name)
        for code, value in enumerate(found.to_pylist()):
            if value not in known:
                place = cells.place(int(np.argmax(which == code)))
                raise InputError(f"{place} has {value[:80]!r}, which is not declared for {name!r}.")
    return replace(Table.of(cells, defaults), declared=declared)


def _is_plain_value(value: str) -> bool:
    return is_number(value) or value.lower() in ("true", "false")


def _flat_roles(names: list[str], listed: Roles, options: ReadOptions) -> Roles:
    """The bag comes first and the label last, unless usual names, or KEEL's inputs and outputs, say otherwise."""
    if unknown := [name for some in listed.values() for name in some if name not in names]:
        raise InputError(f"@inputs or @outputs lists {listing(unknown)}, which no attribute is named.")
    outputs = listed.get("@output", ())
    inputs = listed.get("@input") or [name for name in names if name not in outputs] or names
    by_name = find_roles(names, options, ("bag", "label"), {})
    by_place: Roles = {"bag": (inputs[0],), "label": (names[-1],)}
    roles = {role: column for role, column in by_place.items() if role not in by_name}
    return roles | ({"label": outputs} if outputs else {}) | {"left_out": tuple(set(names) - set(inputs))}


def _tokens(text: str, number: int) -> list[str]:
    if not any(mark in text for mark in "'\"%{}"):
        return text.replace(",", " ").split()
    tokens = _TOKEN.findall(text)
    if "'" in tokens or '"' in tokens:
        raise InputError(f"Line {number} has a quote that is never closed. Is the file cut short?")
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _header(lines: Lines) -> tuple[list[_Attribute], list[_Attribute], Roles]:
    """Return the attributes of a line, those inside its relational attribute, and KEEL's inputs and outputs."""
    listed: Roles = {}
    outer: list[_Attribute] = []
    inner: list[_Attribute] = []
    current = outer
    for number, tokens in lines:
        keyword = tokens[0].lower()
        if keyword == "@attribute":
            attribute = _attribute(tokens, number)
            current.append(attribute)
            if attribute.kind == "relational":
                if inner or sum(other.kind == "relational" for other in outer) > 1:
                    raise InputError(f"Line {number} declares a second relational attribute; one holds the bags.")
                current = inner
        elif keyword == "@end" and current is inner and inner:
            current = outer
        elif keyword == "@data" and current is outer and outer:
            limits.check_columns(len(outer) + len(inner))
            return outer, inner, listed
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            listed[keyword.removesuffix("s")] = tuple(map(_unquote, tokens[1:]))
        elif keyword != "@relation":
            expected = "@attribute or @end" if current is inner else "@attribute or @data" if outer else "@attribute"
            raise InputError(f"Line {number} starts with {tokens[0][:30]!r}, where {expected} is expected.")
    raise InputError("The file ends before @data. Is it cut short?")


def _attribute(tokens: list[str], number: int) -> _Attribute:
    if len(tokens) > 3 and tokens[2] == "{" and tokens[-1] == "}":
        values = list(map(_unquote, tokens[3:-1]))
        return _Attribute(_unquote(tokens[1]), "nominal", dict.fromkeys(values), *values[:1])
    kind = "".join(tokens[2:3]).lower().partition("[")[0]
    if kind not in _TYPES:
        raise InputError(f"Line {number} needs a name and a type: {', '.join(_TYPES)} or {{values}}.")
    return _Attribute(_unquote(tokens[1]), kind)


def _body(lines: Lines, outer: list[_Attribute], inner: list[_Attribute]) -> Cells:
    """Return one row per instance, with its line's values repeated beside it."""
    plain = [attribute for attribute in outer if attribute.kind != "relational"]
    rows: list[list[str]] = []
    numbers, blocks, weighted = [], [], False
    first_lines: dict[str, int] = {}
    for number, tokens in lines:
        weighted |= _has_weight(tokens)
        row, instances = [], ""
        for attribute, value in zip(outer, _values(tokens, outer, f"Line {number}"), strict=True):
            if attribute.kind == "relational":
                instances = value
            elif attribute.values is None or value in attribute.values or value in ("?", "<null>"):
                row.append("?" if value == "<null>" else value)
            else:
                raise InputError(f"Line {number} has {value[:80]!r}, which is not declared for {attribute.name!r}.")
        if inner:
            if outer[0].kind == "relational":  # no id attribute: bags are numbered
                row.insert(0, str(len(rows) + 1))
            place = f"Line {number} (bag {row[0][:80]!r})"
            if first_lines.setdefault(row[0], number) != number:
                raise InputError(f"{place} repeats the bag id of line {first_lines[row[0]]}.")
            blocks.append(_instances(instances, inner, place, number))
        rows.append(row)
        numbers.append(number)
    if not rows:
        raise InputError("There is nothing after @data.")
    if weighted:
        logger.info("The file gives row weights; they are not used.")
    names = [attribute.name for attribute in plain + inner]
    if outer[0].kind == "relational":
        names.insert(0, "bag number")
    owners = np.repeat(np.arange(len(rows)), [len(block) // len(inner) for block in blocks] if inner else 1)
    columns = [pa.array(column).take(owners) for column in zip(*rows, strict=True)]
    if inner:
        flat = pa.concat_arrays(blocks)
        columns += [flat.take(np.arange(position, len(flat), len(inner))) for position in range(len(inner))]
    return Cells(pa.table(columns, names=names), np.array(numbers)[owners], unit="Line")


def _instances(text: str, inner: list[_Attribute], place: str, number: int) -> pa.Array:
    """Return the values of a bag's instances, row after row."""
    rows = [tokens for line in text.split("\n") if (tokens := _tokens(line, number))]
    if not rows or text == "?":
        raise InputError(f"{place} is empty: a bag needs an instance.")
    limits.check_memory(len(rows) * len(inner) * 32)
    values: list[str] = []
    quoted = "'" in text or '"' in text
    for position, tokens in enumerate(rows, start=1):
        values += _values(tokens, inner, f"{place}, instance {position},", quoted)
    return pa.array(values, pa.large_string())


def _has_weight(tokens: list[str]) -> bool:
    return len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}"


def _values(tokens: list[str], attributes: list[_Attribute], place: str, quoted: bool = True) -> list[str]:
    """Return a row's values, whether written in full or as `{position value, …}`, without its weight."""
    width = len(attributes)
    if _has_weight(tokens):
        tokens = tokens[:-3]
    if tokens[0] == "{":
        values = [attribute.omitted for attribute in attributes]
        positions = tokens[1:-1:2]
        in_range = all(re.fullmatch("[0-9]{1,9}", position) and int(position) < width for position in positions)
        if tokens[-1] != "}" or len(tokens) % 2 or not in_range:
            raise InputError(f"{place} is not a sparse row of {{position value, …}} with positions below {width}.")
        for position, value in zip(positions, tokens[2:-1:2], strict=True):
            values[int(position)] = _unquote(value)
        return values
    if len(tokens) != width:
        raise InputError(f"{place} has {len(tokens)} values, where the header declares {width}.")
    return list(map(_unquote, tokens)) if quoted else tokens


def _listed_labels(path: Path, names: list[str]) -> tuple[str, ...]:
    """Return the label attributes that a Mulan .xml file beside the data lists."""
    if (xml := side_file(path)) is None:
        return ()
    with naming(xml.name), parsing("XML"):
        listed = {label.attrib["name"] for label in ElementTree.parse(xml).iterfind(".//{*}label")}
    if unknown := sorted(listed - set(names)):
        raise InputError(f"{xml.name} lists labels that are not attributes: {listing(unknown)}.")
    return tuple(name for name in names if name in listed)
