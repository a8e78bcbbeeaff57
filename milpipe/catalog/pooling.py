"""Metrics over whole passes through a dataset: all folds of one repeat and repetition, taken together."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from milpipe.catalog.arrays import Ragged, group_numbers
from milpipe.experiments.measures import PREDICTION_COLUMNS, measure_results
from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

PASS = ("study", "dataset", "method", "metric", "repeat", "repetition")


def pooled_values(folds: pa.Table, level: str) -> tuple[np.ndarray, np.ndarray]:
    """The position in `folds` of each pass's first fold, and the pass's metric."""
    numbers = group_numbers(folds, PASS)
    order = np.argsort(numbers, kind="stable")
    edges = np.concatenate([[0], np.bincount(numbers).cumsum()])
    firsts = order[edges[:-1]]

    def ragged(name: str) -> Ragged:
        return Ragged.of(folds[name].take(order))

    if level == "bag":
        truth, scores, predicted = ragged("is_positive"), ragged("scores"), ragged("predicted").values
    else:
        truth, scores = ragged("instance_is_positive"), ragged("instance_scores")
        thresholds = np.nan_to_num(folds["threshold"].to_numpy()[order])
        predicted = scores.values > (np.repeat(thresholds, np.diff(scores.bounds)) if thresholds.any() else 0)

    # Methods and repetitions see the same bags in the same order, so one call measures all their passes.
    alike, values = defaultdict(list), np.full(len(firsts), np.nan)
    truth_at, scores_at = truth.bounds[edges].tolist(), scores.bounds[edges].tolist()
    for number, metric in enumerate(folds["metric"].take(firsts).to_pylist()):
        alike[metric, truth.values[truth_at[number] : truth_at[number + 1]].tobytes()].append(number)
    for (metric, labels), passes in alike.items():
        if size := len(labels):
            passes = [at for at in passes if scores_at[at + 1] - scores_at[at] == size]
            decisions = Decisions(
                np.array([scores.values[scores_at[at] : scores_at[at] + size] for at in passes]).reshape(-1, size),
                np.array([predicted[truth_at[at] : truth_at[at] + size] for at in passes], bool).reshape(-1, size),
            )
            values[passes] = measure(metric, np.frombuffer(labels, bool), decisions)
        elif level == "bag":  # not a binary target
            others = folds.select(PREDICTION_COLUMNS).combine_chunks()
            for at in passes:
                values[at] = measure_results(metric, others.take(order[edges[at] : edges[at + 1]]).to_pylist(), level)
    return firsts, values
