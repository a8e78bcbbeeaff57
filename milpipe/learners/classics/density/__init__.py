"""Diverse Density, and the methods that start from its optima."""
