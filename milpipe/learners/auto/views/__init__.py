"""The views of `auto`: models of one table each, which also give out-of-fold predictions."""
