"""From a study file to Dask tasks, and the Zarr store that they share."""
