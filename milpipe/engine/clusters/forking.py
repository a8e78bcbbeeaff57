"""Starting a command's workers as forks of one process, so that their imports are done once, and early."""

import os
import signal
import sys
from functools import cache
from multiprocessing import forkserver, resource_tracker

# These act only on a process that starts with them. The user's own values win.
WORKER_ENVIRONMENT = {
    # Dask's own setting makes the allocator hand every tile back to the system, to be paged in again for the next.
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",
}


@cache
def start_fork_server() -> None:
    """Start the process from which workers are forked, without waiting for it.

    Only commands call this, since every later worker gets the environment of this moment.
    """
    if sys.platform != "linux":  # forking after imports is unsafe on macOS, and impossible on Windows
        return
    forkserver.set_forkserver_preload(["milpipe.engine.clusters.worker_imports"])
    resource_tracker.ensure_running()  # first, since starting it unblocks SIGINT
    own = dict(os.environ)
    # The server must import this process's milpipe, not one in the working directory.
    os.environ.update(WORKER_ENVIRONMENT | own, PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # Ctrl-C is for the driver alone
    try:
        forkserver.ensure_running()
    except OSError:  # the temporary folder's name is too long for a socket, so each worker starts by itself
        return
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        os.environ.clear()
        os.environ.update(own)

    import dask

    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
