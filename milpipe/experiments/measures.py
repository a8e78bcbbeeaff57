"""Metrics, recomputed from the predictions that results store."""

from typing import Any

import numpy as np

from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

PREDICTION_COLUMNS = ("is_positive", "scores", "predicted", "instance_is_positive", "instance_scores")
"""All that `measure_results` reads."""


def measure_results(metric: str, results: list[dict[str, Any]], level: str) -> float:
    """A metric over the stored predictions of some folds, taken together."""

    def joined(column: str) -> np.ndarray:
        return np.concatenate([result[column] for result in results])

    if level == "bag":
        return float(measure(metric, joined("is_positive"), Decisions(joined("scores"), joined("predicted"))))
    return float(measure(metric, joined("instance_is_positive"), Decisions.at_zero(joined("instance_scores"))))
