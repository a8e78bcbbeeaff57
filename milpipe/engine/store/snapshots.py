"""The copy of a dataset's bags that workers read, named by its contents."""

import hashlib
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from milpipe.bags import Bags
from milpipe.data.dataset import Dataset
from milpipe.data.zarr_dataset import open_dataset, row_blocks, save_dataset
from milpipe.errors import InputError
from milpipe.keys import digest
from milpipe.locations import is_remote, move_files, storage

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
    """Store the bags for the workers, unless a sound copy is there. Another run may be reading or writing it."""
    if sound_snapshot(path) is None:
        with storage(path):
            beside = None if is_remote(path) else path.parent
            if beside:
                beside.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=beside, prefix=".", suffix=".partial") as scratch:
                save_dataset(Dataset(bags), Path(scratch, "bags"))
                move_files(Path(scratch, "bags"), path)


def sound_snapshot(path: Path) -> Bags | None:
    """The bags at `path`, on disk, if all of them pass their checksums."""
    try:
        with storage(path):
            bags = open_dataset(path).bags
        for _ in row_blocks(bags, _rows_per_block(bags)):
            pass
    except InputError:
        return None
    return bags


@lru_cache(maxsize=2)
def stored_bags(path: Path) -> Bags:
    """Snapshots are named by their contents, so a worker may keep them."""
    with storage(path):
        bags = open_dataset(path).bags
    return bags.load_if_small()


def _rows_per_block(bags: Bags) -> int:
    return 2**16 if bags.is_sparse else max(1, _VALUES_PER_BLOCK // bags.n_features)
