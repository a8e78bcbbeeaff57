"""The catalog's files: their columns, and writing, compacting and merging them."""
