"""The temporary Prefect server that a run uses when no other is configured."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from milpipe.flows.watchdog import ending_with_us


@contextmanager
def prefect_api() -> Iterator[None]:
    """Make sure that flows called inside have a server: the user's, or one on loopback for their duration."""
    settings = get_current_settings()
    if settings.api.url:
        yield
        return
    from prefect.server.api.server import SubprocessASGIServer

    class WatchedServer(SubprocessASGIServer):
        def _run_uvicorn_command(self) -> subprocess.Popen[bytes]:
            with _children_ignoring_ctrl_c():
                process = super()._run_uvicorn_command()
            stack.enter_context(ending_with_us(process.pid))
            return process

    with ExitStack() as stack:
        server = WatchedServer()
        stack.callback(server.stop)
        settings.home.mkdir(parents=True, exist_ok=True)
        with FileLock(settings.home / "milpipe-start.lock"):  # two first starts would race in the database's migration
            server.start()
        with temporary_settings({PREFECT_API_URL: server.api_url}):
            yield


@contextmanager
def _children_ignoring_ctrl_c() -> Iterator[None]:
    """It reaches the whole process group, but the server must outlive the flow to record its end."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
