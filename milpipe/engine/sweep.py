"""Running a plan's tasks on a Dask cluster. The Prefect flow and `--direct` both call these stages."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from queue import Empty, SimpleQueue

from distributed import Client, Future, KilledWorker

from milpipe.catalog.files import Row
from milpipe.engine.cluster import connect, worker_count
from milpipe.engine.fold_task import FoldJob, fold_task
from milpipe.engine.plan import Plan
from milpipe.engine.progress import progress
from milpipe.engine.stored import tile_task

_SECONDS_BETWEEN_WRITES = 2.0


class Sweep:
    """Submits everything at once, so that a fold starts as soon as its own tiles are stored."""

    def __init__(self, plan: Plan, client: Client, advance: Callable[[float], None]) -> None:
        self.plan, self.client, self.advance = plan, client, advance
        self._running: dict[Future, tuple[float, FoldJob | None]] = {}
        self._finished: SimpleQueue[Future] = SimpleQueue()
        self._n_tiles_left = 0
        self._suspects: list[FoldJob] | None = []
        self._unwritten: list[Row] = []
        self._last_write = time.monotonic()

    def kernels(self) -> None:
        """Submit all tasks, and wait for the tiles."""
        work, tiles = self.plan.work, {}
        for path, (table, missing, fresh) in work.tables.items():
            if fresh:
                table.array.create({"table": table.identity, "gammas": table.gammas})
            tiles[path] = [self._submit(tile_task, table, place, seconds=cost) for place, cost in missing.items()]
            self._n_tiles_left += len(missing)
        for job, seconds, _ in work.folds:
            needed = [tile for table in job.tables for tile in tiles[table.array.path]]
            self._submit(fold_task, job, needed, seconds=seconds, job=job)
        while self._n_tiles_left:
            self._receive()

    def evaluate(self) -> None:
        """Wait for the folds."""
        while self._running:
            self._receive()
        # A worker that dies takes the tasks queued on it along. Only one that kills it when alone has failed.
        suspects, self._suspects = self._suspects, None
        for job in suspects or ():
            self._submit(fold_task, job, [], seconds=0.0, job=job)
            while self._running:
                self._receive()
        self.write()

    def write(self) -> None:
        if self._unwritten:
            self.plan.catalog.add_results(self._unwritten)
        self._unwritten, self._last_write = [], time.monotonic()

    def _submit(
        self, task: Callable[..., object], *arguments: object, seconds: float, job: FoldJob | None = None
    ) -> Future:
        # A fold that is ready goes first, so that an interrupted run has results to show. Then the longest tasks.
        future = self.client.submit(task, *arguments, pure=False, priority=seconds + 1e9 * (job is not None))
        self._running[future] = (seconds, job)
        future.add_done_callback(self._finished.put)
        return future

    def _receive(self) -> None:
        if time.monotonic() > self._last_write + _SECONDS_BETWEEN_WRITES:
            self.write()
        try:
            future = self._finished.get(timeout=_SECONDS_BETWEEN_WRITES)
        except Empty:
            return
        seconds, job = self._running.pop(future)
        self.advance(seconds)
        if job is None:  # a tile that failed shows in the folds that needed it
            self._n_tiles_left -= 1
            return
        try:
            self._unwritten += future.result()
        except CancelledError as error:
            raise ConnectionError("The Dask cluster went away. Run the same command to resume.") from error
        except KilledWorker:
            if self._suspects is None:
                self._unwritten += job.failed(ChildProcessError("The worker died: it crashed, or ran out of memory."))
            else:
                self._suspects.append(job)
        except Exception as error:
            self._unwritten += job.failed(error)


@contextmanager
def sweep_on(plan: Plan, address: str | None, workers: int | None) -> Iterator[Sweep]:
    """A sweep on the cluster at `address`, or on a new local one. However it ends, finished folds are written."""
    work = plan.work
    with (
        connect(address, worker_count(workers, work.n_tiles + len(work.folds))) as client,
        progress(plan.study.name, work.seconds) as advance,
    ):
        sweep = Sweep(plan, client, advance)
        try:
            yield sweep
        finally:
            sweep.write()


def run_directly(plan: Plan, address: str | None = None, workers: int | None = None) -> None:
    """Every stage of the flow, without Prefect."""
    with sweep_on(plan, address, workers) as sweep:
        plan.record()
        sweep.kernels()
        sweep.evaluate()
