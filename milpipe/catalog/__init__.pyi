from . import filters, formats, grid, published, sql, statistics, status, studies, summary
from .frames import Catalog

__all__ = ["Catalog", "filters", "formats", "grid", "published", "sql", "statistics", "status", "studies", "summary"]
