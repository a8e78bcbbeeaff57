"""The imports that every worker needs. The fork server does them once, and its forks share the memory."""

import gc

gc.disable()  # imports make many objects and little garbage
try:
    import milpipe.engine.execution.fold_task
    import milpipe.engine.execution.workers
    import milpipe.kernels.distance_kernels
    import milpipe.kernels.graph_kernel
    import milpipe.learners.bag.kernel_svc  # noqa: F401
    from milpipe.compiled import padded

    padded(1)  # numba sets itself up on its first call
finally:
    gc.freeze()
    gc.enable()
