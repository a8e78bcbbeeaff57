"""Real and shuffled bags in two dimensions, as in Figure 8.3 of Doran (2015)."""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLASSES = {True: ("positive", "o", "#0072b2"), False: ("negative", "s", "#d55e00")}
_DEVIATIONS = 2


def draw_shuffled_bags(axes: "Axes", coordinates: ArrayLike, shuffled: ArrayLike, positive: ArrayLike) -> None:
    """Draw real bags filled and shuffled ones hollow, with each group's Gaussian at two standard deviations."""
    angles = np.linspace(0, 2 * np.pi, 100)
    for is_shuffled, is_positive in product((False, True), (True, False)):
        points = np.asarray(coordinates)[np.equal(shuffled, is_shuffled) & np.equal(positive, is_positive)]
        name, marker, colour = _CLASSES[is_positive]
        face, label, line = ("white", f"shuffled {name}", "--") if is_shuffled else (colour, name, "-")
        x, y = points.T
        axes.scatter(x, y, s=16, marker=marker, facecolors=face, edgecolors=colour, linewidths=0.7, label=label)
        if len(points) > 2:
            variances, directions = np.linalg.eigh(np.cov(points.T))
            radii = _DEVIATIONS * np.sqrt(np.maximum(variances, 0))
            ring = points.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) * radii @ directions.T
            axes.plot(*ring.T, color=colour, linestyle=line, linewidth=1)
    low, high = axes.get_ylim()
    axes.set(xlabel="first kernel principal component", ylabel="second component")
    axes.set_ylim(low, high + 0.3 * (high - low))  # room for the legend
    axes.legend(loc="upper center", ncols=2, columnspacing=0.3, handletextpad=0, borderaxespad=0, frameon=False)
