"""Choosing parameters honestly: folds, candidates and metrics."""
