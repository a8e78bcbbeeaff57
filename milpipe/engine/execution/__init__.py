"""The tasks that workers run, and the dispatcher that feeds them to a Dask cluster."""
