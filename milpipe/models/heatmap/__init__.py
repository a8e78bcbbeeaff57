"""Heatmaps of a model's instance scores, as pictures and as GeoJSON."""
