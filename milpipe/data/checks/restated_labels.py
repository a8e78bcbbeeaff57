"""Finding columns that restate the label: recoded, in other units, or cut at thresholds in either direction."""

import math

import numpy as np

from milpipe.data.dataset import Dataset

_MOST_BAGS = 5000
_MOST_COLUMNS = 20
_SCREENING_BAGS = 200
_MOST_CLASSES = 20
_MOST_CODES = 5  # a column with up to this many values may code categories, whose order means nothing
_EXCEPTION_SHARE = 0.05  # of the bags outside the largest class
_FEWEST_RANKS = 10
_RANK_CORRELATION = 0.995
_LOG_ODDS = 10.0  # against a coincidence


def restating_columns(dataset: Dataset, columns: dict[str, np.ndarray]) -> list[str]:
    """Return the names of those `columns`, each with a number per bag, that restate one of the dataset's labels."""
    if not columns:
        return []
    bags = np.random.default_rng(0).permutation(dataset.labelled_bags())[:_MOST_BAGS]
    needed, found = _LOG_ODDS + math.log(len(columns)), set()
    events = [] if dataset.events is None else [np.asarray(dataset.events)[bags]]
    for y in [*np.atleast_2d(dataset.require_labels()[bags].T), *events] if len(bags) else ():
        labels = _codes(y)
        for name in _most_related(columns, bags, labels):
            if _restates(_codes(columns[name][bags]), labels, y.dtype.kind, needed):
                found.add(name)
    return [name for name in columns if name in found]


def _codes(values: np.ndarray) -> np.ndarray:
    """Number the distinct values in ascending order."""
    return np.unique(values, return_inverse=True)[1]


def _ranks(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    return (counts.cumsum() - counts / 2)[codes]


def _restates(values: np.ndarray, labels: np.ndarray, label_type: str, needed: float) -> bool:
    """Return whether a column restates a label, given the codes of both and the kind of the label's dtype."""
    numeric = label_type in "iuf"
    enough_ranks = min(values.max(), labels.max()) + 1 >= _FEWEST_RANKS
    if numeric and enough_ranks and abs(np.corrcoef(_ranks(values), _ranks(labels))[0, 1]) >= _RANK_CORRELATION:
        return True
    if label_type == "f" and enough_ranks and labels.max() < 2 * values.max():
        return False  # a quantity for each value, in no order: that is a subject's id, and no rule
    labels_are_codes = not numeric or labels.max() < _MOST_CLASSES
    return (
        _log_odds_of_rule(labels, values, any_order=values.max() < _MOST_CODES) > needed
        or _log_odds_of_rule(values, labels, any_order=labels_are_codes) > needed
    )


def _log_odds_of_rule(classes: np.ndarray, source: np.ndarray, any_order: bool) -> float:
    """Return the log odds against `classes` following from `source` by chance, or 0 if they do not follow.

    They follow if, with few exceptions, each class takes one interval of `source` or, with `any_order`, its own
    set of values. The odds compare the number of ways to arrange the classes with the number that such a rule allows.
    """
    sizes, n_bags = np.bincount(classes), len(classes)
    if not 1 < len(sizes) <= _MOST_CLASSES:
        return 0.0
    allowed = _EXCEPTION_SHARE * (n_bags - sizes.max())
    counts = np.zeros((source.max() + 1, len(sizes)), int)
    np.add.at(counts, (source, classes), 1)
    exceptions = n_bags - counts.max(axis=1).sum()
    if exceptions > allowed + 1:  # rounding can put one value on both sides of a threshold
        return 0.0
    log_rules = len(counts) * math.log(len(sizes))
    if not any_order:
        places = np.argsort(np.argsort(np.bincount(classes, _ranks(source)) / sizes))[classes]
        misplaced = np.count_nonzero(places[np.lexsort((places, source))] != np.sort(places))
        if misplaced > allowed:
            return 0.0
        exceptions, log_rules = max(exceptions, misplaced), math.lgamma(len(sizes) + 1)
    log_arrangements = math.lgamma(n_bags + 1) - sum(math.lgamma(size + 1) for size in sizes)
    return log_arrangements - log_rules - exceptions * math.log(n_bags)


def _most_related(columns: dict[str, np.ndarray], bags: np.ndarray, labels: np.ndarray) -> list[str]:
    """Of very many columns, return those whose ranks differ most between the classes, or between bins of the label."""
    names = list(columns)
    if len(names) <= _MOST_COLUMNS:
        return names
    bins = labels if labels.max() < _MOST_CLASSES else labels * _MOST_CLASSES // (labels.max() + 1)
    turns = np.argsort(np.argsort(bins, kind="stable")) - np.r_[0, np.bincount(bins).cumsum()][bins]
    sample = np.argsort(turns, kind="stable")[:_SCREENING_BAGS]  # as many of each bin as it can give
    bins, sampled_bags = _codes(bins[sample]), bags[sample]
    ranks = np.array([values[sampled_bags] for values in columns.values()], float)
    for row, ordered in zip(ranks, np.sort(ranks), strict=True):
        row[:] = ordered.searchsorted(row)
    ranks -= ranks.mean(axis=1, keepdims=True)
    between = ((ranks @ np.eye(bins.max() + 1)[bins]) ** 2 / np.bincount(bins)).sum(axis=1)
    explained = between / np.maximum((ranks**2).sum(axis=1), 1)
    return [names[position] for position in np.argsort(-explained)[:_MOST_COLUMNS]]
