"""Learners that classify instances, and score a bag by its instances."""
