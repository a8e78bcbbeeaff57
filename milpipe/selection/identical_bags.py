"""Finding bags that hold the same instances, so that they can share a fold."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from milpipe.bags import Bags, Matrix
from milpipe.memory import rows_per_block

_VALUES_IN_CACHE = 2**15
_SPARSE_ROWS_PER_BLOCK = 2**12


def merge_identical_bags(bags: Bags, groups: np.ndarray | None = None) -> np.ndarray | None:
    """Return groups in which identical bags are together, as are the bags of each given group.

    Bags are identical if they hold the same instances, in any order. If that joins nothing new, `groups` is returned as
    it is, so the folds stay the same. Joined groups take the first of their names; without groups, they are numbered.

    Examples
    --------
    >>> bags = Bags.from_list([[[1], [2]], [[3]], [[2], [1]], [[4]]])
    >>> merge_identical_bags(bags).tolist()
    [0, 1, 0, 2]
    >>> merge_identical_bags(bags, np.array(["a", "b", "c", "c"])).tolist()
    ['a', 'b', 'a', 'a']
    """
    return merge_by_fingerprint(bag_fingerprints(bags), groups)


def merge_by_fingerprint(fingerprints: np.ndarray, groups: np.ndarray | None) -> np.ndarray | None:
    """Do what `merge_identical_bags` does, given the bags' fingerprints."""
    n_bags = len(fingerprints)
    names, own_group = np.unique(np.arange(n_bags) if groups is None else groups, return_inverse=True)
    _, first_copy, which = np.unique(fingerprints, return_index=True, return_inverse=True)
    group_of_first_copy = own_group[first_copy[which]]
    if (own_group == group_of_first_copy).all():
        return groups
    n_groups = own_group.max() + 1
    links = sparse.coo_array((np.ones(n_bags), (own_group, group_of_first_copy)), shape=(n_groups, n_groups))
    joined = connected_components(links, directed=False)[1]
    return joined[own_group] if groups is None else names[np.unique(joined, return_index=True)[1]][joined[own_group]]


def copies_across_parts(fingerprints: np.ndarray, split: np.ndarray) -> np.ndarray:
    """Return which bags to leave out, so that no two parts of a user's split hold identical bags.

    The copies that stay are those in the training part, or else those in the part of the first copy.

    Examples
    --------
    >>> copies_across_parts(np.array([7, 7, 8, 8]), np.array(["test", "train", "test", "test"])).tolist()
    [True, False, False, False]
    """
    columns = np.asarray(split).astype(str).reshape(len(split), -1)
    part = np.unique(columns, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort((columns != "train").sum(axis=1), kind="stable")
    distinct, first = np.unique(fingerprints[order], return_index=True)
    return part != part[order[first]][np.searchsorted(distinct, fingerprints)]


def bag_fingerprints(bags: Bags) -> np.ndarray:
    """Return a 64-bit hash of each bag's values, whatever the order of its instances, and be it dense or sparse.

    Model files hold these hashes, so the formula must not change.
    """
    multipliers = _mixed(np.arange(1, bags.n_features + 1, dtype=np.uint64)) | np.uint64(1)
    step = _SPARSE_ROWS_PER_BLOCK if bags.is_sparse else rows_per_block(bags.n_features)
    tops = range(0, bags.n_instances, step)
    of_rows = np.concatenate([_row_hashes(bags.read_rows(top, top + step), multipliers) for top in tops])
    return np.add.reduceat(_mixed(of_rows + np.uint64(1)), bags.offsets[:-1])  # an all-zero instance counts too


def _row_hashes(rows: Matrix, multipliers: np.ndarray) -> np.ndarray:
    """Return, modulo 2⁶⁴, each row's sum of its hashed values times their columns' multipliers. Zeros add nothing."""
    if sparse.issparse(rows):
        return sparse.csr_array((_hashed(rows.data), rows.indices, rows.indptr), shape=rows.shape) @ multipliers
    step = max(1, _VALUES_IN_CACHE // rows.shape[1])
    return np.concatenate([_hashed(rows[top : top + step]) @ multipliers for top in range(0, len(rows), step)])


def _hashed(values: np.ndarray) -> np.ndarray:
    return _mixed(np.add(values, 0.0, dtype=np.float64).view(np.uint64))  # adding zero turns −0 into 0


def _mixed(bits: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers in place, one to one. Zero stays zero."""
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(29)
    return bits
