"""Nested, stratified and optionally grouped folds."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold

from milpipe.errors import InputError
from milpipe.keys import derive_seed
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import HELD_OUT, inner_splits


class Fold(NamedTuple):
    """An outer fold. `inner` gives each training bag its inner fold, and each test bag `HELD_OUT`."""

    repeat: int
    number: int
    inner: np.ndarray


def nested_folds(
    name: str, positive: np.ndarray, groups: np.ndarray | None, split: np.ndarray | None, protocol: Protocol
) -> list[Fold]:
    """All outer folds of the dataset `name`. With the user's `split`, repeats redraw only the inner folds."""
    folds = []
    for repeat in range(protocol.folds.repeats):
        if split is None:
            seed = derive_seed(protocol.seed, name, repeat)
            numbers = _partition(positive, groups, protocol.folds.outer, seed, protocol, "outer")
            tests = [numbers == number for number in np.unique(numbers)]
        else:
            tests = _given_tests(split, groups)
        for number, test in enumerate(tests):
            inner, train = np.full(len(positive), HELD_OUT), ~test
            seed = derive_seed(protocol.seed, name, repeat, number)
            own_groups = None if groups is None else groups[train]
            inner[train] = _partition(positive[train], own_groups, protocol.folds.inner, seed, protocol, "inner")
            if any(len(np.unique(positive[part.train])) < 2 for part in inner_splits(inner)):
                raise InputError(f"Fold {number} leaves a single class to train on: one class lies in too few groups.")
            folds.append(Fold(repeat, number, inner))
    return folds


def _partition(
    positive: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int, protocol: Protocol, level: str
) -> np.ndarray:
    units, unit = (np.arange(len(positive)), "bags") if groups is None else (groups, "groups")
    n_units = len(np.unique(units))
    counts = {"positive": len(np.unique(units[positive])), "negative": len(np.unique(units[~positive]))}
    rare = min(counts, key=lambda label: counts[label])
    # Metrics averaged over folds need both classes in each. Pooled ones allow any number of folds, up to leave-one-out.
    if n_units < n_folds or counts[rare] < (2 if protocol.aggregate == "pooled" else n_folds):
        holder = "the dataset has" if level == "outer" else "a training fold has"
        raise InputError(
            f"Too few {unit} for {n_folds} {level} folds: {holder} {n_units} {unit}, {counts[rare]} of them {rare}. "
            f"Lower `folds: {{{level}: …}}`"
            + (", or set `aggregate: pooled`." if protocol.aggregate == "folds" else ".")
        )
    splitter = StratifiedGroupKFold if groups is not None else StratifiedKFold
    if max(positive.sum(), (~positive).sum()) < n_folds:  # nothing is left to stratify
        parts = KFold(n_folds, shuffle=True, random_state=seed).split(np.arange(n_units))
        tests = [np.isin(units, np.unique(units)[test]) for _, test in parts]
    else:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class, allowed above
            parts = splitter(n_folds, shuffle=True, random_state=seed).split(positive, positive, groups)
            tests = [test for _, test in parts]
    numbers = np.empty(len(positive), np.int64)
    for number, test in enumerate(tests):
        numbers[test] = number
    return numbers


def _given_tests(split: np.ndarray, groups: np.ndarray | None) -> list[np.ndarray]:
    names = sorted(np.unique(split).tolist(), key=lambda name: (len(str(name)), name))  # so that 10 follows 9
    if len(names) < 2 or ({"train", "test"} & set(names) and names != ["test", "train"]):
        raise InputError(f"A split holds 'train' and 'test', or two or more fold names; this one holds {names[:10]}.")
    tests = [split == name for name in names if name != "train"]
    for test in tests if groups is not None else ():
        straddling = np.intersect1d(np.asarray(groups)[test], np.asarray(groups)[~test])
        if len(straddling):
            raise InputError(f"Group '{straddling[0]}' has bags on both sides of the split, which would leak.")
    return tests
