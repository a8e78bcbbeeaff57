"""The copy of a dataset's bags that workers read, named by its contents."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
from scipy import sparse

from milpipe.bags import Bags
from milpipe.data.dataset import Dataset
from milpipe.data.zarr_dataset import open_dataset, row_blocks, save_dataset
from milpipe.errors import InputError
from milpipe.keys import digest

_VALUES_PER_BLOCK = 2**22


def fingerprint(bags: Bags) -> tuple[str, float]:
    """A key for the bags' contents, and roughly how many features per instance the kernels must multiply."""
    hashed, non_zeros = hashlib.sha256(bags.offsets.tobytes()), 0
    for _, block in row_blocks(bags, _rows_per_block(bags)):
        for part in (block.data, block.indices, block.indptr) if sparse.issparse(block) else (block,):
            hashed.update(np.ascontiguousarray(part, dtype=np.float64).data)
        non_zeros += block.nnz if sparse.issparse(block) else int(np.count_nonzero(block))
    return digest(hashed.hexdigest(), bags.n_features, bags.ids.astype(str).tolist()), non_zeros / bags.n_instances


def snapshot(bags: Bags, path: Path) -> None:
    """Store the bags for the workers, unless a sound copy is there."""
    if not snapshot_is_sound(path):
        shutil.rmtree(path, ignore_errors=True)
        save_dataset(Dataset(bags), path)


def snapshot_is_sound(path: Path) -> bool:
    try:
        bags = open_dataset(path).bags
        for _ in row_blocks(bags, _rows_per_block(bags)):
            pass
    except InputError:
        return False
    return True


def _rows_per_block(bags: Bags) -> int:
    return 2**16 if bags.is_sparse else max(1, _VALUES_PER_BLOCK // bags.n_features)
