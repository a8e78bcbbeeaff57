"""Kaplan–Meier curves of held-out risk groups. This needs predictions, and no catalog."""

import numpy as np
from matplotlib.axes import Axes

from milpipe.catalog.held_out import BagPredictions
from milpipe.catalog.report.blocks import PALETTE, Chart
from milpipe.selection.risk_groups import RiskGroups

_COLOURS = {"low risk": PALETTE[0], "high risk": PALETTE[1]}


def survival_chart(dataset: str, method: str, own: BagPredictions) -> Chart:
    """Return the curves of the test bags that a method put above and below the median risk of their fold."""
    curves, p_value = RiskGroups.of(own.held_out.truth, own.held_out.decisions.scores, own.held_out.folds, own.ids)

    def draw(axes: Axes) -> None:
        for name, curve in curves.items():
            axes.step(curve.times, curve.shares, where="post", color=_COLOURS[name], linewidth=1.5)
        axes.set(xlabel="time", ylabel="share without an event", ylim=(0, 1.01), yticks=[0, 0.5, 1])
        axes.set_xlim(left=0)
        axes.grid()

    caption = "Kaplan–Meier curves of the test bags, cut at the median risk of each fold."
    if not np.isnan(p_value):
        caption += f" Log-rank p {'< 0.0001' if p_value < 1e-4 else f'= {p_value:.2g}'}."
    if len(np.unique(own.held_out.groups)) < len(np.unique(own.ids)):
        caption += " The test takes the bags of one group for independent, so p may be too small."
    legend = {
        f"{name}: {curve.n_bags:,} bags, {curve.n_events:,} events": _COLOURS[name] for name, curve in curves.items()
    }
    return Chart(f"survival {dataset} {method}", method, draw, caption, legend=legend)
