"""Starting and joining Dask clusters: local, batch and Kubernetes."""
