"""Tasks, and the order in which they become ready. It lives in the driver, so a lost worker loses no finished work."""

import heapq
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from milpipe.engine.execution.workers import Failure


@dataclass(eq=False, slots=True)
class Task:
    """`call` gets the results of `needs`. A task without one stays in the driver, and gives the sum of those results.

    `cells` are the results that fail with it.
    """

    stage: str
    call: Callable[..., Any] | None
    seconds: float
    needs: Sequence["Task"] = ()
    n_bytes: int = 0
    gpu: bool = False
    time_limit: float | None = None
    cells: Sequence[dict[str, Any]] = ()

    inputs: dict["Task", Any] = field(default_factory=dict)
    followers: list["Task"] = field(default_factory=list)
    urgency: float = 0.0


Outcome = tuple[Task, Any]
"""A task with its result, or with its `Failure`."""


class Graph:
    """Hands out the task that heads the longest chain first. `tasks` must list each one after those it needs."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.unfinished = set(tasks)
        self._ready: list[tuple[float, int, Task]] = []
        self._arrivals = count()
        for task in tasks:
            task.inputs, task.followers = {}, []
            for needed in task.needs:
                needed.followers.append(task)
        for task in reversed(tasks):
            task.urgency = task.seconds + max((follower.urgency for follower in task.followers), default=0.0)
        for task in tasks:
            if not task.needs:
                self.offer(task)

    def offer(self, task: Task) -> None:
        heapq.heappush(self._ready, (-task.urgency, next(self._arrivals), task))

    def peek(self) -> Task | None:
        return self._ready[0][2] if self._ready else None

    def take(self) -> Task:
        return heapq.heappop(self._ready)[2]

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
                            pending.append((follower, sum(follower.inputs.values())))
        return settled
