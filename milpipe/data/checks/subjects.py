"""Finding the column that identifies subjects (patients, animals, scaffolds), whose bags must share a fold.

A column is recognised by its name, or because bags with the same value have the same label far more often than chance
allows. A measurement such as age can predict the label too, but then bags with neighbouring values agree about as well
as bags with equal ones.
"""

import logging
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.roles import IDENTIFIER, NOT_A_SUBJECT, SUBJECT_ID, SUBJECT_WORD, named_like
from milpipe.data.select import grouped_by
from milpipe.errors import Question, listing, option

logger = logging.getLogger(__name__)

_FEWEST_VALUES = 6  # shared by several bags
_MANY_VALUES = 10
_MOST_DESCRIPTORS = 100
_CORRELATIONS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_STRONG_CORRELATION = 0.5
_LOG_ODDS = 7.0  # against a coincidence: about a thousand to one
_HEAD_START_OF_TEXT = 2.0  # a text that bags share is likelier to be an id than a number is
_MOSTLY = 0.8
_YES_OR_NO = {"0", "1", "-1", "true", "false", "yes", "no", "y", "n", "case", "control"}


@dataclass(frozen=True)
class _Column:
    """A value for each bag. `codes` numbers the values in ascending order, and then each bag that has none."""

    name: str
    values: np.ndarray
    codes: np.ndarray
    may_be_measurement: bool

    @classmethod
    def of(cls, name: str, values: np.ndarray) -> Self:
        filled = values != "" if values.dtype == object else np.ones(len(values), bool)
        known, may_be_measurement = values[filled], False
        if not named_like(name, IDENTIFIER):
            with suppress(ValueError):
                if values.dtype == object:
                    known = np.array([value.replace(",", ".") for value in known], float)
                may_be_measurement = True
        distinct, which = np.unique(known, return_inverse=True)
        codes = len(distinct) + np.arange(len(values))
        codes[filled] = which
        return cls(name, distinct, codes, may_be_measurement)

    def contains(self, other: Self) -> bool:
        """Return whether bags that share a value of `other` always share one of this column."""
        return len(np.unique(other.codes * (self.codes.max() + 1) + self.codes)) == len(np.unique(other.codes))


def with_subjects_as_groups(
    dataset: Dataset, features: dict[str, np.ndarray], confirmed: set[str], ask: bool
) -> Dataset:
    """Return the dataset grouped by the column that identifies subjects, if it has one.

    The candidates are `dataset.bag_columns`, and the `features` that are constant within bags. `confirmed` features
    are measurements by the user's word. Where the choice is unclear, raise `Question` if `ask`, else change nothing.
    """
    if not features and not dataset.bag_columns:
        return dataset
    by_name = {name: values for name, values in features.items() if named_like(name, SUBJECT_ID, SUBJECT_WORD)}
    measured = {name: values for name, values in features.items() if name not in confirmed}
    if len(measured) > _MOST_DESCRIPTORS:  # an embedding or a fingerprint, in which only an id is worth looking for
        measured = {name: values for name, values in measured.items() if _looks_numbered(values[:200])}
    candidates = dataset.bag_columns | by_name | measured
    columns = [_Column.of(name, values) for name, values in candidates.items() if _may_name_subjects(name)]
    try:
        chosen = named = _by_name(dataset, columns)
        if dataset.y is not None:
            chosen = _by_content(dataset, columns, named)
        if chosen is None or chosen.name in dataset.columns.get("group", ()):
            return dataset
        grouped = grouped_by(dataset, chosen.name, keep_feature=chosen.name in confirmed)
        _ask_if_split_divides_groups(grouped, chosen.name)
    except Question:
        if ask:
            raise
        return dataset
    reason = "Its name suggests subjects" if chosen is named else "Bags with the same value agree on the label"
    logger.log(
        logging.INFO if chosen is named else logging.WARNING,
        "Bags are grouped by column %r, and each of its %s groups stays within one fold. %s; if the bags are "
        "independent, pass %s.",
        *(chosen.name, f"{len(np.unique(chosen.codes)):,}", reason, option("group", "none")),
    )
    return grouped


def _may_name_subjects(name: str) -> bool:
    return named_like(name, SUBJECT_ID) or not named_like(name, NOT_A_SUBJECT)


def _looks_numbered(values: np.ndarray) -> bool:
    return bool(values[0] % 1 == 0 and np.ptp(values) >= _FEWEST_VALUES - 1 and (values % 1 == 0).all())


def _by_name(dataset: Dataset, columns: list[_Column]) -> _Column | None:
    """Return the column named like a subject or, of several that nest, the one with the largest groups."""
    named = [column for column in columns if _is_named_subject(column)]
    if dataset.groups is not None:
        named.insert(0, _Column.of(dataset.columns.get("group", ("group",))[0], dataset.groups.astype(object)))
    widest = next((column for column in named if all(map(column.contains, named))), None)
    if named and widest is None:
        raise _not_nested(named)
    return widest


def _is_named_subject(column: _Column) -> bool:
    """A bare word can mean something else: `case` may hold case and control, and `animal` the species."""
    if len(column.values) < 2 or named_like(column.name, SUBJECT_ID):
        return len(column.values) >= 2
    if not named_like(column.name, SUBJECT_WORD):
        return False
    spellings = {f"{value:g}" if column.may_be_measurement else value.lower() for value in column.values[:4]}
    if len(column.values) <= 3 and spellings <= _YES_OR_NO:
        return False
    if len(column.codes) >= 10 and np.bincount(column.codes).max() >= len(column.codes) / 2:
        raise _unclear(column, "is named like a subject, but one value covers half the bags or more", None)
    return True


def _by_content(dataset: Dataset, columns: list[_Column], named: _Column | None) -> _Column | None:
    """Return the column whose values go with the labels, or else `named`.

    Once there are groups, one bag stands for each. A patient's age then no longer looks like an id merely because
    the patient's bags share it.
    """
    labels, chosen = _Labels.of(dataset), named
    shuffled = np.random.default_rng(0).permutation(dataset.labelled_bags())  # a table may be sorted by label
    needed = _LOG_ODDS + math.log(max(len(columns), 1))
    while True:
        bags = shuffled if chosen is None else shuffled[np.sort(np.unique(chosen.codes[shuffled], True)[1])]
        found = [(labels.evidence(column, bags), column) for column in columns]
        found = [(log_odds, column) for log_odds, column in found if log_odds > needed]
        if not found:
            return chosen
        best = max(found, key=lambda pair: (not pair[1].may_be_measurement, pair[0]))[1]
        agreement = "has values that several bags share, and those bags agree on the label far beyond chance"
        if chosen is not None and not best.contains(chosen):
            raise _not_nested([chosen, best])
        if best.may_be_measurement or len(best.values) < _MANY_VALUES or named is not None:
            raise _unclear(best, agreement, chosen)
        chosen = best


@dataclass(frozen=True)
class _Labels:
    """Each bag's label as a code and, if the labels are quantities, as a normal score. `n_classes` is then 0."""

    codes: np.ndarray
    normal_scores: np.ndarray | None
    n_classes: int

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        y = dataset.require_labels()
        distinct, codes = np.unique(y, return_inverse=True, axis=0 if y.ndim == 2 else None)
        codes, numeric = codes.ravel(), y.ndim == 1 and y.dtype.kind in "iuf" and len(distinct) > 2
        looks_continuous = numeric and (y.dtype.kind == "f" or len(distinct) > 20)
        if not (numeric and dataset.target in ("regression", "survival") if dataset.target else looks_continuous):
            return cls(codes, None, len(distinct) if y.ndim == 1 else 0)
        random = np.random.default_rng(1)
        ranks = np.argsort(np.lexsort((random.random(len(y)), y)))
        return cls(codes, np.sort(random.standard_normal(len(y)))[ranks], 0)

    def evidence(self, column: _Column, bags: np.ndarray) -> float:
        """Return the log odds that the column identifies subjects among `bags`, or 0 if their labels agree weakly."""
        bags = bags[column.codes[bags] < len(column.values)]
        sizes = np.bincount(column.codes[bags])
        sizes = sizes[sizes > 0]
        n_shared = np.count_nonzero(sizes > 1)
        if n_shared < _FEWEST_VALUES or len(sizes) <= self.n_classes:
            return 0.0
        in_order = bags[np.argsort(column.codes[bags], kind="stable")]
        pairs = np.array([in_order[:-1], in_order[1:]])
        pairs = pairs[:, np.equal(*column.codes[pairs])]
        within = self._log_likelihoods(*pairs)
        if not column.may_be_measurement:
            return _log_odds_above(within, baseline=0) + _HEAD_START_OF_TEXT
        always_agree = np.equal(*self.codes[pairs]).all()
        if n_shared < _MANY_VALUES and not always_agree:
            return 0.0
        # Each bag is also paired with one that has the next higher value.
        next_value = np.repeat(np.arange(1, len(sizes)), sizes[:-1])
        neighbours = in_order[sizes.cumsum()[next_value] - 1 - np.arange(len(next_value)) % sizes[next_value]]
        log_odds = _log_odds_above(within, self._log_likelihoods(in_order[: len(neighbours)], neighbours).argmax())
        if not always_agree or sizes[sizes > 1].sum() < _MOSTLY * len(bags):
            return log_odds
        # Subjects are often numbered class by class. Then neighbours agree too, and only perfect agreement tells.
        if np.count_nonzero(np.diff(column.codes[np.sort(bags)])) < len(sizes):  # each value's bags are adjacent
            return max(log_odds, within.max())
        is_cut_from_label = np.count_nonzero(np.diff(self.codes[in_order])) < self.n_classes or not self.n_classes
        return log_odds if is_cut_from_label else max(log_odds, within.max() - _LOG_ODDS)

    def _log_likelihoods(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the log likelihood of pairs of bags at each of `_CORRELATIONS`, relative to independent labels.

        For classes, the correlation is the chance that the second bag copies the label of the first.
        """
        rho = _CORRELATIONS
        if self.normal_scores is None:
            shares = np.bincount(self.codes) / len(self.codes)
            agreeing = np.bincount(self.codes[second], self.codes[first] == self.codes[second], len(shares))
            return agreeing @ np.log(1 - rho + rho / shares[:, None]) + (len(first) - agreeing.sum()) * np.log(1 - rho)
        a, b = self.normal_scores[first], self.normal_scores[second]
        residual = (b @ b - 2 * rho * (a @ b) + rho**2 * (a @ a)) / (1 - rho**2)
        return (b @ b - residual - len(first) * np.log(1 - rho**2)) / 2


def _log_odds_above(log_likelihoods: np.ndarray, baseline: int | np.integer) -> float:
    """Return the log odds of the best correlation against the one at `baseline`, or 0 unless it is much higher."""
    best = log_likelihoods.argmax()
    is_strong = round(_CORRELATIONS[best] - _CORRELATIONS[baseline], 2) >= _STRONG_CORRELATION
    return log_likelihoods[best] - log_likelihoods[baseline] if is_strong else 0.0


def _ask_if_split_divides_groups(dataset: Dataset, name: str) -> None:
    if dataset.split is None or dataset.groups is None:
        return
    for marks in np.atleast_2d(dataset.split.T):
        parts = np.unique(np.c_[dataset.groups, marks][marks != ""], axis=0)
        groups, n_parts = np.unique(parts[:, 0], return_counts=True)
        if (n_parts == 1).all():
            continue
        raise Question(
            f"Column {name!r} identifies subjects, and the given split puts bags of {listing(groups[n_parts > 1], 6)} "
            f"on both sides, which flatters an estimate. Split by subject, or pass {option('group', 'none')} to use "
            "the split as it is."
        )


def _unclear(column: _Column, finding: str, otherwise: _Column | None) -> Question:
    return Question(
        f"Column {column.name!r} {finding}. Does it identify subjects, such as patients? If so, pass "
        f"{option('group', column.name)}, which keeps each subject's bags in one fold. If it is a measurement or a "
        f"category, pass {option('group', otherwise.name if otherwise else 'none')}."
    )


def _not_nested(columns: list[_Column]) -> Question:
    choices = " or ".join(option("group", column.name) for column in columns)
    return Question(
        f"Each of the columns {listing(column.name for column in columns)} seems to identify subjects, and their "
        f"groups do not nest. Which bags must share a fold? Pass {choices}, or {option('group', 'none')} if the bags "
        "are independent."
    )
