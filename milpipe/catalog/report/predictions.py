"""Pictures of one dataset's predictions: ROC curves, confusion matrices, and predicted against true values."""

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from milpipe.catalog.arrays import Ragged, group_numbers
from milpipe.catalog.report.blocks import MUTED, Block, Chart, Heatmap
from milpipe.catalog.report.study import StudyResults
from milpipe.experiments.measures import from_column

RATES = np.linspace(0, 1, 101)
_MOST_POINTS, _MOST_CLASSES = 1000, 30
_COLUMNS = ["kind", "repeat", "repetition", "target", "classes", "scores", "truth", "estimates"]


def prediction_blocks(study: StudyResults, dataset: str) -> list[Block]:
    """Return the pictures that suit the dataset's kind of target."""
    metric, by_method = study.finished(dataset, _COLUMNS, "auc")
    if not by_method:
        return []
    target = next(iter(by_method.values()))["target"][0].as_py()
    if target == "regression":
        return [_scatter_chart(dataset, method, folds, study.colours[method]) for method, folds in by_method.items()]
    blocks: list[Block] = [_roc_chart(study, dataset, metric, by_method, target)]
    if target in ("multiclass", "multilabel"):
        picture = _confusion if target == "multiclass" else _label_outcomes
        blocks += [picture(dataset, method, folds) for method, folds in study.finished(dataset, _COLUMNS)[1].items()]
    return blocks


def mean_roc(truth: np.ndarray, scores: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Return the true positive rate at each of RATES, averaged over the `curves` that have both classes."""
    positives, negatives = np.bincount(curves, truth), np.bincount(curves, ~truth)
    defined = np.flatnonzero(positives * negatives)
    if not len(defined):
        return np.full(len(RATES), np.nan)
    order = np.lexsort((-scores, curves))
    order = order[np.isin(curves[order], defined)]
    truth, scores, curves = truth[order], scores[order], np.searchsorted(defined, curves[order])
    positives, negatives = positives[defined], negatives[defined]
    # The curves are chained corner to corner, so that one interpolation serves all.
    hits = (truth.cumsum() - (positives.cumsum() - positives)[curves]) / positives[curves] + curves
    alarms = ((~truth).cumsum() - (negatives.cumsum() - negatives)[curves]) / negatives[curves] + curves
    corners = np.append((np.diff(scores) != 0) | (np.diff(curves) != 0), True)
    starts = np.arange(len(defined))[:, None]
    rates = np.interp(starts + RATES + 1e-9, np.append(0, alarms[corners]), np.append(0, hits[corners])) - starts
    return np.minimum(rates, 1).mean(axis=0)


def _roc_chart(study: StudyResults, dataset: str, metric: str, by_method: dict[str, pa.Table], target: str) -> Chart:
    pooled = study.protocol["aggregate"] == "pooled"

    def curve(folds: pa.Table) -> np.ndarray:
        scores, n_classes = Ragged.of(folds["scores"]), len(folds["classes"][0])
        truth = from_column(target, Ragged.of(folds["truth"]).values, n_classes)
        n_outputs = len(np.atleast_2d(truth))
        owners = group_numbers(folds, ("repeat", "repetition")) if pooled else np.arange(len(folds))
        curves = np.repeat(owners, np.diff(scores.bounds))
        return mean_roc(truth.T.ravel(), scores.values, curves * n_outputs + np.arange(len(curves)) % n_outputs)

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle=":")
        for method, folds in by_method.items():
            axes.plot(np.append(0, RATES), np.append(0, curve(folds)), color=study.colours[method], linewidth=1.5)
        axes.set(xlim=(-0.01, 1), ylim=(0, 1.01), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.set(xlabel="false positive rate", ylabel="true positive rate")
        axes.grid()

    over = "passes through the dataset" if pooled else "folds"
    outputs = {"multiclass": " and classes", "multilabel": " and labels"}.get(target, "")
    caption = f"Test bags, averaged over {over}{outputs}."
    active = [folds["kind"][0].as_py() == "active" for folds in by_method.values()]
    if not all(active):
        caption += f" Models tuned for {metric}."
    if any(active):
        caption += " Active learners after their last query."
    return Chart(f"roc {dataset}", "ROC curves", draw, caption, (5.2, 4.3), legend=study.legend(by_method))


def _outcomes(folds: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    return Ragged.of(folds["truth"]).values, Ragged.of(folds["estimates"]).values


def _confusion(dataset: str, method: str, folds: pa.Table) -> Heatmap:
    classes, (truth, estimates) = folds["classes"][0].as_py(), _outcomes(folds)
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (truth.astype(int), estimates.astype(int)), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes = ("true", classes, "predicted", classes)
    caption = "Test bags of all folds, shaded by their share of the row."
    texts, fits = counts.astype(str).tolist(), len(classes) <= _MOST_CLASSES
    return Heatmap(f"confusion {dataset} {method}", method, *axes, shares, texts, caption, shows_texts=fits)


def _label_outcomes(dataset: str, method: str, folds: pa.Table) -> Heatmap:
    labels = folds["classes"][0].as_py()
    truth, predicted = (column.reshape(-1, len(labels)) > 0 for column in _outcomes(folds))
    counts = np.stack([truth & predicted, truth & ~predicted, ~truth & predicted, ~truth & ~predicted], -1).sum(axis=0)
    totals = np.repeat(np.column_stack([truth.sum(axis=0), (~truth).sum(axis=0)]), 2, axis=1)
    axes = ("label", labels, "outcome", ["found", "missed", "false alarm", "rejected"])
    caption = "Test bags of all folds, shaded by their share of those with, or without, the label."
    shares, texts = counts / np.maximum(totals, 1), counts.astype(str).tolist()
    return Heatmap(f"labels {dataset} {method}", method, *axes, shares, texts, caption)


def _scatter_chart(dataset: str, method: str, folds: pa.Table, colour: str) -> Chart:
    truth, estimates = _outcomes(folds)
    step = -(-len(truth) // _MOST_POINTS)
    caption = "Test bags of all folds." if step == 1 else f"One in {step} of the test bags of all folds."
    truth, estimates = truth[::step], estimates[::step]

    def draw(axes: Axes) -> None:
        ends = [min(truth.min(), estimates.min()), max(truth.max(), estimates.max())]
        axes.plot(ends, ends, color=MUTED, linewidth=0.8, linestyle=":")
        axes.plot(truth, estimates, "o", color=colour, markersize=4, markeredgewidth=0, alpha=0.55)
        axes.set(xlabel="true", ylabel="predicted")
        axes.locator_params(nbins=5)
        axes.grid()

    return Chart(f"predicted {dataset} {method}", method, draw, caption)
