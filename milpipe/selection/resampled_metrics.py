"""One model's metric on many bootstrap draws at once.

Each metric is a function of a few sums over the bags. Those are taken once for each unit that is drawn, after which a
matrix product gives them for all draws, at a cost that does not grow with the number of bags.
"""

from typing import NamedTuple

import numpy as np

from milpipe.selection.concordance import pairs_by_unit
from milpipe.selection.metrics import FROM_COUNTS, RANKING_METRICS
from milpipe.selection.split import Decisions

_MOST_CUTS = 200


class Draws(NamedTuple):
    """`counts[d, u]` is how often draw d holds unit u. Each bag belongs to one of the `units`, and has a weight."""

    counts: np.ndarray
    units: np.ndarray
    weights: np.ndarray

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return each draw's weighted mean of the bags' values."""
        sums = (np.bincount(self.units, self.weights * own, self.counts.shape[1]) for own in (values, 1))
        return np.asarray(np.divide(*(self.counts @ own for own in sums)))

    def totals(self, kinds: np.ndarray, n_kinds: int) -> np.ndarray:
        """Return the weight of the bags of each kind, as kinds × draws."""
        n_units = self.counts.shape[1]
        by_unit = np.bincount(kinds * n_units + self.units, self.weights, n_kinds * n_units)
        return np.asarray(by_unit.reshape(n_kinds, n_units) @ self.counts.T)


def measure_draws(metric: str, truth: np.ndarray, decisions: Decisions, target: str, draws: Draws) -> np.ndarray:
    """Return what `measure` gives for each draw's bags."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if target == "regression":
            return _of_errors(metric, truth, decisions.predicted - truth, draws)
        if target == "survival":
            pairs = pairs_by_unit(truth, decisions.scores, draws.units, draws.counts.shape[1], draws.weights)
            return np.asarray(np.divide(*(((draws.counts @ own) * draws.counts).sum(axis=1) for own in pairs)))
        truth, scores, predicted = np.atleast_2d(truth, *decisions)
        if metric in RANKING_METRICS:
            by_output = np.array([_of_order(metric, *row, draws) for row in zip(truth, scores, strict=True)])
        else:
            tp, fp, fn, tn = np.stack([draws.totals(row, 4) for row in 2 * ~predicted + ~truth], axis=1)
            if target == "multiclass" and metric == "accuracy":
                return np.asarray(tp.sum(axis=0) / (tp + fn).sum(axis=0))
            if target == "multiclass" and metric == "mcc":  # Gorodkin's
                variances = ((tp + fp) * (tn + fn)).sum(axis=0) * ((tp + fn) * (tn + fp)).sum(axis=0)
                return np.asarray((tp * tn - fp * fn).sum(axis=0) / np.sqrt(np.maximum(variances, 1e-300)))
            is_recall = target == "multiclass" and metric == "balanced_accuracy"
            by_output = tp / (tp + fn) if is_recall else FROM_COUNTS[metric](tp, fp, fn, tn)
        return np.asarray(np.nansum(by_output, axis=0) / (~np.isnan(by_output)).sum(axis=0))


def _of_errors(metric: str, truth: np.ndarray, errors: np.ndarray, draws: Draws) -> np.ndarray:
    if metric == "mae":
        return draws.mean(np.abs(errors))
    if metric == "rmse":
        return np.asarray(np.sqrt(draws.mean(errors**2)))
    centred = truth - truth.mean()
    variance = draws.mean(centred**2) - draws.mean(centred) ** 2
    return np.asarray(1 - draws.mean(errors**2) / np.where(variance > 1e-12 * centred.var(), variance, np.nan))


def _of_order(metric: str, truth: np.ndarray, scores: np.ndarray, draws: Draws) -> np.ndarray:
    """Return the AUC or average precision, from the weight of each class at and between the positives' scores.

    Of very many such scores an even selection is taken, and the bags between two of those count as tied.
    """
    cuts = np.unique(-scores[truth])
    cuts = cuts[:: len(cuts) // _MOST_CUTS + 1]
    steps, n_steps = np.searchsorted(cuts, -scores, "left") + np.searchsorted(cuts, -scores, "right"), 2 * len(cuts) + 1
    hits, alarms = np.split(draws.totals(steps + n_steps * ~truth, 2 * n_steps), 2)
    if metric == "auc":
        alarms_above = alarms.cumsum(axis=0) - alarms / 2
        return np.asarray(1 - (hits * alarms_above).sum(axis=0) / (hits.sum(axis=0) * alarms.sum(axis=0)))
    precision = hits.cumsum(axis=0) / (hits + alarms).cumsum(axis=0)
    return np.asarray(np.nansum(hits * precision, axis=0) / hits.sum(axis=0))
