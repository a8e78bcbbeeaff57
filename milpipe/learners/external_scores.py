"""Scores from a classifier that is not ours."""

from typing import Any

import numpy as np


def foreign_scores(estimator: Any, examples: Any, predicted: np.ndarray | None = None) -> np.ndarray:
    """Return its decision function, or else its probability of class 1 less ½, or else its predictions as ±1."""
    if hasattr(estimator, "decision_function"):
        return np.ravel(estimator.decision_function(examples)).astype(np.float64)
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(examples), dtype=np.float64)[:, 1] - 0.5
    return np.where((estimator.predict(examples) if predicted is None else predicted) == 1, 1.0, -1.0)
