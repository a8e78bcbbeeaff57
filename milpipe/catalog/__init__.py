"""Results in Parquet files: summaries, SQL views, statistics and the report."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from milpipe.catalog.frames import Catalog

__all__ = ["Catalog"]


def __getattr__(name: str) -> Any:
    """`Catalog` brings pandas and DuckDB, which the engine does without."""
    if name != "Catalog":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from milpipe.catalog.frames import Catalog

    return Catalog
