"""Methods side by side: critical differences, cost, and domains."""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from milpipe.catalog.grid import Grid
from milpipe.catalog.report.blocks import INK, MUTED, Block, Chart, Table, Text
from milpipe.catalog.report.study import StudyResults
from milpipe.catalog.sheets import Entry, Line, Sheet, printable
from milpipe.catalog.statistics import Comparison
from milpipe.experiments.names import family

# A table that was cached records no time, so it costs what it did on the folds that computed it.
_SECONDS = """
    SELECT dataset, method,
        coalesce(avg(nullif(table_seconds, 0)), 0)
        + coalesce(avg(search_seconds), 0) + coalesce(avg(fit_seconds), 0) AS total
    FROM timings GROUP BY ALL
"""


def ranking_blocks(study: StudyResults, grid: Grid, alpha: float) -> list[Block]:
    """Return the findings, the critical-difference diagram, quality against time, and the tests."""
    if not Comparison.is_possible(grid):
        return []
    found = Comparison(grid, alpha)
    several = len(found.datasets) > 1
    blocks: list[Block] = [Text(found.findings(), small_print=found.omissions())]
    blocks.append(_critical_differences(found, study.colours) if several else _one_dataset(found, study.colours))
    blocks += _pareto(study, found)
    if several:
        ranks = replace(found.ranking_sheet(), notes=[])
        blocks.append(Table(f"ranking {grid.name}", "Mean ranks", ranks, folded=True))
        blocks.append(Table(f"pairs {grid.name}", "Tests between pairs of methods", found.pairs_sheet(), folded=True))
    return blocks


def domain_blocks(grid: Grid) -> list[Block]:
    """Return a table of means over each family of datasets, if there are several."""
    members = defaultdict(list)
    for position in np.flatnonzero(grid.complete):
        members[family(grid.datasets[position])].append(position)
    if len(members) < 2 or all(len(own) == 1 for own in members.values()):
        return []
    body: list[Line] = [
        [name, Entry(str(len(own)), len(own)), *grid.means(np.array(own))] for name, own in members.items()
    ]
    return [Table(f"domains {grid.name}", "", Sheet(["domain", "datasets", *grid.methods], body))]


def log_axis(axes: Axes) -> None:
    """Make the x axis logarithmic, with plain text as labels."""
    axes.set_xscale("log")
    axes.margins(x=0.15)
    low, high = axes.get_xlim()
    by_decade = LogLocator(subs=(1, 2, 5) if high / low < 60 else (1,), numticks=6)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]) if high / low < 10 else by_decade)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))


def short(name: str, most: int = 26) -> str:
    """Shorten a name to `most` characters by leaving out its middle."""
    return printable(name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}")


def _critical_differences(found: Comparison, colours: dict[str, str]) -> Chart:
    n_methods, ranks = len(found.methods), found.mean_ranks
    half, first_line = (n_methods + 1) // 2, 0.42 + 0.12 * len(found.cliques)
    depth, reach = first_line + 0.3 * half - 0.15, (n_methods - 1) * 0.3

    def draw(axes: Axes) -> None:
        axes.set(xlim=(1 - reach, n_methods + reach), ylim=(depth, -0.75))
        axes.set_axis_off()
        ticks = range(1, n_methods + 1, 1 + n_methods // 14)
        axes.hlines(0, 1, n_methods, MUTED, linewidth=1)
        axes.vlines(ticks, -0.06, 0, MUTED, linewidth=1)
        for tick in ticks:
            axes.text(tick, -0.1, str(tick), ha="center", va="bottom", color=MUTED)
        if found.critical_difference <= n_methods - 1:
            axes.plot([1, 1 + found.critical_difference], [-0.45] * 2, color=INK, linewidth=1.2, marker="|")
        axes.text(1, -0.54, f"critical difference {found.critical_difference:.2f}", va="bottom", size=9.5)
        for place, (method, rank) in enumerate(zip(found.methods, ranks, strict=True)):
            left = place < half
            line = first_line + 0.3 * (place if left else n_methods - 1 - place)
            end = 1 - reach if left else n_methods + reach
            dot: dict[str, Any] = {"marker": "o", "markevery": [0], "markersize": 4, "clip_on": False}
            axes.plot([rank, rank, end], [0, line, line], color=colours[method], linewidth=1.3, **dot)
            label = f"{short(method, 20)}  {rank:.2f}" if left else f"{rank:.2f}  {short(method, 20)}"
            axes.text(end, line - 0.04, label, ha="left" if left else "right", va="bottom", size=10)
        for number, (first, last) in enumerate(found.cliques):
            ends = [ranks[first] - reach / 40, ranks[last] + reach / 40]
            axes.plot(ends, [0.16 + 0.12 * number] * 2, color=INK, linewidth=3.5, solid_capstyle="round")

    caption = f"Mean rank, best on the left. A bar joins methods not told apart at the {found.alpha:g} level."
    name = f"critical differences {found.grid.name}"
    return Chart(name, "Critical differences", draw, caption, (5.2, depth + 0.85), (0.05, 0.05, 0.05, 0.05))


def _one_dataset(found: Comparison, colours: dict[str, str]) -> Chart:
    rows = [found.grid.rows[found.datasets[0], method] for method in found.methods]

    def draw(axes: Axes) -> None:
        for place, row in enumerate(rows):
            axes.errorbar(row["value"], place, xerr=row["std"], fmt="o", color=colours[row["method"]])
        axes.set_yticks(range(len(rows)), map(short, found.methods), color=INK)
        axes.set(xlabel=found.grid.name, ylim=(len(rows) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="x")

    margins = (0.3 + 0.1 * max(len(short(method)) for method in found.methods), 0.25, 0.6, 0.1)
    title, caption = f"Methods on {found.datasets[0]}", "Mean and standard deviation."
    return Chart(f"methods {found.grid.name}", title, draw, caption, (5.2, 1 + 0.3 * len(rows)), margins)


def _pareto(study: StudyResults, found: Comparison) -> list[Block]:
    timed = {(row["dataset"], row["method"]): row["total"] for row in study.select(_SECONDS)}
    seconds = np.array([np.mean([timed[dataset, method] for dataset in found.datasets]) for method in found.methods])
    if not (seconds > 0).all():
        return []
    quality, by_time = found.grid.sign * found.means, np.lexsort((-found.grid.sign * found.means, seconds))
    front = [at for place, at in enumerate(by_time) if (quality[at] > quality[by_time[:place]]).all()]

    def draw(axes: Axes) -> None:
        axes.step(seconds[front], found.means[front], where="post", color=MUTED, linewidth=1, linestyle="--")
        axes.scatter(seconds, found.means, 48, [study.colours[method] for method in found.methods], zorder=3)
        log_axis(axes)
        axes.margins(y=0.15)
        axes.yaxis.set_major_locator(MaxNLocator(5))
        axes.set(xlabel="seconds to tune and train on one fold", ylabel=f"mean {found.grid.name}")
        axes.grid()
        _label_points(axes, np.column_stack([seconds, found.means]), [short(method) for method in found.methods])

    caption = "The dashed line is the Pareto front."
    if len(found.datasets) > 1:
        caption = f"Means over {len(found.datasets):,} datasets. {caption}"
    return [Chart(f"pareto {found.grid.name}", "Quality against time", draw, caption)]


def _label_points(axes: Axes, points: np.ndarray, labels: list[str]) -> None:
    """Label each point at the nearest place that covers least of the points and of earlier labels."""
    axes.autoscale_view()
    to_points = 72 / axes.figure.dpi
    centres, (left, _, right, _) = axes.transData.transform(points) * to_points, np.array(axes.bbox.extents) * to_points
    taken = [(x, y, 5.0, 5.0) for x, y in centres]  # centres and half-sizes
    for point, (x, y), label in zip(points, centres, labels, strict=True):
        half = 2.9 * len(label)
        offsets = [
            (side * (half + 6), rise) for rise, side in product((0, 12, -12, 23, -23), (1, -1, 0)) if side or rise
        ]
        covered = [
            sum(max(0, half + w - abs(x + dx - cx)) * max(0, 5.5 + h - abs(y + dy - cy)) for cx, cy, w, h in taken)
            + 1e4 * (x + dx - half < left or x + dx + half > right + 12)
            for dx, dy in offsets
        ]
        dx, dy = offsets[int(np.argmin(covered))]
        taken.append((x + dx, y + dy, half, 5.5))
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        side = int(np.sign(dx))
        leader = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.5} if abs(dy) > 12 else None
        where: dict[str, Any] = {"textcoords": "offset points", "ha": ("center", "left", "right")[side], "va": "center"}
        axes.annotate(label, tuple(point), (6 * side, dy), size=9.5, arrowprops=leader, bbox=backing, **where)
