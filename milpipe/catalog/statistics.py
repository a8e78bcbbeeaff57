"""Comparing methods over datasets, after Demšar (2006)."""

from collections import defaultdict
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats

from milpipe.catalog.formats import active_note, figure
from milpipe.catalog.grid import Grid
from milpipe.catalog.sheets import Entry, Line, Sheet, counted
from milpipe.catalog.storage.schema import Row
from milpipe.errors import InputError

_MOST_ENUMERATED = 13


class Pair(NamedTuple):
    """`method` has the better mean rank. `holm` is Wilcoxon's p-value, corrected for all pairs."""

    method: str
    other: str
    wins: int
    ties: int
    losses: int
    wilcoxon: float
    holm: float
    nemenyi: float


class Comparison:
    """The ranking of one grid, best method first. Every table, sentence and diagram of it is drawn from here."""

    def __init__(self, grid: Grid, alpha: float = 0.05) -> None:
        if not 0 < alpha < 1:
            raise InputError(f"alpha must lie between 0 and 1; got {alpha}.")
        if not self.is_possible(grid):
            raise InputError(f"Comparing {grid.name} needs two methods, and a dataset on which all have a figure.")
        self.grid, self.alpha = grid, alpha
        self.datasets = [name for name, kept in zip(grid.datasets, grid.complete, strict=True) if kept]
        values = grid.values[np.ix_(grid.complete, grid.present)]
        merits = _tidied(grid.sign * values)
        ranks = stats.rankdata(-merits, axis=1)
        order = np.lexsort((-merits.mean(axis=0), ranks.mean(axis=0)))
        self.methods = [grid.methods[at] for at in np.flatnonzero(grid.present)[order]]
        self._values, self.ranks = grid.sign * values[:, order], ranks[:, order]
        self.means, self.mean_ranks = values.mean(axis=0)[order], self.ranks.mean(axis=0)
        n_datasets, n_methods = ranks.shape
        self._rank_error = np.sqrt(n_methods * (n_methods + 1) / (12 * n_datasets))
        self.critical_difference = float(stats.studentized_range.ppf(1 - alpha, n_methods, np.inf) * self._rank_error)
        # This form of Friedman's statistic corrects for ties, and holds for two methods too.
        centred = ranks - (n_methods + 1) / 2
        self.friedman = float((n_methods - 1) * (centred.sum(axis=0) ** 2).sum() / ((centred**2).sum() or 1))
        self.p_value = float(stats.chi2.sf(self.friedman, n_methods - 1))

    @staticmethod
    def is_possible(grid: Grid) -> bool:
        return bool(grid.present.sum() > 1 and grid.complete.any())

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        """Datasets that are not ranked, each with the methods that lack a figure on it."""
        grid = self.grid
        return {
            dataset: [
                method for method, lacks in zip(grid.methods, np.isnan(values) & grid.present, strict=True) if lacks
            ]
            for dataset, values, kept in zip(grid.datasets, grid.values, grid.complete, strict=True)
            if not kept
        }

    @cached_property
    def cliques(self) -> list[tuple[int, int]]:
        """The first and last place of each longest run of methods that the tests cannot tell apart."""
        if self.p_value >= self.alpha:
            return [(0, len(self.methods) - 1)]
        ends = (np.searchsorted(self.mean_ranks, self.mean_ranks + self.critical_difference, "right") - 1).tolist()
        return [
            (first, last) for first, last in enumerate(ends) if last > first and (not first or last > ends[first - 1])
        ]

    @cached_property
    def pairs(self) -> list[Pair]:
        places = list(combinations(range(len(self.methods)), 2))
        gaps = [
            _tidied(self._values[:, one] - self._values[:, other]) * (self.ranks[:, one] != self.ranks[:, other])
            for one, other in places
        ]
        wilcoxon = np.array([_signed_rank_p(gap) for gap in gaps])
        order, holm = np.argsort(wilcoxon), np.empty(len(places))
        holm[order] = np.minimum(np.maximum.accumulate(wilcoxon[order] * np.arange(len(places), 0, -1)), 1)
        distances = np.array([self.mean_ranks[other] - self.mean_ranks[one] for one, other in places])
        nemenyi = stats.studentized_range.sf(distances / self._rank_error, len(self.methods), np.inf)
        return [
            Pair(
                self.methods[one],
                self.methods[other],
                int((gap > 0).sum()),
                int((gap == 0).sum()),
                int((gap < 0).sum()),
                *p,
            )
            for (one, other), gap, p in zip(
                places, gaps, np.column_stack([wilcoxon, holm, nemenyi]).tolist(), strict=True
            )
        ]

    def findings(self) -> list[str]:
        n_datasets, best = len(self.datasets), self.mean_ranks[0]
        leaders = [method for method, rank in zip(self.methods, self.mean_ranks, strict=True) if rank == best]
        lead = f"{_listed(leaders)} {'ranks' if len(leaders) == 1 else 'rank'} first of {len(self.methods)} methods"
        if n_datasets == 1:
            said = [f"{lead} on {self.datasets[0]}.", "One dataset is too few for a test over datasets."]
        else:
            test = f"Friedman's test (statistic {self.friedman:.2f}, p = {self.p_value:.2g})"
            said = [f"{lead} over {counted(n_datasets, 'dataset')}, with mean rank {best:.2f}."]
            if self.p_value >= self.alpha:
                said.append(f"{test} finds no difference between the methods at the {self.alpha:g} level.")
            else:
                n_close = self.cliques[0][1] + 1 if self.cliques and self.cliques[0][0] == 0 else 1
                close = self.methods[1:n_close]
                verdict = f"cannot be told from {_listed(close)}" if close else "is better than every other"
                said.append(f"{test} finds a difference at the {self.alpha:g} level.")
                said.append(
                    f"By Nemenyi's critical difference of {self.critical_difference:.2f}, {self.methods[0]} {verdict}."
                )
        return said

    def omissions(self) -> list[str]:
        lacking = defaultdict(list)
        for dataset, methods in self.left_out.items():
            lacking[_listed(methods)].append(dataset)
        said = [f"Left out, with no figure for {methods}: {', '.join(own)}." for methods, own in lacking.items()]
        if absent := [method for method in self.grid.methods if method not in self.methods]:
            said.append(f"Methods left out, having no figure at all: {', '.join(absent)}.")
        return said + active_note(self.grid.rows.values())

    def ranking(self) -> list[Row]:
        firsts = (self.ranks == self.ranks.min(axis=1, keepdims=True)).sum(axis=0)
        return [
            {"method": method, "mean_rank": float(rank), "mean": float(mean), "best_on": int(count)}
            for method, rank, mean, count in zip(self.methods, self.mean_ranks, self.means, firsts, strict=True)
        ]

    def ranking_sheet(self) -> Sheet:
        body: list[Line] = [
            [
                row["method"],
                Entry(f"{row['mean_rank']:.2f}", row["mean_rank"]),
                Entry(figure(row["mean"], self.grid.metric), row["mean"]),
                Entry(str(row["best_on"]), row["best_on"]),
            ]
            for row in self.ranking()
        ]
        return Sheet(
            ["method", "mean rank", "mean", "best on"],
            body,
            title=self.grid.name,
            notes=self.findings() + self.omissions(),
        )

    def pairs_sheet(self) -> Sheet:
        body: list[Line] = [
            [
                pair.method,
                pair.other,
                Entry(f"{pair.wins}/{pair.ties}/{pair.losses}", pair.wins - pair.losses),
                Entry(f"{pair.wilcoxon:.2g}", pair.wilcoxon),
                *(Entry(f"{p:.2g}", p, marked=p < self.alpha) for p in (pair.holm, pair.nemenyi)),
            ]
            for pair in self.pairs
        ]
        header = ["method", "against", "wins/ties/losses", "Wilcoxon p", "Holm p", "Nemenyi p"]
        return Sheet(header, body, 2, notes=[f"Corrected p-values below {self.alpha:g} are marked."])

    def sheets(self) -> list[Sheet]:
        """The ranking and, unless there is nothing to test over, the pairs."""
        return [self.ranking_sheet(), *([self.pairs_sheet()] if len(self.datasets) > 1 else [])]

    def as_dict(self) -> Row:
        about = {"level": self.grid.level, "metric": self.grid.metric}
        names = ("alpha", "datasets", "left_out", "friedman", "p_value", "critical_difference")
        tables = {"ranking": self.ranking(), "pairs": [pair._asdict() for pair in self.pairs]}
        return about | {name: getattr(self, name) for name in names} | tables

    def __repr__(self) -> str:
        return "\n".join(sheet.text() for sheet in self.sheets())


def _tidied(values: np.ndarray) -> np.ndarray:
    """To ten digits, so that figures which differ by the order of a sum tie."""
    return np.array([float(f"{value:.9e}") for value in values.ravel()]).reshape(values.shape)


def _signed_rank_p(gaps: np.ndarray) -> float:
    """Two-sided, with zeros dropped, as scipy's default. scipy is slow to enumerate few datasets with ties."""
    moved = gaps[gaps != 0]
    if len(gaps) > _MOST_ENUMERATED and len(moved):
        return float(stats.wilcoxon(gaps).pvalue)
    ranks = stats.rankdata(np.abs(moved))
    sums = (np.arange(2 ** len(moved))[:, None] >> np.arange(len(moved)) & 1) @ ranks
    return min(1.0, 2 * float((sums <= min(ranks[moved > 0].sum(), ranks[moved < 0].sum())).mean()))


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
