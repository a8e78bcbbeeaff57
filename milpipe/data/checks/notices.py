"""Telling the user which columns were used, and which features deserve a second look."""

import logging
from collections.abc import Collection

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.roles import CELL_TYPE, named_like
from milpipe.data.select import feature_names
from milpipe.errors import listing, option

logger = logging.getLogger(__name__)

_FEWEST_BAGS, _MOST_BAGS, _MOST_CLASSES = 20, 500, 20
_STRAY_SHARE = 0.02  # of each class may lie on the wrong side


def report(dataset: Dataset, confirmed: Collection[str]) -> None:
    """Log the columns used, and warn of suspicious features other than those that the user has `confirmed`."""
    used = "; ".join(f"{role}: {names}" for role, names in columns_used(dataset).items())
    logger.info("%s: %s bags; %s", dataset.name or "Table", f"{len(dataset.bags):,}", used)
    if dataset.maker or dataset.bags.on_disk or dataset.bags.is_sparse or len(dataset.labelled_bags()) < _FEWEST_BAGS:
        return
    for columns, problem in (
        (_features_that_separate_labels(dataset), "all but determines the label"),
        (_row_counters(dataset), "counts the rows"),
    ):
        if names := [name for name in feature_names(dataset, columns) if name not in confirmed]:
            subject = "Feature" if len(names) == 1 else "Each of the features"
            advice = f"If it is not a measurement, pass {option('ignore')} with it."
            logger.warning("%s %s %s. %s", subject, listing(names), problem, advice)


def suggest_cell_types(dataset: Dataset) -> None:
    """Say how to use a column that seems to hold the types of cells, which no default does."""
    for name, values in dataset.instance_columns.items():
        if named_like(name, CELL_TYPE) and not values[0].isdigit():
            advice = "`auto` then compares the share and the mean profile of each type"
            logger.warning("Column %r is not used. Pass %s: %s.", name, option("features", ["*", name]), advice)
            return


def columns_used(dataset: Dataset) -> dict[str, str]:
    """Return a short list of the source's columns for each role."""
    used = {role.replace("_", " "): listing(names, most=8) for role, names in dataset.columns.items() if names}
    if dataset.y is None:
        used["label"] = f"none found (name its column with {option('label')})"
    names = dataset.feature_names
    return used | {"features": listing(names, most=8) if names else f"{dataset.bags.n_features:,}"}


def _features_that_separate_labels(dataset: Dataset) -> np.ndarray:
    """Return the features whose highest value in a bag sorts a sample of bags by class, or tracks a real target."""
    if dataset.y is None or dataset.y.ndim != 1:
        return np.empty(0, int)
    chosen = np.random.default_rng(0).permutation(dataset.labelled_bags())[:_MOST_BAGS]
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


def _row_counters(dataset: Dataset) -> list[int]:
    """Return the features that number the rows. In a table sorted by class, they give the label away."""
    instances = dataset.bags.instances
    candidates = np.flatnonzero(np.isin(instances[0], (0, 1)) & (instances[-1] > 1))
    expected = np.arange(len(instances))
    return [
        column
        for column in candidates.tolist()
        if instances[:, column].max() >= expected[-1]
        and np.array_equal(np.sort(instances[:, column]) - instances[0, column], expected)
    ]
