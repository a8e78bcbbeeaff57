"""The file system through which SQL queries read local files."""

from pathlib import Path
from typing import Any, BinaryIO

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem


class ReadOnlyFiles(AbstractFileSystem):
    """This computer's files, under `readonly://`. It has no method that writes, moves or deletes one."""

    protocol = "readonly"
    root_marker = "/"

    def ls(self, path: str, detail: bool = True, **_: Any) -> Any:
        return LocalFileSystem().ls(self._strip_protocol(path), detail)

    def info(self, path: str, **_: Any) -> Any:
        return LocalFileSystem().info(self._strip_protocol(path))

    def modified(self, path: str) -> Any:
        return LocalFileSystem().modified(self._strip_protocol(path))

    def _open(self, path: str, mode: str = "rb", **_: Any) -> BinaryIO:
        if mode != "rb":
            raise PermissionError(f"SQL cannot write {path}, or any other file.")
        return Path(path).open("rb")
