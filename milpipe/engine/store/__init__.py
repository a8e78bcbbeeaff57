"""The Zarr store, where tasks find the bags and keep the kernel tables."""
