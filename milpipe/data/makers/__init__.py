"""Molecules, images and texts to bags."""
