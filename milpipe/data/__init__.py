"""Datasets: reading them, their targets, and scaling their features."""
