"""Timing and reporting, for the benchmarks."""

import time

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def timed(work, budget=3.0, most=7):
    """The result, and the least wall time of as many runs as fit in `budget` seconds."""
    times = []
    while not times or (len(times) < most and sum(times) + min(times) < budget):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return result, min(times)


def header(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def seconds(value):
    return f"{value:.3g} s"
