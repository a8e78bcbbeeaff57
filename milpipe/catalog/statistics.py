"""Comparing methods over datasets, after Demšar (2006)."""

from collections import defaultdict
from functools import cached_property
from itertools import combinations, compress, starmap
from typing import NamedTuple

import numpy as np
from scipy import stats

from milpipe.catalog.formats import figure, footnotes
from milpipe.catalog.grid import Grid
from milpipe.catalog.sheets import Entry, Line, Sheet, counted
from milpipe.errors import InputError
from milpipe.experiments.measures import Row

NEEDED_TO_COMPARE = "two methods, and a dataset on which all have a current figure"
_MOST_ENUMERATED = 13


class Pair(NamedTuple):
    """Two methods, of which `method` ranks better. `holm` is Wilcoxon's p-value, corrected for all pairs."""

    method: str
    other: str
    wins: int
    ties: int
    losses: int
    wilcoxon: float
    holm: float
    nemenyi: float


class Comparison:
    """The ranking of methods by one metric, best first, with its tests at the significance level `alpha`."""

    def __init__(self, grid: Grid, alpha: float = 0.05) -> None:
        if not 0 < alpha < 1:
            raise InputError(f"alpha must lie between 0 and 1; got {alpha}.")
        if not self.is_possible(grid):
            raise InputError(f"Comparing {grid.name} needs {NEEDED_TO_COMPARE}.")
        self.grid, self.alpha = grid, alpha
        self.datasets = list(compress(grid.datasets, grid.complete))
        values = grid.values[np.ix_(grid.complete, grid.present)]
        signed = _rounded(grid.sign * values)
        ranks = stats.rankdata(-signed, axis=1)
        order = np.lexsort((-signed.mean(axis=0), ranks.mean(axis=0)))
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
        """Return whether a grid has enough figures to rank."""
        return bool(grid.present.sum() > 1 and grid.complete.any())

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        """Datasets that are not ranked, each with the methods that lack a figure on it."""
        grid = self.grid
        lacking = np.isnan(grid.values) & grid.present
        return {grid.datasets[at]: list(compress(grid.methods, lacking[at])) for at in np.flatnonzero(~grid.complete)}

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
        """The tests between all pairs of methods."""
        places = list(combinations(range(len(self.methods)), 2))
        gaps = [
            _rounded(self._values[:, one] - self._values[:, other]) * (self.ranks[:, one] != self.ranks[:, other])
            for one, other in places
        ]
        wilcoxon = np.array([_signed_rank_p(gap) for gap in gaps])
        order, holm = np.argsort(wilcoxon), np.empty(len(places))
        holm[order] = np.minimum(np.maximum.accumulate(wilcoxon[order] * np.arange(len(places), 0, -1)), 1)
        distances = np.array([self.mean_ranks[other] - self.mean_ranks[one] for one, other in places])
        nemenyi = stats.studentized_range.sf(distances / self._rank_error, len(self.methods), np.inf)
        pairs = []
        for (one, other), gap, p_values in zip(places, gaps, np.c_[wilcoxon, holm, nemenyi].tolist(), strict=True):
            wins, ties, losses = (int(outcome.sum()) for outcome in (gap > 0, gap == 0, gap < 0))
            pairs.append(Pair(self.methods[one], self.methods[other], wins, ties, losses, *p_values))
        return pairs

    def findings(self) -> list[str]:
        """Return the outcome in a few sentences."""
        n_datasets, best = len(self.datasets), self.mean_ranks[0]
        leaders = [method for method, rank in zip(self.methods, self.mean_ranks, strict=True) if rank == best]
        lead = f"{_listed(leaders)} {'ranks' if len(leaders) == 1 else 'rank'} first of {len(self.methods)} methods"
        if n_datasets == 1:
            return [f"{lead} on {self.datasets[0]}.", "One dataset is too few for a test over datasets."]
        lead += f" over {counted(n_datasets, 'dataset')}, with mean rank {best:.2f}."
        test = f"Friedman's test (statistic {self.friedman:.2f}, p = {self.p_value:.2g})"
        if self.p_value >= self.alpha:
            return [lead, f"{test} finds no difference between the methods at the {self.alpha:g} level."]
        close = self.methods[1 : dict(self.cliques).get(0, 0) + 1]
        verdict = f"cannot be told from {_listed(close)}" if close else "is better than every other"
        nemenyi = f"By Nemenyi's critical difference of {self.critical_difference:.2f}, {self.methods[0]} {verdict}."
        return [lead, f"{test} finds a difference at the {self.alpha:g} level.", nemenyi]

    def omissions(self) -> list[str]:
        """Return a sentence for each kind of thing that the ranking leaves out."""
        lacking = defaultdict(list)
        for dataset, methods in self.left_out.items():
            lacking[_listed(methods)].append(dataset)
        notes = [f"Left out, with no figure for {methods}: {', '.join(own)}." for methods, own in lacking.items()]
        if absent := [method for method in self.grid.methods if method not in self.methods]:
            notes.append(f"Methods left out, having no figure at all: {', '.join(absent)}.")
        return notes + footnotes(self.grid.rows.values())

    def ranking(self) -> list[Row]:
        """Return each method's mean rank, its mean, and on how many datasets it is best."""
        firsts = (self.ranks == self.ranks.min(axis=1, keepdims=True)).sum(axis=0)
        return [
            {"method": method, "mean_rank": float(rank), "mean": float(mean), "best_on": int(count)}
            for method, rank, mean, count in zip(self.methods, self.mean_ranks, self.means, firsts, strict=True)
        ]

    def ranking_sheet(self) -> Sheet:
        """Return the ranking as a table."""
        body: list[Line] = []
        for method, rank, mean, n_firsts in map(dict.values, self.ranking()):
            numbers = ((f"{rank:.2f}", rank), (figure(mean, self.grid.metric), mean), (str(n_firsts), n_firsts))
            body.append([method, *starmap(Entry, numbers)])
        notes = self.findings() + self.omissions()
        return Sheet(["method", "mean rank", "mean", "best on"], body, title=self.grid.name, notes=notes)

    def pairs_sheet(self) -> Sheet:
        """Return the tests between pairs of methods as a table."""
        body: list[Line] = []
        for pair in self.pairs:
            record = Entry(f"{pair.wins}/{pair.ties}/{pair.losses}", pair.wins - pair.losses)
            corrected = (Entry(f"{p:.2g}", p, marked=p < self.alpha) for p in (pair.holm, pair.nemenyi))
            body.append([pair.method, pair.other, record, Entry(f"{pair.wilcoxon:.2g}", pair.wilcoxon), *corrected])
        header = ["method", "against", "wins/ties/losses", "Wilcoxon p", "Holm p", "Nemenyi p"]
        return Sheet(header, body, 2, notes=[f"Corrected p-values below {self.alpha:g} are marked."])

    def sheets(self) -> list[Sheet]:
        """Return the tables of the ranking and, unless there is nothing to test over, the pairs."""
        return [self.ranking_sheet(), *([self.pairs_sheet()] if len(self.datasets) > 1 else [])]

    def as_dict(self) -> Row:
        """Return everything as plain values."""
        about = {"level": self.grid.level, "metric": self.grid.metric}
        names = ("alpha", "datasets", "left_out", "friedman", "p_value", "critical_difference")
        tables = {"ranking": self.ranking(), "pairs": [pair._asdict() for pair in self.pairs]}
        return about | {name: getattr(self, name) for name in names} | tables

    def __repr__(self) -> str:
        return "\n".join(sheet.text() for sheet in self.sheets())


def _rounded(values: np.ndarray) -> np.ndarray:
    """Round to ten digits, so that figures which differ by the order of a sum tie."""
    return np.array([float(f"{value:.9e}") for value in values.ravel()]).reshape(values.shape)


def _signed_rank_p(gaps: np.ndarray) -> float:
    """Return Wilcoxon's two-sided p-value, with zeros dropped. Few datasets are enumerated here, faster than scipy."""
    nonzero = gaps[gaps != 0]
    if len(gaps) > _MOST_ENUMERATED and len(nonzero):
        return float(stats.wilcoxon(gaps).pvalue)
    ranks = stats.rankdata(np.abs(nonzero))
    sums = (np.arange(2 ** len(nonzero))[:, None] >> np.arange(len(nonzero)) & 1) @ ranks
    return min(1.0, 2 * float((sums <= min(ranks[nonzero > 0].sum(), ranks[nonzero < 0].sum())).mean()))


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
