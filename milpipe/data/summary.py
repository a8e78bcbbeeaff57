"""A dataset in a few lines: how it was understood, and what in it may surprise."""

from collections import defaultdict

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.data.dataset import Dataset
from milpipe.data.stacked import row_blocks
from milpipe.data.tables.columns import listing
from milpipe.data.tables.notices import columns_used

_MOST_CLASSES = 20
_VALUES_PER_BLOCK, _SPARSE_ROWS = 2**19, 2**14


def summarise(dataset: Dataset) -> dict[str, str]:
    """Facts by heading. Bags on disk are read once, a block at a time."""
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
    n_rows = _SPARSE_ROWS if bags.is_sparse else max(1, _VALUES_PER_BLOCK // bags.n_features)
    least, most = np.full(bags.n_features, np.inf), np.full(bags.n_features, -np.inf)
    hashes = np.empty(bags.n_instances, np.uint64)
    for start, block in row_blocks(bags, n_rows):
        for extreme, ends, found in ((np.minimum, least, block.min(axis=0)), (np.maximum, most, block.max(axis=0))):
            extreme(ends, found.toarray().ravel() if sparse.issparse(found) else found, out=ends)
        hashes[start : start + n_rows] = _row_hashes(block)
    by_content = defaultdict(list)
    for name, content in zip(bags.ids.tolist(), _sums(_mixed(~hashes), bags.offsets).tolist(), strict=True):
        by_content[content].append(str(name))
    twins = [same for same in by_content.values() if len(same) > 1]
    return np.flatnonzero(least == most), int(np.count_nonzero(np.diff(np.sort(hashes)) == 0)), twins


def _row_hashes(block: Matrix) -> np.ndarray:
    """64 bits for each row, from its values other than zero and their columns."""
    if sparse.issparse(block):
        values, columns, bounds = block.data, block.indices, block.indptr
    else:
        values, columns, bounds = block, np.arange(block.shape[1]), np.arange(len(block) + 1) * block.shape[1]
    hashes = _mixed(_mixed(values.astype(np.float64).view(np.uint64)) + columns.astype(np.uint64))
    return _sums((hashes * (values != 0)).ravel(), bounds)


def _mixed(words: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64, after which every bit depends on all that went in."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ words >> shift) * factor
    return words ^ words >> 31


def _sums(words: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Between consecutive bounds, modulo 2⁶⁴."""
    return np.diff(np.concatenate([np.zeros(1, np.uint64), words.cumsum()])[bounds])
