"""Running studies on Dask clusters.

Imports point one way: `sweep` → `planning` → `clusters` → `execution` → `store` → `graph`.
"""
