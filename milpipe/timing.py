"""A clock that stands still while numba compiles, so that a method's time is the same on a first run as later."""

import threading
import time

from numba.core import event


class _Compiling(threading.local):
    """The time that one thread has spent compiling, loading compiled code, or waiting for another that does."""

    seconds, depth, began = 0.0, 0, 0.0


_compiling = _Compiling()


class _Listener(event.Listener):
    def on_start(self, event: event.Event) -> None:
        _compiling.depth += 1
        if _compiling.depth == 1:
            _compiling.began = time.perf_counter()

    def on_end(self, event: event.Event) -> None:
        if _compiling.depth == 1:
            _compiling.seconds += time.perf_counter() - _compiling.began
        _compiling.depth = max(_compiling.depth - 1, 0)


event.register("numba:compiler_lock", _Listener())


def working_seconds() -> float:
    """Return a reading of this thread's clock. Only the difference of two readings means anything."""
    return time.perf_counter() - _compiling.seconds
