"""`milpipe results`, `compare`, `query`, `report` and `catalog`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from milpipe.cli.options import DEFAULT_CATALOG, Catalog
from milpipe.errors import InputError
from milpipe.locations import location

log = logging.getLogger(__name__)
upkeep = typer.Typer(no_args_is_help=True, help="Follow, compact and merge catalogs.")

Study = Annotated[str | None, typer.Argument(help="A study's name or file. Default: the last one run.")]
Source = Annotated[
    str | None, typer.Argument(help="A study's name or file, or a CSV file of results. Default: the last study run.")
]
Format = Annotated[
    Literal["table", "markdown", "latex", "csv", "json"],
    typer.Option(case_sensitive=False, metavar="NAME", help="table, markdown, latex, csv or json."),
]
Datasets = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these datasets, families or patterns.")]
Methods = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these methods or patterns, as 'NSK*'.")]
Metrics = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these metrics.")]
Level = Annotated[Literal["bag", "instance"] | None, typer.Option(case_sensitive=False, help="Only this level.")]
Published = Annotated[
    bool, typer.Option("--published", metavar="", help="Also show the figures of Doran's thesis (2015).")
]
Chapter = Annotated[
    int | None, typer.Option(min=5, max=8, metavar="N", help="Take published figures from this chapter.")
]
Shipped = Annotated[
    bool, typer.Option("--shipped", metavar="", help="Read the results that ship with milpipe, not a catalog.")
]
Alpha = Annotated[float, typer.Option(metavar="P", help="The significance level.")]


def results(
    study: Source = None,
    catalog: Catalog = DEFAULT_CATALOG,
    format: Format = "table",
    pivot: Annotated[
        bool, typer.Option("--pivot", metavar="", help="Datasets × methods for each metric, best marked.")
    ] = False,
    datasets: Datasets = None,
    methods: Methods = None,
    metrics: Metrics = None,
    level: Level = None,
    published: Published = False,
    chapter: Chapter = None,
    shipped: Shipped = False,
    history: Annotated[
        bool, typer.Option("--history", metavar="", help="Also show results that later runs superseded.")
    ] = False,
) -> None:
    """Print a study's results: the mean and standard deviation of each metric."""
    from milpipe.catalog.filters import Filter
    from milpipe.catalog.formats import FORMATS, SHEET_FORMATS
    from milpipe.catalog.grid import grids

    if pivot and history:
        raise InputError("A pivot has one figure per dataset and method, so it cannot show --history.")
    rows = _at_level(Filter(datasets, methods, metrics).of_rows(_summary(study, catalog, shipped, history)), level)
    rows = _with_published(rows, chapter) if published or chapter else rows
    pivots = grids(rows) if pivot else []
    if not pivots:
        print(FORMATS[format](rows), end="")
    elif format in SHEET_FORMATS:
        print("\n".join(SHEET_FORMATS[format](grid.sheet()) for grid in pivots), end="")
    else:
        from milpipe.catalog.grid import wide_lines

        _print_lines(wide_lines(pivots), format)


def compare(
    study: Source = None,
    catalog: Catalog = DEFAULT_CATALOG,
    format: Format = "table",
    datasets: Datasets = None,
    methods: Methods = None,
    metrics: Metrics = None,
    level: Level = None,
    alpha: Alpha = 0.05,
    published: Annotated[
        bool, typer.Option("--published", metavar="", help="Rank the thesis's figures for these cells.")
    ] = False,
    chapter: Chapter = None,
    shipped: Shipped = False,
) -> None:
    """Rank a study's methods over its datasets, with the tests of Friedman, Nemenyi and Wilcoxon."""
    from milpipe.catalog.filters import Filter
    from milpipe.catalog.formats import SHEET_FORMATS, as_csv, as_json
    from milpipe.catalog.grid import grids
    from milpipe.catalog.published import published_alone
    from milpipe.catalog.statistics import Comparison

    rows = _at_level(Filter(datasets, methods, metrics).of_rows(_summary(study, catalog, shipped)), level)
    every = grids(published_alone(_with_published(rows, chapter)) if published or chapter else rows)
    found = [Comparison(grid, alpha) for grid in every if Comparison.is_possible(grid)]
    needs = "needs two methods, and a dataset on which all have a figure"
    if not found:
        raise InputError(f"A comparison {needs}.")
    for name in (grid.name for grid in every if not Comparison.is_possible(grid)):
        log.info("%s is not compared: that %s.", name, needs)
    if format in SHEET_FORMATS:
        sheets = [sheet for one in found for sheet in one.sheets()]
        print("\n".join(map(SHEET_FORMATS[format], sheets)), end="")
    elif format == "json":
        print(as_json([one.as_dict() for one in found]), end="")
    else:
        about = [
            {"level": one.grid.level, "metric": one.grid.metric} | pair._asdict() for one in found for pair in one.pairs
        ]
        print(as_csv(about), end="")


def query(
    sql: Annotated[str, typer.Argument(help="A query in DuckDB's SQL. `SHOW TABLES` lists the views.")],
    catalog: Catalog = DEFAULT_CATALOG,
    format: Format = "table",
    parameter: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Text for the query's next `?`.")] = None,
) -> None:
    """Run SQL over the current results of every study."""
    from milpipe.catalog import sql as views

    table = views.query(_files(catalog), sql, parameter or ())
    _print_lines([table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)], format)


def report(
    study: Study = None,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")] = "report.html",
    catalog: Catalog = DEFAULT_CATALOG,
    datasets: Datasets = None,
    methods: Methods = None,
    metrics: Metrics = None,
    alpha: Alpha = 0.05,
    published: Published = False,
    chapter: Chapter = None,
    export: Annotated[
        str | None, typer.Option(metavar="DIR", help="Also save each figure, and tables as LaTeX.")
    ] = None,
    figures: Annotated[Literal["svg", "pdf"], typer.Option(case_sensitive=False, help="For --export.")] = "pdf",
) -> None:
    """Write a study's report: one HTML file that works offline."""
    from milpipe.catalog.filters import Filter
    from milpipe.catalog.report.page import Report

    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is HTML, so name it so, not {output}. For SVG, PDF and LaTeX, use --export DIR.")
    made = Report(_files(catalog), _name(study), Filter(datasets, methods, metrics), alpha, published, chapter)
    made.write(location(output))
    print(output)
    if export:
        log.info("Exported %d figures and tables to %s.", made.export(location(export), figures), export)


@upkeep.command()
def status(study: Study = None, catalog: Catalog = DEFAULT_CATALOG, format: Format = "table") -> None:
    """Show how far a study has come, while it runs or after."""
    from milpipe.catalog.status import progress, status_text

    if format == "table":
        print(status_text(_files(catalog), _name(study)), end="")
    else:
        rows = progress(_files(catalog), _name(study))
        _print_lines([list(rows[0]), *(list(row.values()) for row in rows)], format)


@upkeep.command()
def compact(catalog: Catalog = DEFAULT_CATALOG) -> None:
    """Merge the files of results and drop replaced rows. Safe while studies run."""
    from milpipe.catalog.storage import compaction

    files = _files(catalog)
    files.current(None)  # refuses a folder that is no catalog
    print("Files of results: {} before, {} now.".format(*compaction.compact(files.root / "results")))


@upkeep.command()
def merge(
    sources: Annotated[list[str], typer.Argument(help="Catalogs to add. They are only read.")],
    catalog: Catalog = DEFAULT_CATALOG,
) -> None:
    """Add other catalogs' results and studies to --catalog."""
    from milpipe.catalog.storage import merging

    for source in sources:
        print(f"{source}: {merging.merge(_files(source), _files(catalog)):,} new results.")


def _files(catalog: str) -> Any:
    from milpipe.catalog.storage.files import CatalogFiles

    return CatalogFiles(location(catalog))


def _name(study: str | None) -> str | None:
    is_file = study is not None and (Path(study).is_file() or Path(study).suffix.lower() in (".yaml", ".yml"))
    return Path(str(study)).stem if is_file else study


def _summary(study: str | None, catalog: str, shipped: bool, history: bool = False) -> list[dict[str, Any]]:
    from milpipe.catalog.formats import read_summary
    from milpipe.catalog.published import shipped_summary
    from milpipe.catalog.summary import study_summary

    if study and study.lower().endswith(".csv"):
        return read_summary(location(study))
    return shipped_summary(_name(study)) if shipped else study_summary(_files(catalog), _name(study), history)


def _at_level(rows: list[dict[str, Any]], level: str | None) -> list[dict[str, Any]]:
    kept = [row for row in rows if level in (None, row["level"])]
    if not kept:
        raise InputError(f"There are no figures at the {level} level. Instance figures need true instance labels.")
    return kept


def _with_published(rows: list[dict[str, Any]], chapter: int | None) -> list[dict[str, Any]]:
    from milpipe.catalog.published import with_published

    rows = with_published(rows, chapter)
    if all(row["published"] is None for row in rows):
        log.warning("The thesis has no figure for these datasets, methods and metrics.")
    return rows


def _print_lines(lines: list[Any], format: str) -> None:
    """The first line is the header."""
    from milpipe.catalog.formats import SHEET_FORMATS, as_json, csv_lines
    from milpipe.catalog.sheets import Sheet

    header, *body = lines
    if format == "csv":
        print(csv_lines(lines), end="")
    elif format == "json":
        if len(set(header)) < len(header):
            raise InputError("Two columns have the same name, and JSON would keep only one. Rename one with AS.")
        print(as_json([dict(zip(header, line, strict=True)) for line in body]), end="")
    else:
        shown = [
            [f"{cell:.6g}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in line]
            for line in body
        ]
        print(SHEET_FORMATS[format](Sheet(header, shown, len(header))), end="")


COMMANDS = (results, compare, query, report)
