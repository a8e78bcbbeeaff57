"""Telling the user which columns were used, and which deserve a second look."""

import logging

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.tables.columns import listing, looks_like_group

logger = logging.getLogger(__name__)

_FEWEST_BAGS, _MOST_BAGS, _MOST_CLASSES = 20, 500, 20
_STRAY_SHARE = 0.02  # of each class may lie on the wrong side


def report(dataset: Dataset) -> None:
    used = "; ".join(f"{role}: {names}" for role, names in columns_used(dataset).items())
    logger.info("%s: %s bags; %s", dataset.name or "Table", f"{len(dataset.bags):,}", used)
    for warning in suspicions(dataset):
        logger.warning("%s", warning)


def columns_used(dataset: Dataset) -> dict[str, str]:
    used = {role.replace("_", " "): listing(names, most=8) for role, names in dataset.columns.items() if names}
    if dataset.y is None:
        used["label"] = "none found (name its column with --label)"
    names = dataset.feature_names
    return used | {"features": listing(names, most=8) if names else f"{dataset.bags.n_features:,}"}


def suspicions(dataset: Dataset) -> list[str]:
    found = []
    if dataset.groups is None:
        unused = dataset.columns.get("left_out", ()) + dataset.columns.get("not_selected", ())
        found += [
            f"Column {name!r} is unused and looks like the id of a patient, a scaffold or the like. If related bags "
            f"must share a fold, pass --group {name!r}."
            for name in unused
            if looks_like_group(name)
        ]
    if dataset.bags.on_disk or dataset.bags.is_sparse or len(dataset.bags) < _FEWEST_BAGS:
        return found
    for columns, problem in (
        (_telltale_features(dataset), "all but determines the label"),
        (_counters(dataset), "counts the rows"),
    ):
        if len(columns):
            names = [dataset.feature_names[column] if dataset.feature_names else f"f{column + 1}" for column in columns]
            subject = "Feature" if len(names) == 1 else "Each of the features"
            found.append(f"{subject} {listing(names)} {problem}. If it is not a measurement, pass --ignore with it.")
    return found


def _telltale_features(dataset: Dataset) -> np.ndarray:
    """Features whose highest value in a bag sorts a sample of bags into their classes, or tracks a real target."""
    if dataset.y is None or dataset.y.ndim != 1:
        return np.empty(0, int)
    chosen = np.random.default_rng(0).permutation(len(dataset.bags))[:_MOST_BAGS]
    y, highest = dataset.y[chosen], np.array([dataset.bags[bag].max(axis=0) for bag in chosen], dtype=np.float64)
    classes, counts = np.unique(y, return_counts=True)
    if 1 < len(classes) <= _MOST_CLASSES and counts.min() >= 3:
        ranges = np.array(
            [np.quantile(highest[y == label], [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=0) for label in classes]
        )
        lows, highs = np.sort(ranges[:, 0], axis=0), np.sort(ranges[:, 1], axis=0)
        return np.flatnonzero((highs[:-1] < lows[1:]).all(axis=0))
    if len(classes) > 2 and y.dtype.kind in "if":
        y, highest = y - y.mean(), highest - highest.mean(axis=0)
        return np.flatnonzero(np.abs(y @ highest) > 0.99 * np.linalg.norm(y) * np.linalg.norm(highest, axis=0))
    return np.empty(0, int)


def _counters(dataset: Dataset) -> list[int]:
    """Features that number the rows: in a table sorted by class, they give the label away."""
    instances = dataset.bags.instances
    candidates = np.flatnonzero(np.isin(instances[0], (0, 1)) & (instances[-1] > 1))
    expected = np.arange(len(instances))
    return [
        column
        for column in candidates.tolist()
        if instances[:, column].max() >= expected[-1]
        and np.array_equal(np.sort(instances[:, column]) - instances[0, column], expected)
    ]
