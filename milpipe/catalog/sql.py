"""SQL over a catalog. DuckDB sees only Arrow tables that were read and checked here, so it needs no extension."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from milpipe.catalog.published import published_figures
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.schema import CELLS, RESULTS
from milpipe.catalog.summary import SUMMARY_COLUMNS, figures
from milpipe.errors import InputError

_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_ALLOWED = ("SELECT", "MULTI")  # the second is a PIVOT
_METRICS = pa.schema(
    [(name, pa.string()) for name in ("study", "dataset", "method", "level", "metric")]
    + [
        ("value", pa.float64()),
        ("std", pa.float64()),
        ("folds", pa.int64()),
        ("status", pa.string()),
        ("note", pa.string()),
        ("kind", pa.string()),
    ]
)


@cache
def views() -> dict[str, str]:
    """The statement that makes each view of fold results."""
    text = Path(__file__).with_name("views.sql").read_text(encoding="utf-8")
    text = text.replace("{cell}", "study, dataset, method, metric, repeat, fold, repetition")
    return {found[1]: found[0] for found in re.finditer(r"CREATE VIEW (\w+) AS[^;]+", text)}


def view_columns(names: Iterable[str]) -> list[str]:
    """The columns of results that these views read."""
    words = _words(" ".join(views()[name] for name in names))
    return [column for column in RESULTS.names if column in words]


def connect(folds: pa.Table, names: Iterable[str]) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=_SETTINGS)
    connection.execute("SET python_enable_replacements = false; SET temp_directory = ''; SET lock_configuration = true")
    connection.register("_folds", folds)
    for name in names:
        connection.execute(views()[name])
    return connection


def query(catalog: CatalogFiles, sql: str, parameters: Sequence[Any] = (), cells: pa.Table | None = None) -> pa.Table:
    """Over `cells`, or else the current cells of every study. Only the views that `sql` names are read."""
    words = _words(sql)
    everything = [*views(), "metrics", "runs", "published"]
    named = set(everything) if words & {"show", "information_schema"} else words & set(everything)
    of_folds = [name for name in views() if name in named]
    folds = CELLS.empty_table()
    if of_folds or "metrics" in named:
        if cells is None:
            catalog.current(None)  # refuses a folder that is no catalog
            cells = pa.concat_tables(run.cells for run in catalog.studies().values())
        folds = catalog.joined(cells, [*view_columns(of_folds), *SUMMARY_COLUMNS])
    with connect(folds, of_folds) as connection:
        if "metrics" in named:
            connection.register("metrics", pa.Table.from_pylist(figures(catalog, folds), _METRICS))
        if "runs" in named:
            connection.register("runs", _runs(catalog))
        if "published" in named:
            connection.register("published", pa.Table.from_pylist(published_figures()))
        try:
            kinds = [statement.type.name for statement in connection.extract_statements(sql)]
            is_query = bool(kinds) and set(kinds) <= set(_ALLOWED)
            answer = connection.sql(sql, params=list(parameters)) if is_query else None
            if answer is None:
                raise InputError(
                    "Give a query, such as: SELECT * FROM metrics. A catalog cannot be changed through SQL."
                )
            return answer.to_arrow_table()
        except duckdb.CatalogException as error:
            reason = str(error).splitlines()[0].removeprefix("Catalog Error: ")  # DuckDB's catalog, not ours
            raise InputError(f"{reason} The views are: {', '.join(sorted(everything))}.") from error
        except duckdb.Error as error:
            raise InputError(str(error)) from error


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))


def _runs(catalog: CatalogFiles) -> pa.Table:
    rows, seen = [], set()
    for study, time_ns, cells in catalog.all_runs():
        counts = {f"{name}s": len(cells[name].unique()) for name in ("dataset", "method")} | {"cells": len(cells)}
        about = {
            "study": study,
            "run": pa.scalar(time_ns // 1000, pa.timestamp("us")).as_py(),
            "is_current": study not in seen,
        }
        rows.append(about | counts | {"protocol": cells["protocol"][0].as_py()})
        seen.add(study)
    if not rows:
        raise catalog.missing_study(None)
    return pa.Table.from_pylist(rows)
