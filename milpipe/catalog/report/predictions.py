"""ROC curves, confusion matrices, and predicted against true values. These need predictions, and no catalog."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from milpipe.catalog.held_out import BagPredictions
from milpipe.catalog.report.blocks import MUTED, WIDTH, Block, Chart, Heatmap
from milpipe.catalog.report.labels import inches
from milpipe.catalog.report.survival import survival_chart
from milpipe.selection.intervals import HeldOut

RATES = np.linspace(0, 1, 101)
_MOST_POINTS, _FEW_CLASSES, _MOST_CLASSES = 1000, 8, 40


def outcome_blocks(
    dataset: str, by_method: Mapping[str, BagPredictions], colours: Mapping[str, str], note: str = ""
) -> list[Block]:
    """Return, for each method, the picture of truth against prediction that suits the kind of target."""
    blocks: list[Block] = []
    for method, own in by_method.items():
        if own.held_out.target == "regression":
            block: Chart | Heatmap = _scatter_chart(dataset, method, own.held_out, colours[method])
        elif own.held_out.target == "survival":
            block = survival_chart(dataset, method, own)
        else:
            block = (_label_outcomes if own.held_out.target == "multilabel" else _confusion)(dataset, method, own)
        if (n_tests := len(own.ids) / len(np.unique(own.ids))) > 1:
            block.caption += f" Each bag was tested {n_tests:.3g} times."
        block.caption = f"{block.caption} {note}".strip()
        blocks.append(block)
    return blocks


def roc_chart(
    dataset: str, by_method: Mapping[str, BagPredictions], colours: Mapping[str, str], note: str = ""
) -> Chart:
    """Return each method's ROC curve, averaged as its AUC is."""

    def curve(own: HeldOut) -> np.ndarray:
        n_outputs, parts = len(np.atleast_2d(own.truth)), own.folds if own.passes is None else own.passes
        curves = parts * n_outputs + np.arange(n_outputs)[:, None]
        return mean_roc(own.truth.ravel(), own.decisions.scores.ravel(), curves.ravel())

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle=":")
        for method, own in by_method.items():
            axes.plot(np.append(0, RATES), np.append(0, curve(own.held_out)), color=colours[method], linewidth=1.5)
        axes.set(xlim=(-0.01, 1), ylim=(0, 1.01), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.set(xlabel="false positive rate", ylabel="true positive rate")
        axes.grid()

    first = next(iter(by_method.values())).held_out
    parts = {"folds": first.folds} if first.passes is None else {"passes through the data": first.passes}
    over = [name for name, numbers in parts.items() if numbers.any()]
    over += {"multiclass": ["classes"], "multilabel": ["labels"]}.get(first.target, [])
    caption = f"Test bags{', averaged over ' * bool(over)}{' and '.join(over)}. {note}".strip()
    legend = {method: colours[method] for method in by_method}
    return Chart(f"roc {dataset}", "ROC curves", draw, caption, (WIDTH, 3.8), legend=legend)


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


def _confusion(dataset: str, method: str, own: BagPredictions) -> Heatmap:
    """Return the confusion matrix. Of very many classes, those with the fewest errors share a row and a column."""
    target, truth, (_, predicted) = own.held_out[:3]
    truth, predicted = (row * 1 if target == "binary" else row.argmax(axis=0) for row in (truth, predicted))
    classes, caption = list(own.classes), "Test bags, shaded by their share of the row."
    counts = np.bincount(truth * len(classes) + predicted, minlength=len(classes) ** 2).reshape(len(classes), -1)
    errors = counts * ~np.eye(len(classes), dtype=bool)
    if len(classes) > _FEW_CLASSES and errors.any():
        worst = np.column_stack(np.unravel_index(np.argsort(-errors, axis=None, kind="stable")[:3], errors.shape))
        confused = (
            f"{classes[one]} for {classes[other]} ({errors[one, other]})" for one, other in worst if errors[one, other]
        )
        caption += f" Most often mistaken: {', '.join(confused)}."
    if len(classes) > _MOST_CLASSES:
        kept = np.sort(np.argsort(-(errors + errors.T).sum(axis=0), kind="stable")[: _MOST_CLASSES - 1])
        merging = np.eye(len(classes), dtype=int)[kept]
        merging = np.vstack([merging, 1 - merging.sum(axis=0)])
        counts, classes = merging @ counts @ merging.T, [*(classes[at] for at in kept), "all others"]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    texts = np.where((counts > 0) | (len(classes) <= _FEW_CLASSES), counts.astype(str), "").tolist()
    return Heatmap(
        f"confusion {dataset} {method}", method, "true", classes, "predicted", classes, shares, texts, caption
    )


def _label_outcomes(dataset: str, method: str, own: BagPredictions) -> Heatmap:
    truth, predicted = own.held_out.truth, own.held_out.decisions.predicted
    counts = np.stack([truth & predicted, truth & ~predicted, ~truth & predicted, ~truth & ~predicted], -1).sum(axis=1)
    totals = np.repeat(np.column_stack([truth.sum(axis=1), (~truth).sum(axis=1)]), 2, axis=1)
    axes = ("label", own.classes, "outcome", ["found", "missed", "false alarm", "rejected"])
    caption = "Test bags, shaded by their share of those with, or without, the label."
    shares, texts = counts / np.maximum(totals, 1), counts.astype(str).tolist()
    return Heatmap(f"labels {dataset} {method}", method, *axes, shares, texts, caption)


def _scatter_chart(dataset: str, method: str, own: HeldOut, colour: str) -> Chart:
    step = -(-len(own.truth) // _MOST_POINTS)
    caption = "Test bags." if step == 1 else f"One in {step} of the test bags."
    truth, estimates = own.truth[::step], own.decisions.predicted[::step]
    ends = [min(truth.min(), estimates.min()), max(truth.max(), estimates.max())]

    def draw(axes: Axes) -> None:
        axes.plot(ends, ends, color=MUTED, linewidth=0.8, linestyle=":")
        axes.plot(truth, estimates, "o", color=colour, markersize=4, markeredgewidth=0, alpha=0.55)
        axes.set(xlabel="true", ylabel="predicted")
        axes.locator_params(nbins=4)
        axes.grid()

    left = max(0.85, 0.45 + inches(f"{end:.0f}"[:7] for end in ends))
    return Chart(f"predicted {dataset} {method}", method, draw, caption, margins=(left, 0.3, 0.6, 0.25))
