"""What one cell of a study does."""
