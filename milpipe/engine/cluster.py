"""Dask clusters: one of our own on this computer, or the user's by its address."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from milpipe.errors import InputError

_SETTINGS = {
    # Dask's own setting makes the allocator hand every tile back to the system, to be paged in again for the next.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 * 2**20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 * 2**20,
    "distributed.scheduler.allowed-failures": 1,  # after that the sweep retries a task itself, alone
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


def worker_count(workers: int | None, n_tasks: int) -> int:
    return workers or max(1, min(CPU_COUNT, n_tasks))


@contextmanager
def local_cluster(n_workers: int) -> Iterator[Callable[[], str]]:
    """Start single-threaded workers in the background. What this yields waits for them, and gives their address."""
    with dask.config.set(_SETTINGS), ThreadPoolExecutor(1) as background:
        starting = background.submit(_start, n_workers)
        try:
            yield lambda: str(starting.result().scheduler_address)
        finally:
            if starting.exception() is None:
                with suppress(TimeoutError):  # a worker that is being restarted can stall this; it ends with us anyway
                    starting.result().close(timeout=15)


@contextmanager
def connect(address: str | None, n_workers: int) -> Iterator[Client]:
    """A client of the scheduler at `address` or, with None, of a new local cluster."""
    if address is None:
        with local_cluster(n_workers) as started, connect(started(), n_workers) as client:
            yield client
        return
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from error
    with client:
        yield client


def _start(n_workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # the default binds every interface, whatever the host
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,  # tasks hand over no data that could be spilled, so a paused worker would wait for ever
        silence_logs=logging.CRITICAL,
        preload=["milpipe.engine.worker_setup"],
    )
