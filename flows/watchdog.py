"""Ending a child process when this one dies without a chance to."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Its input ends when this process does, even by kill -9.
_WATCHDOG = "import os, signal, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), signal.SIGTERM)"


@contextmanager
def ending_with_us(pid: int) -> Iterator[None]:
    """End another process if this one dies inside the block."""
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(pid)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()
