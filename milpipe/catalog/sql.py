"""SQL over a catalog, through a DuckDB connection that cannot write.

The connection has no access to files, extensions or its own settings. It sees Arrow tables that were read and checked
here, and local files through a file system that can only read.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from milpipe.catalog.published import published_figures
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.schema import CELLS, FIGURES, RESULTS, planned
from milpipe.catalog.studies import current_cells
from milpipe.catalog.summary import SUMMARY_COLUMNS, figures
from milpipe.errors import InputError

_SETTINGS = """
    SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;
    SET python_enable_replacements = false; SET temp_directory = '';
    SET allowed_directories = ['readonly://']; SET enable_external_access = false; SET lock_configuration = true
"""
_ONLY_QUERIES = "Give a query, such as: SELECT * FROM metrics. SQL cannot change a catalog, or write any file."


@cache
def views() -> dict[str, str]:
    """Return the statement that creates each view of fold results, by the view's name."""
    text = Path(__file__).with_name("views.sql").read_text(encoding="utf-8")
    text = text.replace("{cell}", "study, dataset, method, metric, repeat, fold, repetition")
    return {found[1]: found[0] for found in re.finditer(r"CREATE VIEW (\w+) AS[^;]+", text)}


def view_columns(names: Iterable[str]) -> list[str]:
    """Return the columns of results that these views read."""
    words = _words(" ".join(views()[name] for name in names))
    return [column for column in RESULTS.names if column in words]


def connect(folds: pa.Table, names: Iterable[str]) -> duckdb.DuckDBPyConnection:
    """Return a connection with these views over `folds`, which are cells joined to their results."""
    connection = duckdb.connect()
    connection.execute(_SETTINGS)
    connection.register("_folds", folds)
    for name in names:
        connection.execute(views()[name])
    return connection


def query(
    catalog: CatalogFiles, sql: str, parameters: Sequence[Any] = (), cells: pa.Table | None = None, as_run: bool = False
) -> pa.Table:
    """Run a query over `cells`, or else over those of every study. Only the views that it names are read."""
    words, every_view = _words(sql), {*views(), "metrics", "runs", "published"}
    named = every_view if words & {"show", "information_schema"} else words & every_view
    of_folds, folds = [name for name in views() if name in named], CELLS.empty_table()
    if of_folds or "metrics" in named:
        if cells is None:
            cells = pa.concat_tables(current_cells(catalog, run, as_run) for run in catalog.studies().values())
        folds = catalog.joined(cells, [*view_columns(of_folds), *SUMMARY_COLUMNS])
    with connect(folds, of_folds) as connection:
        if "metrics" in named:
            connection.register("metrics", pa.Table.from_pylist(figures(catalog, folds), FIGURES))
        if "runs" in named:
            connection.register("runs", _runs(catalog))
        if "published" in named:
            connection.register("published", pa.Table.from_pylist(published_figures()))
        try:
            return _execute(connection, sql, list(parameters))
        except duckdb.CatalogException as error:
            reason = str(error).splitlines()[0].removeprefix("Catalog Error: ")  # DuckDB's catalog, not ours
            raise InputError(f"{reason} The views are: {', '.join(sorted(every_view))}.") from error
        except duckdb.Error as error:
            message = str(error).replace("readonly://", "")  # an error of that file system comes with a traceback
            raise InputError(message.splitlines()[-1] if message.startswith("Traceback") else message) from error


def _execute(connection: duckdb.DuckDBPyConnection, sql: str, parameters: list[Any]) -> pa.Table:
    """Run a query. If it is refused a file, run it again with that file's name on the read-only file system."""
    try:
        answer = connection.sql(sql, params=parameters)
        if answer is None:
            raise InputError(_ONLY_QUERIES)
        return answer.to_arrow_table()
    except duckdb.PermissionException as error:
        refused = re.search('Cannot access file "(.+)" - ', str(error))
        if not refused or "://" in refused[1]:
            raise InputError(_ONLY_QUERIES) from error
        name, url = refused[1], _read_only_url(connection, refused[1])
        redirected = _with_file_renamed(sql, name, url)
        values = [url if isinstance(value, str | Path) and str(value) == name else value for value in parameters]
        if redirected == sql and not any(value is url for value in values):
            raise InputError(f"{_ONLY_QUERIES} To read {name}, write its name out in the query.") from error
        return _execute(connection, redirected, values)


def _read_only_url(connection: duckdb.DuckDBPyConnection, name: str) -> str:
    """Return the address at which the connection can read a local file."""
    from milpipe.catalog.storage.read_only import ReadOnlyFiles  # fsspec is a tenth of the time of a plain query

    if not connection.filesystem_is_registered(ReadOnlyFiles.protocol):
        connection.register_filesystem(ReadOnlyFiles())
    return f"{ReadOnlyFiles.protocol}://{Path(name).expanduser().absolute().as_posix()}"


def _with_file_renamed(sql: str, name: str, url: str) -> str:
    """Replace a file's name where the query plainly reads from it or, if it nowhere does, wherever it stands."""
    quoted_name, quoted_url = ("'" + text.replace("'", "''") + "'" for text in (name, url))
    spellings = rf"""(?:{re.escape(quoted_name)}|"{re.escape(name)}"|{re.escape(name)}(?![^\s,;)]))"""
    for before in (r"(?i:\b(?:FROM|JOIN)\s*|\bread_\w+\s*\([\s\[]*)", r"[\s,(\[]"):
        renamed, count = re.subn(f"({before}){spellings}", lambda found: found[1] + quoted_url, sql)
        if count:
            return renamed
    return sql


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))


def _runs(catalog: CatalogFiles) -> pa.Table:
    rows, newest = [], catalog.studies()
    for run in catalog.runs():
        cells = planned(catalog.cells(run))
        time = pa.scalar(run.time_ns // 1000, pa.timestamp("us")).as_py()
        rows.append(
            {"study": run.name, "run": time, "is_current": run == newest.get(run.name)}
            | {"datasets": len(cells["dataset"].unique()), "methods": len(cells["method"].unique())}
            | {"cells": len(cells), "protocol": cells["protocol"][0].as_py(), "file": run.study.path}
        )
    return pa.Table.from_pylist(rows)
