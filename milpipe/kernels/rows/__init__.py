"""Rows of an instance kernel, computed as an SVM solver asks for them."""
