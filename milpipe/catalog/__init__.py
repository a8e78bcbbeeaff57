"""Results in Parquet files: summaries, SQL views, statistics and the report."""

import lazy_loader

# `Catalog` imports pandas and DuckDB, which a run does not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
