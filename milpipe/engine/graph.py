"""Tasks, and the order in which they become ready. It lives in the driver, so a lost worker loses no finished work."""

import heapq
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self

from milpipe.errors import InputError
from milpipe.locations import StorageError


@dataclass(frozen=True)
class Failure:
    """An exception as text, since a user's may not survive pickling.

    Trouble with `storage` may pass, and is tried again. A `worker` that is unfit, or is denied the store, ends the run.
    """

    error: str
    traceback: str = ""
    blame: Literal["code", "input", "storage", "worker"] = "code"

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """Describe an exception, and say what is to blame."""
        text, trace = f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))
        if isinstance(error, StorageError):
            return cls(str(error), trace, "worker" if isinstance(error, PermissionError) else "storage")
        return cls(text, trace, "input" if isinstance(error, InputError) else "code")


@dataclass(eq=False, slots=True)
class Task:
    """One call on a worker, with its estimated `seconds` and `n_bytes` of memory.

    `call` gets the results of `needs`. A task without a call stays in the driver, and gives a `share` of their sum.
    `cells` are the cells that it computes, and `urgency` is the length in seconds of the longest chain that it starts.
    """

    stage: str
    call: Callable[..., Any] | None
    seconds: float
    needs: Sequence["Task"] = ()
    n_bytes: int = 0
    gpu: bool = False
    time_limit: float | None = None
    cells: Sequence[dict[str, Any]] = ()
    unbatched: bool = False
    share: float = 1.0

    inputs: dict["Task", Any] = field(default_factory=dict)
    followers: list["Task"] = field(default_factory=list)
    urgency: float = 0.0

    @property
    def runs_alone(self) -> bool:
        """Whether it is never sent to a worker together with others. A time limit is enforced by ending the worker."""
        return self.unbatched or bool(self.time_limit)

    def with_inputs(self) -> Callable[[], Any]:
        """Return the call, given the results of the tasks that it needs."""
        assert self.call
        return partial(self.call, *(self.inputs[needed] for needed in self.needs))


Outcome = tuple[Task, Any]
"""A task with its result, or with its `Failure`."""


class Graph:
    """Tasks that are handed out longest chain first. `tasks` must list each one after those that it needs."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.unfinished = set(tasks)
        self.ready_seconds = 0.0
        self._ready: list[tuple[float, int, Task]] = []
        self._positions = {task: position for position, task in enumerate(tasks)}
        for task in tasks:
            task.inputs, task.followers = {}, []
            for needed in task.needs:
                needed.followers.append(task)
        for task in reversed(tasks):
            task.urgency = task.seconds + max((follower.urgency for follower in task.followers), default=0.0)
        for task in tasks:
            if not task.needs:
                self.offer(task)

    def offer(self, *tasks: Task) -> None:
        """Put tasks among those that are ready."""
        for task in tasks:
            self.ready_seconds += task.seconds
            heapq.heappush(self._ready, (-task.urgency, self._positions[task], task))

    def peek(self) -> Task | None:
        """Return the most urgent task that is ready, if any is."""
        return self._ready[0][2] if self._ready else None

    def take(self) -> Task:
        """Remove the most urgent task that is ready, and return it."""
        task = heapq.heappop(self._ready)[2]
        self.ready_seconds -= task.seconds
        return task

    def settle(self, task: Task, result: Any) -> list[Outcome]:
        """Record a result, and return it with those that follow from it. A failure spreads to all that needs it."""
        settled, pending = [], deque([(task, result)])
        while pending:
            task, result = pending.popleft()
            if task not in self.unfinished:
                continue
            self.unfinished.remove(task)
            settled.append((task, result))
            task.inputs.clear()
            for follower in task.followers:
                if isinstance(result, Failure):
                    pending.append((follower, result))
                elif follower in self.unfinished:
                    follower.inputs[task] = result
                    if len(follower.inputs) == len(follower.needs):
                        if follower.call:
                            self.offer(follower)
                        else:
                            pending.append((follower, follower.share * sum(follower.inputs.values())))
        return settled
