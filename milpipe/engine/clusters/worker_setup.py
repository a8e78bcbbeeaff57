"""Run by each of our workers as it starts: it imports and compiles while the driver is still busy."""

import signal
import threading
from typing import Any


def dask_setup(worker: Any) -> None:
    """Import what tasks need, and compile the usual kernels and the solver in the background."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the driver stops us

    # Not in the thread below: scikit-learn's circular imports are unsafe to run beside a task's.
    import numpy as np

    import milpipe.engine.clusters.worker_imports  # noqa: F401
    from milpipe.kernels import EMDKernel, MiGraphKernel
    from milpipe.solvers.kernel_rows import KernelRows
    from milpipe.solvers.problem import svm_problem
    from milpipe.solvers.smo.solver import solve

    bags = [np.eye(2) + 1, np.eye(2)]
    parts = [
        lambda: EMDKernel(1.0)(bags),
        lambda: MiGraphKernel(1.0)(bags),
        lambda: solve(KernelRows(np.eye(2)), svm_problem([1, -1], 1.0)),
    ]
    # Half of the workers start from the other end, and each finds the others' machine code on disk.
    order = parts[::-1] if str(worker.name)[-1] in "13579" else parts
    threading.Thread(target=lambda: [part() for part in order], daemon=True).start()
