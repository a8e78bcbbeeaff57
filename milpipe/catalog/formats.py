"""Summaries as a table, Markdown, LaTeX, CSV or JSON, and read back from CSV."""

import csv
import io
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from milpipe.catalog.sheets import Entry, Sheet, aligned
from milpipe.catalog.storage.schema import P_VALUE, Row, is_active
from milpipe.errors import InputError
from milpipe.locations import storage
from milpipe.selection.metrics import LOWER_IS_BETTER

__all__ = ["FORMATS", "aligned", "as_csv", "as_json", "as_latex", "as_markdown", "as_table"]


def as_table(rows: list[Row]) -> str:
    return _by_pair(rows).text()


def as_markdown(rows: list[Row]) -> str:
    return _by_pair(rows).markdown()


def as_latex(rows: list[Row]) -> str:
    return _by_pair(rows).latex()


def as_json(rows: list[Row]) -> str:
    return json.dumps(_without_nan(rows), indent=2, ensure_ascii=False, default=str) + "\n"


def as_csv(rows: list[Row]) -> str:
    return csv_lines([list(rows[0]), *(list(row.values()) for row in rows)])


FORMATS = {"table": as_table, "markdown": as_markdown, "latex": as_latex, "csv": as_csv, "json": as_json}
SHEET_FORMATS = {"table": Sheet.text, "markdown": Sheet.markdown, "latex": Sheet.latex}


def csv_lines(lines: Iterable[Sequence[Any]]) -> str:
    return plain_csv(map(spreadsheet_safe, line) for line in lines)


def plain_csv(lines: Iterable[Iterable[Any]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(lines)
    return out.getvalue()


def spreadsheet_safe(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if _is_formula(cell) else cell


def read_summary(path: Path) -> list[Row]:
    """The figures in a file that `as_csv` wrote, or in any with its first five columns."""
    needed = ("dataset", "method", "level", "metric", "value")
    try:
        with storage(path):
            reader = csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig")), restval="")
        lines = list(reader)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV file in UTF-8: {error}") from error
    if not lines or not set(needed) <= set(reader.fieldnames or ()):
        raise InputError(f"{path} holds no results: it needs comma-separated columns {', '.join(needed)}, and a row.")
    rows: dict[tuple[str, ...], Row] = {}
    for number, line in enumerate(lines, 2):
        place = {name: line[name][1:] if _is_escaped(line[name]) else line[name] for name in needed[:4]}
        if tuple(place.values()) in rows:
            raise InputError(f"{path}, line {number}: a second figure for {', '.join(place.values())}. Keep one.")
        try:
            value, std, folds = (_without_nan(float(line.get(name) or "nan")) for name in ("value", "std", "folds"))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}.") from error
        rows[tuple(place.values())] = place | {
            "value": value,
            "std": std,
            "folds": folds and int(folds),
            "status": line.get("status") or ("incomplete" if value is None else "ok"),
            "note": line.get("note", ""),
            "study": line.get("study") or path.stem,
            "kind": line.get("kind") or ("active" if line.get("curve") else "cv"),
        }
    return list(rows.values())


def figure(value: float, metric: str) -> str:
    """Three decimals; four digits for a metric that has the target's unit, and three for a p-value."""
    if metric in LOWER_IS_BETTER:
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:#.4g}"
    return f"{value:.3g}" if metric == P_VALUE else f"{value:.3f}"


def entry(row: Row, marked: bool = False) -> Entry:
    """A figure with its spread, or why there is none."""
    if row["value"] is None:
        return Entry(row["status"])
    aside = [] if row["std"] is None else [f"± {figure(row['std'], row['metric'])}"]
    aside += [] if row.get("published") is None else [f"({figure(row['published'], row['metric'])})"]
    return Entry(figure(row["value"], row["metric"]), row["value"], " ".join(aside), marked)


def measure_name(level: str, metric: str) -> str:
    return metric if level == "bag" else f"{level} {metric}"


def published_note(rows: Iterable[Row]) -> list[str]:
    tables = sorted(
        {row["published_in"] for row in rows if row.get("published_in")}, key=lambda name: (len(name), name)
    )
    return [f"In parentheses: Doran (2015), Table{'s' * (len(tables) > 1)} {', '.join(tables)}."] if tables else []


def active_note(rows: Iterable[Row]) -> list[str]:
    """Such a figure rests on fewer labels than the others."""
    rows = [row for row in rows if row["metric"] != P_VALUE]
    active = [row["method"] for row in rows if is_active(row)]
    which = "" if len(active) == len(rows) else f": {', '.join(dict.fromkeys(active))}"
    return [f"Active learning, after its last query{which}."] if active else []


def _by_pair(rows: list[Row]) -> Sheet:
    """A line per dataset and method, and a column per metric."""
    names = [name for name in ("run", "dataset", "method") if name in rows[0]]
    in_order = sorted(rows, key=lambda row: (row["metric"] == P_VALUE, row["level"]))
    columns = list(dict.fromkeys(measure_name(row["level"], row["metric"]) for row in in_order))
    lines: dict[tuple[str, ...], dict[str, Entry | str]] = defaultdict(dict)
    notes = defaultdict(list)
    for row in rows:
        column = measure_name(row["level"], row["metric"])
        lines[tuple(row[name] for name in names)][column] = entry(row)
        if row["note"]:
            notes[row["dataset"], row["method"], row["note"]].append(column)
    body = [[*place, *(figures.get(column, "") for column in columns)] for place, figures in lines.items()]
    footer = [f"{dataset}, {method} ({', '.join(where)}): {note}" for (dataset, method, note), where in notes.items()]
    return Sheet(names + columns, body, len(names), notes=published_note(rows) + active_note(rows) + footer)


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))


def _is_escaped(cell: str) -> bool:
    return cell.startswith("'") and _is_formula(cell[1:])


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
