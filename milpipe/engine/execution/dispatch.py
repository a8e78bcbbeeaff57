"""Feeding a graph of tasks to a Dask cluster, a bounded window at a time, through deaths, outages and time limits."""

import logging
import pickle
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from milpipe.engine.execution.capacity import Capacity, Demand
from milpipe.engine.execution.workers import INSTALL, STARTED, Ticket, objection, run_task
from milpipe.engine.graph import Failure, Graph, Outcome, Task
from milpipe.errors import InputError
from milpipe.experiments.study import time_limit_error
from milpipe.locations import StorageError

log = logging.getLogger(__name__)

RETRY_PAUSES = (1, 2, 4, 8, 15, 30)  # seconds before each new attempt at storage that fails
_SECONDS_BETWEEN_CHECKS = 1.0
_SECONDS_BETWEEN_REMINDERS = 60.0
_TASKS_PER_THREAD = 4
_SPARE_TASKS = 192  # what an adaptive cluster sees waiting, and grows for
_DIED = Failure("ChildProcessError: The worker died: it crashed, or ran out of memory.")


class Dispatcher:
    """Runs tasks on a cluster as `poll` is called, until it is `done`.

    `landmark` is a file in `store` that every worker must be able to see.
    """

    def __init__(self, client: Client, tasks: Sequence[Task], demand: Demand, store: Path, landmark: Path) -> None:
        self._client, self._graph, self._demand = client, Graph(tasks), demand
        self._ticket = Ticket(uuid4().hex, INSTALL, store, landmark)
        self._running: dict[Future, Task] = {}
        self._finished: SimpleQueue[Future] = SimpleQueue()
        self._started: dict[str, tuple[float, str]] = {}
        self._crashed: list[Task] = []
        self._running_alone: Task | None = None
        self._attempts: Counter[Task] = Counter()
        self._resume_at, self._next_reminder = 0.0, time.monotonic() + _SECONDS_BETWEEN_REMINDERS / 4
        if any(task.time_limit for task in tasks):
            client.subscribe_topic(STARTED, self._note_start)
        self._check_workers()
        self._refuse_unfit_workers()

    @property
    def done(self) -> bool:
        return not self._graph.unfinished

    def poll(self) -> list[Outcome]:
        """Submit what fits, and return the tasks that ended within a second."""
        try:
            ended = []
            if time.monotonic() > self._last_check + _SECONDS_BETWEEN_CHECKS:
                self._check_workers()
                ended += self._stop_overdue()
            self._submit_ready()
            ended += self._receive()
        except Exception as error:
            self._require_cluster(error)
            raise
        return [outcome for task, result in ended for outcome in self._graph.settle(task, result)]

    def _refuse_unfit_workers(self) -> None:
        """Refuse a cluster with the wrong milpipe or no store before any work. Later workers are checked by tasks."""
        answers = self._client.run(objection, self._ticket, on_error="return")
        for address, answer in answers.items():
            if isinstance(answer, ImportError | AttributeError):
                raise InputError(f"The worker at {address} lacks milpipe {INSTALL}: {answer}")
            if isinstance(answer, Failure) and answer.blame == "worker":
                raise InputError(answer.error)

    def _check_workers(self) -> None:
        self._last_check = time.monotonic()
        self._workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        self._require_cluster(None)
        self._capacity = Capacity.of(self._workers)
        self._capacity.check(self._demand)
        if not self._workers and self._last_check > self._next_reminder:
            log.info("Waiting for workers.")
            self._next_reminder = self._last_check + _SECONDS_BETWEEN_REMINDERS

    def _require_cluster(self, cause: BaseException | None) -> None:
        if self._client.status != "running" or isinstance(cause, CancelledError):
            raise ConnectionError("The Dask cluster went away. Run the same command to resume.") from cause

    def _submit_ready(self) -> None:
        if time.monotonic() < self._resume_at:
            return
        window = _SPARE_TASKS + _TASKS_PER_THREAD * self._capacity.threads
        while len(self._running) < window and (task := self._graph.peek()):
            if not self._capacity.admits(task.n_bytes, [other.n_bytes for other in self._running.values()]):
                break
            self._submit(self._graph.take())
        # A worker that dies takes the tasks queued on it along. So each runs again alone, to find the culprit.
        if self._crashed and not self._running:
            self._running_alone = self._crashed.pop()
            self._submit(self._running_alone)

    def _submit(self, task: Task) -> None:
        assert task.call
        key = f"{task.stage}-{uuid4().hex}"
        # As bytes, so that the scheduler need not import the learners.
        pickled = pickle.dumps(partial(task.call, *(task.inputs[needed] for needed in task.needs)))
        future = self._client.submit(
            partial(run_task, self._ticket, pickled, key if task.time_limit else None),
            key=key,
            priority=task.urgency,
            resources={"GPU": 1} if task.gpu else None,
        )
        self._running[future] = task
        future.add_done_callback(self._finished.put)

    def _receive(self) -> list[Outcome]:
        try:
            futures = [self._finished.get(timeout=_SECONDS_BETWEEN_CHECKS)]
        except Empty:
            return []
        futures += [self._finished.get() for _ in range(self._finished.qsize())]
        futures = [future for future in futures if future in self._running]
        ended = []
        for future, result in zip(futures, self._results(futures), strict=True):
            task = self._running.pop(future)
            self._started.pop(str(future.key), None)
            if result is _DIED and task is not self._running_alone:
                self._crashed.append(task)
            elif isinstance(result, Failure) and result.blame == "worker":
                raise InputError(result.error)
            elif isinstance(result, Failure) and result.blame == "storage":
                self._retry_later(task, result)
            else:
                ended.append((task, result))
        return ended

    def _results(self, futures: list[Future]) -> list[Any]:
        try:
            return list(self._client.gather(futures))
        except KilledWorker:
            return [_DIED] if len(futures) == 1 else [self._results([future])[0] for future in futures]

    def _retry_later(self, task: Task, failure: Failure) -> None:
        if self._attempts[task] == len(RETRY_PAUSES):
            raise StorageError(f"{failure.error} Finished work is kept; the same command resumes.")
        if time.monotonic() > self._resume_at:
            log.warning("%s Trying again.", failure.error)
        self._resume_at = max(self._resume_at, time.monotonic() + RETRY_PAUSES[self._attempts[task]])
        self._attempts[task] += 1
        self._graph.offer(task)

    def _note_start(self, event: tuple[float, dict[str, str]]) -> None:
        self._started[event[1]["key"]] = (time.monotonic(), event[1]["address"])

    def _stop_overdue(self) -> list[Outcome]:
        """Fail the tasks that are past their time limit.

        Compiled code cannot be interrupted, so the worker is restarted. A worker without a nanny runs on.
        """
        ended: list[Outcome] = []
        for future, task in list(self._running.items()):
            began, address = self._started.get(str(future.key), (0.0, ""))
            is_running = address in self._workers and not future.done()
            if task.time_limit and is_running and time.monotonic() > began + task.time_limit:
                del self._running[future]
                future.cancel()
                if self._workers[address].get("nanny"):
                    with suppress(TimeoutError, KeyError):  # it may have died by itself meanwhile
                        self._client.restart_workers([address], raise_for_error=False)
                ended.append((task, Failure(time_limit_error(task.time_limit))))
                self._check_workers()
        return ended
