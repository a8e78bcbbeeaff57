"""Results in Parquet files, and summaries of them."""
