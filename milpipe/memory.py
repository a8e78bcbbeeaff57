"""How much memory milpipe may use, and the size of the blocks that it works in.

Whatever decides the last bits of a result is a constant, and the same on every machine. The budget decides only what is
kept for later, how much runs at once, and what is refused.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

BLOCK_VALUES = 2**22
"""Numbers in one temporary block of work: 32 MB of float64. The size of a block can change the last bits of a sum."""

BLOCK_BYTES = 8 * BLOCK_VALUES

IDLE_BYTES = 300 * 10**6
"""Python, with the libraries loaded and the machine code compiled."""

_budget: ContextVar[int | None] = ContextVar("budget", default=None)


class FoldMemory(NamedTuple):
    """The bytes that a fold cannot do without: those that it holds itself, and its least room in the cache."""

    working: int
    cached: int

    @property
    def total(self) -> int:
        return self.working + self.cached


def rows_per_block(width: int) -> int:
    """Return how many rows of `width` numbers make one block, and at least one."""
    return max(1, BLOCK_VALUES // max(width, 1))


def budget() -> int:
    """Return the bytes that the running code may use: its share of a worker's memory, or else `process_limit()`."""
    return _budget.get() or process_limit()


@contextmanager
def limited_to(n_bytes: int) -> Iterator[None]:
    """Lower the budget of this thread, and of the threads that `map_tiles` starts from it."""
    token = _budget.set(min(n_bytes, budget()))
    try:
        yield
    finally:
        _budget.reset(token)


@cache
def process_limit() -> int:
    """Return the least of the computer's memory and the limits of this container, batch job and process, in bytes."""
    import psutil  # it takes 16 ms, and every command imports this module

    return min([psutil.virtual_memory().total, *_cgroup_limits(Path("/")), *_slurm_limits(), *_resource_limits()])


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the limits of this process's control group and of those above it, under version 1 or 2."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, names = root / "sys/fs/cgroup", ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            mount, names = root / "sys/fs/cgroup/memory", ["memory.limit_in_bytes"]
        else:
            continue
        own = PurePosixPath(group.lstrip("/"))
        for file in (mount / folder / name for folder in (own, *own.parents) for name in names):
            with suppress(OSError, ValueError):  # a container sees only its own group, and no limit reads "max"
                yield int(file.read_text())


def _slurm_limits() -> list[int]:
    """Return what a Slurm job asked for, which Slurm may enforce without a control group."""
    names = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
    per_node, per_cpu, n_cpus = (int(text) if (text := os.environ.get(name, "")).isdecimal() else 0 for name in names)
    return [mebibytes * 2**20 for mebibytes in (per_node, per_cpu * n_cpus) if mebibytes]


def _resource_limits() -> list[int]:
    """Return the limits that `ulimit` sets, as other batch systems do."""
    if sys.platform == "win32":
        return []
    import resource  # which Windows lacks

    kinds = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_RSS)
    return [soft for soft, _ in map(resource.getrlimit, kinds) if soft > 0]
