"""Folders on this computer or on S3, and files in them that appear whole or not at all."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, cast
from uuid import uuid4

from milpipe.errors import InputError


def location(text: str | Path) -> Path:
    """An absolute path or, for an s3:// URL, an object with the same methods. `str` of either leads back here."""
    scheme, is_url, rest = str(text).partition("://")
    if not is_url:
        return Path(text).expanduser().absolute()
    if scheme.lower() != "s3" or not rest.strip("/"):
        raise InputError(f"{text} is neither a folder nor of the form s3://bucket/prefix.")
    if not find_spec("s3fs"):
        raise InputError(f"{text} needs milpipe's `s3` extra, which installs s3fs.")
    from upath import UPath

    return cast(Path, UPath(f"s3://{rest}", use_listings_cache=False))  # other processes write there too


def is_remote(path: Path) -> bool:
    return str(path).startswith("s3://")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and rename into place on success. An object on S3 appears at once by itself."""
    if is_remote(path):
        buffer = io.BytesIO()
        yield buffer
        path.write_bytes(buffer.getvalue())
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_sizes(folder: Path) -> dict[str, int]:
    """Every file below `folder`, by its relative path. On S3 this is one listing."""
    from fsspec import url_to_fs

    files, root = (cast(Any, folder).fs, cast(Any, folder).path) if is_remote(folder) else url_to_fs(folder.as_posix())
    found = files.find(root, detail=True)
    return {name.removeprefix(root).lstrip("/"): about["size"] for name, about in found.items()}


def remove(folder: Path) -> None:
    """Delete a folder with all in it, if it is there."""
    if is_remote(folder):
        with suppress(FileNotFoundError):
            cast(Any, folder).fs.rm(cast(Any, folder).path, recursive=True)
    else:
        shutil.rmtree(folder, ignore_errors=True)
