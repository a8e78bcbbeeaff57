"""`milpipe results`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from milpipe.cli.options import DEFAULT_CATALOG, Catalog
from milpipe.locations import location


def results(
    study: Annotated[str | None, typer.Argument(help="A study's name or file. Default: the last one run.")] = None,
    catalog: Catalog = DEFAULT_CATALOG,
    format: Annotated[Literal["table", "csv", "json", "latex"], typer.Option(case_sensitive=False)] = "table",
    history: Annotated[bool, typer.Option("--history", help="Also show results that later runs superseded.")] = False,
) -> None:
    """Print a study's results: the mean and standard deviation of each metric."""
    from milpipe.catalog.files import CatalogFiles
    from milpipe.catalog.formats import FORMATS
    from milpipe.catalog.summary import study_summary

    is_file = study is not None and (Path(study).is_file() or Path(study).suffix.lower() in (".yaml", ".yml"))
    name = Path(str(study)).stem if is_file else study
    print(FORMATS[format](study_summary(CatalogFiles(location(catalog)), name, history)), end="")


COMMANDS = (results,)
