"""`auto`: a portfolio of views of the bags, combined from their out-of-fold predictions."""
