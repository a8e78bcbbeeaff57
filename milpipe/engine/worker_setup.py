"""Run by each worker of our own local cluster as it starts."""

import signal
import threading
from typing import Any


def dask_setup(worker: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the driver stops us
    threading.Thread(target=_warm_up, args=(worker.name,), daemon=True).start()


def _warm_up(number: int) -> None:
    """Import and compile while the driver plans and Prefect starts.

    Workers begin with different parts, and find the others' machine code on disk.
    """
    import numpy as np

    import milpipe.engine.fold_task  # noqa: F401
    from milpipe.kernels import EMDKernel, MiGraphKernel
    from milpipe.solvers.problem import svm_problem
    from milpipe.solvers.rows import KernelRows
    from milpipe.solvers.smo import solve

    bags = [np.eye(2) + 1, np.eye(2)]
    parts = [
        lambda: EMDKernel(1.0)(bags),
        lambda: solve(KernelRows(np.eye(2)), svm_problem([1, -1], 1.0)),
        lambda: MiGraphKernel(1.0)(bags),
    ]
    for part in (parts[number % 2], parts[2], parts[1 - number % 2]):
        part()
