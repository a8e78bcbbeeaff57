"""The in-memory cache of one fit or one worker, for table layers and for what learners derive from the bags.

Entries stand in sections. A section belongs to whatever refers to it, such as a fold's `Geometry`, and is freed with
that. Within its lifetime the cache drops the least recently used entries when it is full. So a value may be made any
number of times, and must come out the same each time.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from threading import Lock, RLock, get_ident
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np

from milpipe import memory
from milpipe.memory import FoldMemory

Value = TypeVar("Value")

_GROUP_SHARE = 0.75  # of the cache. The rest is for what is derived from those layers, which would else evict them
_clock = count()
_current: ContextVar["Cache | None"] = ContextVar("cache", default=None)


@dataclass(eq=False)
class _Entry:
    """Values that were made together. They may share one array, so they are also dropped together."""

    values: Mapping[Any, Any]
    n_bytes: int
    kind: Hashable
    last_used: int


class Section:
    """The entries of one owner. Threads that want the same missing value wait for the first to make it."""

    def __init__(self, cache: "Cache | None") -> None:
        self.cache, self._making = cache, RLock()
        self._entries: dict[Hashable, _Entry] = {}

    def get(self, key: Hashable, make: Callable[[], Value], kind: Hashable = None, keep: int = 1) -> Value:
        """Return the value under `key`, from `make()` if it is missing.

        Of the entries of one `kind`, only the `keep` most recently used stay, however much room there is.
        """
        return self._get(key, lambda: {key: make()}, kind, keep)

    def get_layer(
        self,
        name: Hashable,
        gamma: float,
        planned: Sequence[float],
        bytes_each: int,
        make: Callable[[list[float]], Iterable[Value]],
        kind: Hashable = None,
    ) -> Value:
        """Return the value of `name` at one bandwidth, where `make(gammas)` gives the values at several in one pass.

        If it is missing, that pass takes in as many of its neighbours among `planned` as the cache has room for.
        """

        def make_group() -> dict[Hashable, Value]:
            assert self.cache
            gammas = planned if gamma in planned else [gamma]
            room = max(1, int(_GROUP_SHARE * self.cache.capacity) // bytes_each)
            start = gammas.index(gamma) // room * room
            missing = [other for other in gammas[start : start + room] if (name, other) not in self]
            self.cache.make_room(len(missing) * bytes_each)
            return {(name, other): value for other, value in zip(missing, make(missing), strict=True)}

        return self._get((name, gamma), make_group, kind, keep=1)

    def clear(self) -> None:
        """Drop every entry."""
        self._entries.clear()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def _get(self, key: Hashable, make: Callable[[], Mapping[Any, Value]], kind: Hashable, keep: int) -> Value:
        entry = self._entries.get(key)
        if entry is None:
            with self._making:
                entry = self._entries.get(key) or self._add(make, kind, keep)
        entry.last_used = next(_clock)
        value: Value = entry.values[key]
        return value

    def _add(self, make: Callable[[], Mapping[Any, Any]], kind: Hashable, keep: int) -> _Entry:
        if kind is not None:
            self._trim(kind, keep - 1)  # first, so that the new value can take the old one's memory
        values = make()
        entry = _Entry(values, size_of(values) if self.cache else 0, kind, next(_clock))
        self._entries.update(dict.fromkeys(values, entry))
        if self.cache:
            self.cache.make_room(0, sparing=entry)
        return entry

    def _trim(self, kind: Hashable, keep: int) -> None:
        alike = [entry for entry in self._distinct_entries() if entry.kind == kind]
        for entry in sorted(alike, key=lambda entry: -entry.last_used)[keep:]:
            self._drop(entry)

    def _distinct_entries(self) -> set[_Entry]:
        return set(self._entries.copy().values())

    def _drop(self, entry: _Entry) -> None:
        for key in entry.values:
            self._entries.pop(key, None)


class Cache:
    """A thread-safe cache that takes half of what the running folds leave of `budget` bytes.

    Attributes
    ----------
    inputs : Section
        What a worker's latest tasks read from the store, and the next ones are likely to read too. It is part of a
        fold's working memory, and so is never evicted: each entry names a `kind`, which bounds their number.
    """

    def __init__(self, budget: int) -> None:
        self.budget, self.inputs = budget, Section(None)
        self._sections: WeakSet[Section] = WeakSet()
        self._running: dict[int, FoldMemory] = {}  # by thread
        self._lock = Lock()

    @property
    def capacity(self) -> int:
        """The most bytes that it holds, unless a single entry is larger."""
        running = self._running.copy().values()
        spare = self.budget - memory.IDLE_BYTES - sum(fold.total for fold in running)
        return sum(fold.cached for fold in running) + max(spare, 0) // 2

    @property
    def n_bytes(self) -> int:
        """The bytes that it holds now."""
        with self._lock:
            return sum(entry.n_bytes for entry, _ in self._entries())

    def section(self) -> Section:
        """Return a new, empty section."""
        section = Section(self)
        with self._lock:
            self._sections.add(section)
        return section

    def reserve(self, fold: FoldMemory) -> None:
        """Leave room for the fold that this thread runs from now on, in place of its last one."""
        self._running[get_ident()] = fold
        self.make_room(0)

    def make_room(self, n_bytes: int, sparing: _Entry | None = None) -> None:
        """Drop the least recently used entries until `n_bytes` more would fit."""
        with self._lock:
            entries = self._entries()
            excess = n_bytes + sum(entry.n_bytes for entry, _ in entries) - self.capacity
            for entry, section in sorted(entries, key=lambda held: held[0].last_used) if excess > 0 else ():
                if excess > 0 and entry is not sparing:
                    section._drop(entry)
                    excess -= entry.n_bytes

    def _entries(self) -> list[tuple[_Entry, Section]]:
        return [(entry, section) for section in self._sections for entry in section._distinct_entries()]


def current_cache() -> Cache:
    """Return the cache of the worker that runs this code, or else a new one, which lives as long as its user."""
    return _current.get() or Cache(memory.budget())


@contextmanager
def using(cache: Cache) -> Iterator[None]:
    """Make `cache` the current one in this thread, and in the threads that `map_tiles` starts from it."""
    token = _current.set(cache)
    try:
        yield
    finally:
        _current.reset(token)


def size_of(value: Any) -> int:
    """Return the bytes of the arrays in memory that `value` holds, through containers and attributes."""
    total, seen, waiting = 0, set(), [value]
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, np.memmap | Section | Cache | type):
            continue
        seen.add(id(part))
        if isinstance(part, np.ndarray):
            total += part.nbytes
        elif isinstance(part, list | tuple):
            waiting += part
        else:
            waiting += (part if isinstance(part, dict) else getattr(part, "__dict__", {})).values()
    return total
