"""Choosing labels and features of a dataset that was read whole, and adding a test set to it."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.data import limits
from milpipe.data.dataset import Dataset
from milpipe.data.stacked import StackedRows
from milpipe.data.tables.columns import listing, match
from milpipe.errors import InputError

logger = logging.getLogger(__name__)


def feature_names(dataset: Dataset) -> tuple[str, ...]:
    """The source's names, else f1, f2, …."""
    if dataset.feature_names is None:
        limits.check_columns(dataset.bags.n_features)
    return dataset.feature_names or tuple(f"f{number}" for number in range(1, dataset.bags.n_features + 1))


def select_labels(dataset: Dataset, patterns: tuple[str, ...]) -> Dataset:
    """Some columns of a multi-label `y`, with their instance labels."""
    y, instance_y = dataset.y, dataset.instance_y
    if y is None:
        raise InputError("--label was given, but there are no labels.")
    if y.ndim == 1:
        match(patterns, dataset.columns.get("label") or ("label",), "label")
        return dataset
    names = dataset.label_names or tuple(f"label{number}" for number in range(1, y.shape[1] + 1))
    chosen = match(patterns, names, "label")
    which: Any = [names.index(name) for name in chosen] if len(chosen) > 1 else names.index(chosen[0])
    return replace(
        dataset,
        y=y[:, which],
        instance_y=instance_y[:, which] if instance_y is not None and instance_y.shape[1:] == y.shape[1:] else None,
        label_names=chosen if len(chosen) > 1 else None,
        columns=dataset.columns | {"label": chosen},
    )


def select_features(dataset: Dataset, features: tuple[str, ...], ignore: tuple[str, ...] = ()) -> Dataset:
    names = feature_names(dataset)
    ignored = match(ignore, names, "ignore")
    unwanted = set(ignored)
    kept = tuple(name for name in match(features, names, "features") or names if name not in unwanted)
    if not kept:
        raise InputError("No feature is left.")
    positions = {name: position for position, name in enumerate(names)}
    columns, bags = np.array([positions[name] for name in kept]), dataset.bags
    instances = StackedRows([bags.instances], columns) if bags.on_disk else bags.instances[:, columns]
    roles = dataset.columns | {"ignored": ignored}
    return replace(dataset, bags=Bags(instances, bags.offsets, bags.ids), feature_names=kept, columns=roles)


def append_test(train: Dataset, test: Dataset) -> Dataset:
    """One dataset whose `split` tells the two apart."""
    test = _lined_up(train, test)
    ours, theirs = train.arrays(), test.arrays()
    for name, what in (("y", "labels"), ("groups", "groups")):
        if (name in ours) != (name in theirs):
            raise InputError(f"Only the {'training' if name in ours else 'test'} file has {what}.")
    if train.label_names != test.label_names:
        raise InputError("The two files have different label columns.")
    if "y" in ours and (ours["y"].dtype.kind == "U") != (theirs["y"].dtype.kind == "U"):
        here, there = (listing(np.unique(arrays["y"])) for arrays in (ours, theirs))
        raise InputError(f"The labels are {here} in the training file, but {there} in the test file.")
    shared = [name for name in ours if name in theirs and ours[name].shape[1:] == theirs[name].shape[1:]]
    fields: dict[str, Any] = {name: np.concatenate([ours[name], theirs[name]]) for name in shared}
    fields = dict.fromkeys(ours) | fields | {"split": np.repeat(["train", "test"], [len(train.bags), len(test.bags)])}
    stacked = StackedRows([train.bags.instances, test.bags.instances])
    instances = stacked if train.bags.on_disk or test.bags.on_disk else stacked[:]
    offsets = offsets_from_sizes(np.concatenate([train.bags.sizes, test.bags.sizes]))
    return replace(train, bags=Bags(instances, offsets, _joint_ids(train.bags, test.bags)), **fields)


def _lined_up(train: Dataset, test: Dataset) -> Dataset:
    ours, theirs = train.feature_names, test.feature_names
    if ours and theirs and ours != theirs:
        folded = [{name.casefold() for name in names} for names in (ours, theirs)]
        if alone := [name for name in ours + theirs if name.casefold() not in folded[0] & folded[1]]:
            raise InputError(f"Features {listing(alone)} are in only one of the two files. Choose with --features.")
        return select_features(test, ours)
    widths = train.bags.n_features, test.bags.n_features
    if train.bags.is_sparse != test.bags.is_sparse:
        raise InputError("One file is sparse and the other dense. Save both in one format.")
    if widths[0] != widths[1] and not train.bags.is_sparse:
        raise InputError(f"The test file has {widths[1]} features, where the training file has {widths[0]}.")
    return test


def _joint_ids(train: Bags, test: Bags) -> np.ndarray:
    """Files that each number their own bags may reuse numbers. Any other bag in both would be a leak."""
    ours, theirs = train.ids.astype(str), test.ids.astype(str)
    both, here, there = np.intersect1d(ours, theirs, return_indices=True)
    if len(both) == 0:
        return np.concatenate([ours, theirs])
    own_numbers = all(set(ids) <= set(map(str, range(len(ids) + 1))) for ids in (ours.tolist(), theirs.tolist()))
    if not own_numbers or any(_same_bag(train[i], test[j]) for i, j in zip(here, there, strict=True)):
        raise InputError(f"Bags {listing(both)} are in both the training and the test file.")
    logger.info("Each file numbers its own bags, so the test bags are named test:%s and so on.", theirs[0])
    return np.concatenate([ours, np.char.add("test:", theirs)])


def _same_bag(one: Any, other: Any) -> bool:
    return one.shape == other.shape and (one != other).sum() == 0
