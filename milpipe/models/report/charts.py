"""The charts that only a model's page has."""

from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve

from milpipe.catalog.report.blocks import ACCENT, INK, MUTED, WIDTH, Chart
from milpipe.catalog.report.labels import inches, shortened
from milpipe.models.heatmap.tiles import ScoredSlide

_BAGS_PER_BIN, _MOST_BINS, _MOST_POINTS = 15, 10, 1000
_GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.8, "linestyle": ":"}


def precision_recall_chart(truth: np.ndarray, probabilities: np.ndarray) -> Chart:
    """Return the precision–recall curve of all held-out bags. Many classes or labels are taken together."""
    precision, recall, _ = precision_recall_curve(truth.ravel(), probabilities.ravel())

    def draw(axes: Axes) -> None:
        axes.axhline(truth.mean(), **_GUIDE)
        axes.step(recall, precision, where="post", color=ACCENT, linewidth=1.5)
        _unit_square(axes, "recall", "precision")

    caption = f"{_subject(truth)}, ranked by probability. The dotted line is chance."
    return Chart("precision recall", "Precision and recall", draw, caption, (WIDTH, 3.8))


def calibration_chart(truth: np.ndarray, probabilities: np.ndarray) -> Chart:
    """Return how often a label is present against its predicted probability."""
    n_bins = int(np.clip(truth.shape[-1] // _BAGS_PER_BIN, 2, _MOST_BINS))
    observed, predicted = calibration_curve(truth.ravel(), probabilities.ravel(), n_bins=n_bins, strategy="quantile")

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], **_GUIDE)
        axes.plot(predicted, observed, "o-", color=ACCENT, linewidth=1.5, markersize=5, clip_on=False)
        _unit_square(axes, "predicted probability", "observed share")

    caption = f"{_subject(truth)}, in bins of about equal size. True probabilities lie on the dotted line."
    return Chart("calibration", "Calibration", draw, caption, (WIDTH, 3.8))


def residual_chart(truth: np.ndarray, estimates: np.ndarray, margin: float | None) -> Chart:
    """Return the held-out errors against the predictions, with the band that `low` and `high` span."""
    step = -(-len(truth) // _MOST_POINTS)

    def draw(axes: Axes) -> None:
        if margin is not None:
            axes.axhspan(-margin, margin, color=ACCENT, alpha=0.08, linewidth=0)
        axes.axhline(0, **_GUIDE)
        points = estimates[::step], (truth - estimates)[::step]
        axes.plot(*points, "o", color=ACCENT, markersize=4, markeredgewidth=0, alpha=0.55)
        axes.set(xlabel="predicted", ylabel="true − predicted")
        axes.locator_params(nbins=4)

    caption = "Test bags." if step == 1 else f"One in {step} of the test bags."
    if margin is not None:
        caption += f" The band, ±{margin:.3g}, is the 90% interval that new predictions get."
    return Chart("residuals", "Residuals", draw, caption, margins=(1.0, 0.3, 0.6, 0.25))


def importance_chart(table: pa.Table) -> Chart:
    """Return a bar for each row of an explanation."""
    labels = shortened(table["feature"].to_pylist(), 20)

    def draw(axes: Axes) -> None:
        axes.barh(range(len(labels)), table["importance"].to_numpy(), color=ACCENT, height=0.7)
        axes.set_yticks(range(len(labels)), labels, color=INK)
        axes.set(xlabel="change of the score", ylim=(len(labels) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.grid(axis="x")

    size, margins = (WIDTH, 0.75 + 0.25 * len(labels)), (0.2 + inches(labels), 0.3, 0.6, 0.1)
    caption = "The root mean square change of a bag's score when the feature is permuted."
    return Chart("features", "Permutation importance", draw, caption, size, margins)


def slide_chart(slide: ScoredSlide, scale: ScalarMappable, caption: str) -> Chart:
    """Return a small heatmap. Its tiles are one embedded image, since there may be very many."""

    def draw(axes: Axes) -> None:
        order = np.argsort(slide.scores, kind="stable")
        colours = scale.to_rgba(slide.scores[order])
        tiles = PolyCollection(list(slide.outlines()[order]), facecolors=colours, edgecolors="face", rasterized=True)
        axes.add_collection(tiles)
        axes.autoscale_view()
        axes.set(aspect="equal", frame_on=False, xticks=[], yticks=[])
        axes.invert_yaxis()
        bar = axes.figure.colorbar(scale, ax=axes, shrink=0.6, label=slide.subject, format="{x:.2g}")
        bar.set_ticks([scale.get_clim()[0], sum(scale.get_clim()) / 2, scale.get_clim()[1]])
        bar.minorticks_off()

    title = f"Bag {slide.name}" if slide.name.isdigit() else slide.name
    return Chart(f"heatmap {slide.name}", title, draw, caption, (WIDTH, 3.6), (0.05, 0.4, 0.05, 0.05))


def _unit_square(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid()


def _subject(truth: np.ndarray) -> str:
    return "Test bags of all folds" if truth.ndim == 1 else "Every pair of a test bag and a class"
