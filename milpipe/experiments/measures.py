"""Metrics, recomputed from the predictions that results store."""

from typing import Any

import numpy as np

from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

PREDICTION_COLUMNS = (
    *("target", "scores", "is_positive", "predicted", "threshold", "instance_is_positive", "instance_scores"),
    *("classes", "truth", "estimates"),
)
"""All that `measure_results` reads."""


def measure_results(metric: str, results: list[dict[str, Any]], level: str) -> float:
    """A metric over the stored predictions of some folds, taken together."""

    def joined(column: str) -> np.ndarray:
        return np.concatenate([result[column] for result in results])

    if level != "bag":
        above = [np.asarray(result["instance_scores"]) > (result.get("threshold") or 0) for result in results]
        decisions = Decisions(joined("instance_scores"), np.concatenate(above))
        return float(measure(metric, joined("instance_is_positive"), decisions))
    target = results[0].get("target") or "binary"
    if target == "binary":
        return float(measure(metric, joined("is_positive"), Decisions(joined("scores"), joined("predicted"))))
    truth, estimates, scores = joined("truth"), joined("estimates"), joined("scores")
    if target != "regression":
        n_outputs = len(results[0]["classes"])
        scores = scores.reshape(-1, n_outputs).T
        truth, estimates = (
            column == np.arange(n_outputs)[:, None] if target == "multiclass" else column.reshape(-1, n_outputs).T > 0
            for column in (truth, estimates)
        )
    return float(measure(metric, truth, Decisions(scores, estimates), target))


def as_column(target: str, truth: np.ndarray) -> np.ndarray:
    """Labels or predictions as results store them: the class's position, the value, or bags × labels flattened."""
    return (truth.argmax(axis=0) if target == "multiclass" else truth.T.ravel()).astype(np.float64)
