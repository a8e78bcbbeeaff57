"""Arguments that several commands share."""

from typing import Annotated, Any, Literal

import typer


def switch(flag: str, help: str) -> Any:
    """Declare an option that takes no value, and has no `--no-` form."""
    return typer.Option(flag, metavar="", help=help)


DEFAULT_CATALOG = "milpipe-results"
StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="A study file, or the name of a shipped study.")]
Catalog = Annotated[str, typer.Option(metavar="DIR", help="The folder of results, or an s3:// URL.")]
Store = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where to keep kernel tables. Default: inside the catalog.")
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS|FILE", help="A Dask scheduler, or a cluster file. Default: this computer."),
]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="The memory of each local worker, such as 4GB.")]
Device = Annotated[Literal["cpu", "cuda"], typer.Option(case_sensitive=False, help="Where to compute kernel tables.")]
Workers = Annotated[
    int | None, typer.Option(min=1, max=1024, metavar="N", help="Local worker processes. Default: one per core.")
]
Datasets = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these datasets of the study.")]
Methods = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these methods of the study.")]
Redo = Annotated[list[str] | None, typer.Option(metavar="METHOD", help="Compute this method and its tables again.")]
