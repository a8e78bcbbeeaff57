"""Learners on a kernel between whole bags."""
