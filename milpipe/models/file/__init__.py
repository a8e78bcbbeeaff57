"""The model file: writing a fitted model without pickle, and reading it back safely."""
