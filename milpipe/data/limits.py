"""Sizes past which a file is refused before it is read."""

from pathlib import Path
from zipfile import ZipFile

from milpipe.errors import InputError
from milpipe.memory import process_limit

MAX_FEATURES = 50_000_000  # three times the widest usual feature hashing, 2**24
MAX_COLUMNS = 200_000
MAX_ID_LENGTH = 2_000
MAX_WORKBOOK_BYTES = 2 * 10**9
MAX_WORKBOOK_CELLS = 50_000_000
MAX_GENERATED_INSTANCES = 100_000_000
MAX_GENERATED_VALUES = 2 * 10**9


def check_features(count: int) -> None:
    """Refuse a matrix with too many features."""
    if count > MAX_FEATURES:
        raise InputError(f"There are {count:,} features; the limit is {MAX_FEATURES:,}.")


def check_columns(count: int) -> None:
    """Refuse a table with too many columns."""
    if count > MAX_COLUMNS:
        raise InputError(f"A table of {count:,} columns is past the limit of {MAX_COLUMNS:,}. Use .npz or Zarr.")


def check_generated(n_instances: int, n_features: int) -> None:
    """Refuse a generated dataset that is too large."""
    if n_instances > MAX_GENERATED_INSTANCES or n_instances * n_features > MAX_GENERATED_VALUES:
        raise InputError(
            f"n_bags × max_size is {n_instances:,} instances, of {n_features:,} features. The limit is "
            f"{MAX_GENERATED_INSTANCES:,} instances and {MAX_GENERATED_VALUES:,} values."
        )


def check_memory(n_bytes: int) -> None:
    """Refuse what a small compressed file declares but this process cannot hold."""
    total = process_limit()
    if n_bytes > total:
        raise InputError(
            f"The data needs {n_bytes / 1e9:,.1f} GB of memory; the limit is {total / 1e9:.1f} GB. "
            "A folder with one file per bag is read from disk instead."
        )


def unpacked_size(archive: Path) -> int:
    """Return the number of bytes that a ZIP archive unpacks to."""
    with ZipFile(archive) as members:
        return sum(member.file_size for member in members.infolist())
