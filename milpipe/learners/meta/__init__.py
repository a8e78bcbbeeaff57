"""Learners that are built around another learner."""
