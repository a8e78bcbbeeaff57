"""The Prefect server of a command: the user's, or else a temporary one. Nothing here imports Prefect."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

_SECONDS_TO_END = 10


@contextmanager
def prefect_server() -> Iterator[Callable[[], str]]:
    """Start it in the background. What this yields waits for it, and gives the URL of its API."""
    with TemporaryFile("w+") as messages:
        # In a session of its own, out of reach of Ctrl-C: it must outlive the flow to record its end.
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("server_process.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=messages,
            text=True,
            start_new_session=True,
        )

        def url() -> str:
            assert process.stdout
            if line := process.stdout.readline().strip():
                return line
            messages.seek(0)
            reason = messages.read().strip()[-1000:]
            raise ChildProcessError(f"Prefect's server did not start; --direct needs none. It ended with:\n{reason}")

        try:
            yield url
        finally:
            with suppress(subprocess.TimeoutExpired):  # killed while it builds its database, it would leave half of one
                process.communicate(timeout=_SECONDS_TO_END)
