"""Spreading tiles over threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """Return how many threads BLAS may use."""
    return min((library.num_threads for library in blas().lib_controllers), default=1)


def map_tiles(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, on as many threads as BLAS may use, with one BLAS thread in each.

    So `OMP_NUM_THREADS`, threadpoolctl, joblib and Dask workers all limit these threads too, and the results do not
    depend on their number.
    """
    n_threads = thread_count()
    if n_threads == 1:
        yield from map(work, items)
        return
    context = copy_context()  # which holds the memory budget
    with blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        yield from map(work, items) if len(items) == 1 else pool.map(lambda item: context.copy().run(work, item), items)
