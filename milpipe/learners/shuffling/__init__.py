"""SMILe, and the other methods that resample bags."""
