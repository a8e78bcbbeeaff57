"""Nested, stratified and optionally grouped folds."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold

from milpipe.data.survival import times_and_events
from milpipe.data.tables.columns import listing
from milpipe.data.targets import Target
from milpipe.errors import InputError
from milpipe.keys import derive_seed
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import HELD_OUT, UNUSED, Split, inner_splits

_MOST_VALUE_BINS = 10


class Fold(NamedTuple):
    """An outer fold. `inner` gives each training bag its inner fold, each test bag `HELD_OUT`, any other `UNUSED`."""

    repeat: int
    number: int
    inner: np.ndarray


def nested_folds(
    name: str,
    truth: np.ndarray,
    groups: np.ndarray | None,
    split: np.ndarray | None,
    protocol: Protocol,
    target: str = "binary",
    exact: bool = True,
) -> list[Fold]:
    """Return all outer folds of the dataset `name`. With the user's `split`, repeats redraw only the inner folds.

    Unless the numbers of folds are to be `exact`, they are lowered to what the rarer class can fill.
    """
    folds, everything = [], np.arange(truth.shape[-1])
    for repeat in range(protocol.folds.repeats):
        if split is None:
            if exact:
                _require_enough(target, truth, groups, protocol, "outer")
            seed = derive_seed(protocol.seed, name, repeat)
            numbers = _partition(target, truth, groups, everything, protocol.folds.outer, seed, exact)
            splits = inner_splits(numbers)
        else:
            splits = _given_splits(np.asarray(split), groups)
        for number, (train, test) in enumerate(splits):
            if exact:
                _require_enough(target, truth[..., train], None if groups is None else groups[train], protocol, "inner")
            seed = derive_seed(protocol.seed, name, repeat, number)
            inner = fold_numbers(target, truth, groups, train, protocol.folds.inner, seed, exact)
            inner[np.setdiff1d(everything, np.r_[train, test])] = UNUSED
            folds.append(Fold(repeat, number, inner))
    return folds


def inner_folds(
    target: str, truth: np.ndarray, groups: np.ndarray | None, train: np.ndarray, n_folds: int, seed: int
) -> list[Split]:
    """Return splits of the bags at `train`: `n_folds` of them, or as many as the rarer class can fill."""
    return inner_splits(fold_numbers(target, truth, groups, train, n_folds, seed))


def fold_numbers(
    target: str,
    truth: np.ndarray,
    groups: np.ndarray | None,
    train: np.ndarray,
    n_folds: int,
    seed: int,
    exact: bool = False,
) -> np.ndarray:
    """Return the fold of each bag at `train`, and `HELD_OUT` for the others."""
    numbers = _partition(target, truth, groups, train, n_folds, seed, exact)
    if target == "binary" and any(len(np.unique(truth[part.train])) < 2 for part in inner_splits(numbers)):
        raise InputError("A fold leaves a single class to train on: one class lies in too few groups.")
    return numbers


def refuse_lone_classes(target: Target, truth: np.ndarray) -> None:
    """Raise `InputError` for a class of one bag. It cannot be both learnt and tested, and is often a typing mistake."""
    if target.kind == "multiclass" and len(lone := target.classes[truth.sum(axis=1) == 1]):
        raise InputError(
            f"Each class needs two bags, and these have one: {listing(lone, most=6)}. Correct or remove them. If the "
            "labels are quantities, each must be a plain number."
        )


def _partition(
    target: str, truth: np.ndarray, groups: np.ndarray | None, among: np.ndarray, n_folds: int, seed: int, exact: bool
) -> np.ndarray:
    numbers = np.full(truth.shape[-1], HELD_OUT)
    truth, groups = truth[..., among], None if groups is None else groups[among]
    sizes = _Counts.of(target, truth, groups)
    if not exact:
        n_folds = min(n_folds, sizes.n_rare)
        if n_folds < 2:
            raise InputError(f"Too few {sizes.unit} to cross-validate: a training set has {sizes}.")
    strata = _strata(target, truth, n_folds)
    if np.unique(strata, return_counts=True)[1].max() < n_folds:  # nothing is left to stratify
        units = np.arange(len(among)) if groups is None else groups
        parts = KFold(n_folds, shuffle=True, random_state=seed).split(np.arange(sizes.n_units))
        tests = [np.isin(units, np.unique(units)[test]) for _, test in parts]
    else:
        splitter = StratifiedGroupKFold if groups is not None else StratifiedKFold
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class, which is allowed
            tests = [
                test for _, test in splitter(n_folds, shuffle=True, random_state=seed).split(among, strata, groups)
            ]
    for number, test in enumerate(tests):
        numbers[among[test]] = number
    return numbers


def _strata(target: str, truth: np.ndarray, n_folds: int) -> np.ndarray:
    """Return what to stratify by: each bag's class, its rarest label, its event, or the quantile of its value."""
    if target == "multiclass":
        return truth.argmax(axis=0)
    if target == "multilabel":
        rarest_first = truth[np.argsort(truth.sum(axis=1), kind="stable")]
        return np.where(truth.any(axis=0), rarest_first.argmax(axis=0), -1)
    if target == "survival":
        return times_and_events(truth)[1]
    if target == "regression":
        n_bins = min(_MOST_VALUE_BINS, max(1, len(truth) // n_folds))
        return np.argsort(np.argsort(truth, kind="stable")) * n_bins // len(truth)
    return truth


class _Counts(NamedTuple):
    """How many bags or groups there are, and how many hold an event, or the rarer of two classes."""

    unit: str
    n_units: int
    rare: str | None
    n_rare: int

    @classmethod
    def of(cls, target: str, truth: np.ndarray, groups: np.ndarray | None) -> "_Counts":
        units, unit = (np.arange(truth.shape[-1]), "bags") if groups is None else (groups, "groups")
        n_units = len(np.unique(units))
        if target == "survival":
            return cls(unit, n_units, "with an event", len(np.unique(units[times_and_events(truth)[1]])))
        if target != "binary":
            return cls(unit, n_units, None, n_units)
        counts = {"positive": len(np.unique(units[truth])), "negative": len(np.unique(units[~truth]))}
        rare = min(counts, key=lambda label: counts[label])
        return cls(unit, n_units, rare, counts[rare])

    def __str__(self) -> str:
        return f"{self.n_units} {self.unit}" + (f", {self.n_rare} of them {self.rare}" if self.rare else "")


def _require_enough(target: str, truth: np.ndarray, groups: np.ndarray | None, protocol: Protocol, level: str) -> None:
    sizes, n_folds = _Counts.of(target, truth, groups), getattr(protocol.folds, level)
    # Metrics averaged over folds need both classes in each. Pooled ones allow any number of folds, up to leave-one-out.
    if sizes.n_units < n_folds or sizes.n_rare < (2 if protocol.aggregate == "pooled" else n_folds):
        holder = "the dataset has" if level == "outer" else "a training fold has"
        raise InputError(
            f"Too few {sizes.unit} for {n_folds} {level} folds: {holder} {sizes}. Lower `folds: {{{level}: …}}`"
            + (", or set `aggregate: pooled`." if protocol.aggregate == "folds" and sizes.rare else ".")
        )


def _given_splits(split: np.ndarray, groups: np.ndarray | None) -> list[Split]:
    """Return the outer splits that `Dataset.split` describes: one, a partition into folds, or resamples."""
    if split.ndim == 2:
        splits = [Split(np.flatnonzero(marks == "train"), np.flatnonzero(marks == "test")) for marks in split.T]
        if not all(len(side) for sides in splits for side in sides):
            raise InputError("Each of several splits needs bags marked 'train' and bags marked 'test'.")
    else:
        names = sorted(np.unique(split).tolist(), key=lambda name: (len(str(name)), name))  # so that 10 follows 9
        if len(names) < 2 or ({"train", "test"} & set(names) and names != ["test", "train"]):
            raise InputError(
                f"A split holds 'train' and 'test', or two or more fold names; this one holds {names[:10]}."
            )
        tests = [split == name for name in names if name != "train"]
        splits = [Split(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
    for train, test in splits if groups is not None else ():
        straddling = np.intersect1d(np.asarray(groups)[train], np.asarray(groups)[test])
        if len(straddling):
            raise InputError(f"Group '{straddling[0]}' has bags on both sides of the split, which would leak.")
    return splits
