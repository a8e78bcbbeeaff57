"""Running a plan's tasks on a Dask cluster."""
