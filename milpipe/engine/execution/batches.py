"""Joining short tasks into batches, since Dask costs the driver as much for a short call as for a long one."""

from typing import NamedTuple, Self

from milpipe.engine.graph import Graph, Task

_READY_SHARES, _SUBMITTED_SHARES = 4, 16  # for each thread
_SECONDS_PER_THREAD = 0.1  # a batch costs the driver about 5 ms, so this keeps it about 5% busy
_FEWEST_SECONDS, _MOST_SECONDS = 2.0, 15.0


class Batch(NamedTuple):
    """Tasks that one worker runs in turn, with their estimated `seconds` and the memory of the largest."""

    tasks: list[Task]
    seconds: float
    n_bytes: int

    @classmethod
    def of(cls, tasks: list[Task]) -> Self:
        """Return the batch of these tasks."""
        return cls(tasks, sum(task.seconds for task in tasks), max(task.n_bytes for task in tasks))


def longest_batch(n_threads: int) -> float:
    """Return the seconds after which a worker starts no further task of a batch, whatever the estimates were.

    This bounds the finished work that is lost with a worker, and the time for which a result is held back.
    """
    return min(max(_SECONDS_PER_THREAD * n_threads, _FEWEST_SECONDS), _MOST_SECONDS)


def batch_seconds(ready_seconds: float, submitted_seconds: float, n_threads: int) -> float:
    """Return the estimated seconds of work that the next batch may hold.

    A batch takes a quarter of one thread's part of the ready work. Batches therefore shrink as the work runs out, and
    all threads finish together. If tasks become ready only a few at a time, that would make the batches tiny. So a
    batch may also take a sixteenth of one thread's part of the ready and the submitted work together.
    """
    if not n_threads:
        return 0.0
    share = max(ready_seconds / _READY_SHARES, (ready_seconds + submitted_seconds) / _SUBMITTED_SHARES) / n_threads
    return min(share, longest_batch(n_threads))


def take_batch(graph: Graph, seconds: float) -> Batch:
    """Take the most urgent task, and those after it that fit into `seconds` and need the same kind of worker."""
    tasks = [first := graph.take()]
    seconds -= first.seconds
    while not first.runs_alone and (task := graph.peek()):
        if task.seconds > seconds or task.runs_alone or task.gpu != first.gpu:
            break
        seconds -= task.seconds
        tasks.append(graph.take())
    return Batch.of(tasks)
