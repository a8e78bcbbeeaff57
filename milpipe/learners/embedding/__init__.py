"""Learners that turn each bag into one vector."""
