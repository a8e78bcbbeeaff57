"""A dataset in a few lines: how it was understood, and what in it may surprise."""

import hashlib
from collections import defaultdict

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.data.columns import listing
from milpipe.data.dataset import Dataset
from milpipe.data.notices import columns_used

_MOST_CLASSES = 20


def summarise(dataset: Dataset) -> dict[str, str]:
    """Facts by heading. Bags on disk are read once, one at a time."""
    bags, sizes = dataset.bags, dataset.bags.sizes
    facts = {
        "Bags": f"{len(bags):,}: {listing(bags.ids[:5])}{', …' * (len(bags) > 5)}",
        "Instances": f"{bags.n_instances:,}; per bag {sizes.min():,} to {sizes.max():,}, median {np.median(sizes):g}",
        "Features": f"{bags.n_features:,}, {'sparse' if bags.is_sparse else 'dense'} {bags.instances.dtype}",
        "Labels": "none" if dataset.y is None else _labels(dataset.y, dataset.label_names),
    }
    if dataset.positive is not None:
        facts["Positive class"] = repr(dataset.positive)
    if dataset.instance_y is not None:
        facts["Instance labels"] = _labels(dataset.instance_y, dataset.label_names)
    if dataset.groups is not None:
        facts["Groups"] = f"{len(np.unique(dataset.groups)):,}"
    if dataset.split is not None:
        facts["Split"] = _labels(dataset.split, None)
    if dataset.coordinates is not None:
        facts["Coordinates"] = f"{dataset.coordinates.shape[1]} per instance"
    used = columns_used(dataset)
    if dataset.feature_names is None:
        del used["features"]
    facts |= {f"Columns, {role}": names for role, names in used.items()}
    constant, repeated_instances, twins = _scan(bags)
    names = [dataset.feature_names[column] if dataset.feature_names else f"f{column + 1}" for column in constant[:5]]
    facts["Constant features"] = f"{len(constant):,}" + _examples([listing([name]) for name in names], len(constant))
    facts["Duplicate instances"] = f"{repeated_instances:,}"
    examples = [" = ".join(listing([name]) for name in same[:3]) for same in twins[:5]]
    facts["Duplicate bags"] = f"{sum(len(same) - 1 for same in twins):,}" + _examples(examples, len(twins))
    return facts


def _examples(shown: list[str], total: int) -> str:
    return f": {', '.join(shown)}{', …' * (total > len(shown))}" if shown else ""


def _labels(labels: np.ndarray, names: tuple[str, ...] | None) -> str:
    if labels.ndim == 2:
        return f"{labels.shape[1]} columns" + (f": {listing(names)}" if names else "") + " (choose with --label)"
    values, counts = np.unique(labels, return_counts=True)
    if len(values) > _MOST_CLASSES:
        return f"{len(values):,} values, {values[0].item()!r} to {values[-1].item()!r}"
    return ", ".join(f"{value!r} × {count:,}" for value, count in zip(values.tolist(), counts, strict=True))


def _scan(bags: Bags) -> tuple[np.ndarray, int, list[list[str]]]:
    """The constant features, the number of instances that repeat an earlier one, and the sets of equal bags."""
    first = bags.read_rows(0, 1)
    varies = np.zeros(bags.n_features, bool)
    digests, by_content = [], defaultdict(list)
    for name, bag in zip(bags.ids.tolist(), bags, strict=True):
        if sparse.issparse(bag):
            varies[(bag != sparse.vstack([first] * bag.shape[0], format="csr")).indices] = True
        else:
            varies |= (bag != first).any(axis=0)
        digests.append(np.sort(_row_digests(bag)))
        by_content[hashlib.blake2b(digests[-1].tobytes()).digest()].append(str(name))
    distinct = len(np.unique(np.concatenate(digests)))
    return np.flatnonzero(~varies), bags.n_instances - distinct, [same for same in by_content.values() if len(same) > 1]


def _row_digests(bag: Matrix) -> np.ndarray:
    if sparse.issparse(bag):
        bag = bag.copy()
        bag.eliminate_zeros()
        columns, values = np.split(bag.indices.astype(np.int64), bag.indptr[1:-1]), np.split(bag.data, bag.indptr[1:-1])
        rows = [where.tobytes() + what.tobytes() for where, what in zip(columns, values, strict=True)]
    else:
        rows = [row.tobytes() for row in bag + 0.0]  # adding zero turns −0 into 0
    return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows), np.uint64)
