"""Methods on a bag's distances to the training bags."""
