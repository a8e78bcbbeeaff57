"""Results in Parquet files: summaries, SQL views, statistics and the report."""

import lazy_loader

# What the stub lists is imported on first use, so that a command pays only for the libraries that it needs.
__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["Catalog"]
