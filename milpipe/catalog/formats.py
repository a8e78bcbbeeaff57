"""Summaries as a table, CSV, JSON or LaTeX. Names stay text in each."""

import csv
import io
import json
from collections import defaultdict

from milpipe.catalog.files import Row

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


def as_json(rows: list[Row]) -> str:
    return json.dumps(rows, indent=2, ensure_ascii=False) + "\n"


def as_csv(rows: list[Row]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row.values())
    return out.getvalue()


def aligned(lines: list[list[str]]) -> list[str]:
    """Columns for a terminal, with a rule under the first line."""
    lines = [[_printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def as_table(rows: list[Row]) -> str:
    header, body, _ = _wide(rows)
    text = aligned([header, *body])
    notes = defaultdict(list)
    for row in rows:
        if row["note"]:
            notes[row["dataset"], row["method"], row["note"]].append(_column_name(row))
    footer = [f"{dataset}, {method} ({', '.join(where)}): {note}" for (dataset, method, note), where in notes.items()]
    return "\n".join(text + [""] * bool(footer) + [_printable(line) for line in footer]) + "\n"


def as_latex(rows: list[Row]) -> str:
    header, body, n_names = _wide(rows)
    head, *lines = (
        " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\" for line in (header, *body)
    )
    columns = "l" * n_names + "r" * (len(header) - n_names)
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *lines, r"\hline", "\\end{tabular}\n"]
    )


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json, "latex": as_latex}


def _wide(rows: list[Row]) -> tuple[list[str], list[list[str]], int]:
    """A line per dataset and method and a column per metric; also how many leading columns are names."""
    names = [name for name in ("run", "dataset", "method") if name in rows[0]]
    columns = list(dict.fromkeys(map(_column_name, sorted(rows, key=lambda row: row["level"]))))
    lines: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for row in rows:
        spread = "" if row["std"] is None else f" ± {row['std']:.3f}"
        figure = row["status"] if row["value"] is None else f"{row['value']:.3f}{spread}"
        lines[tuple(row[name] for name in names)][_column_name(row)] = figure
    body = [[*place, *(figures.get(column, "") for column in columns)] for place, figures in lines.items()]
    return names + columns, body, len(names)


def _column_name(row: Row) -> str:
    return str(row["metric"] if row["level"] == "bag" else f"{row['level']} {row['metric']}")


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
