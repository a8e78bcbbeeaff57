from . import filters, formats, grid, held_out, published, sql, statistics, status, studies, summary
from .frames import Catalog

__all__ = [
    "Catalog",
    "filters",
    "formats",
    "grid",
    "held_out",
    "published",
    "sql",
    "statistics",
    "status",
    "studies",
    "summary",
]
