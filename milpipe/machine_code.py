"""numba's cache of machine code, made safe for updates and for a folder that several computers share."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


class MachineCodeCache(FunctionCache):
    """A cache with files of their own for each signature and type of processor. A failure to use them is no error.

    numba lists all of a function's versions in one index, and numbers their files without a lock. Two processes that
    compile at once can then claim one file, and later run each other's code.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        key = super()._index_key(sig, codegen)  # numba asks for it before each read or write, under its compiler's lock
        name = f"{self._impl.filename_base}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._impl.locator.get_source_stamp())
        return key

    def _guard_against_spurious_io_errors(self) -> Any:
        return suppress(OSError)


@cache
def _source_hash(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def stamp_of_imports(function: Callable[..., Any]) -> str:
    """Return a hash of the function's source file, and of the compiled functions and the constants that it imports.

    numba's cache holds copies of those imports, but does not notice when they change. Its files are named after the
    function, so a hash in the name keeps an update from running stale code. The function's own file is included because
    numba unpickles an old index before it checks it, and fails on a class that has moved.
    """
    parts = [_source_hash(str(Path(__file__).with_name("compiled.py"))), _source_hash(function.__code__.co_filename)]
    for name in function.__code__.co_names:
        used: Any = function.__globals__.get(name)
        if isinstance(used, int | float):
            parts.append(repr(used))
        elif hasattr(used, "py_func"):
            parts += [used.__qualname__, _source_hash(used.py_func.__code__.co_filename)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
