"""From a dataset to a tuned model, its file, and its predictions."""

from milpipe.models.fitted import FittedModel, load_model
from milpipe.models.fitting import fit_model
from milpipe.models.winner import fit_winner

__all__ = ["FittedModel", "fit_model", "fit_winner", "load_model"]
