"""Shipped datasets and studies."""
