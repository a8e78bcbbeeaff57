"""The sweep as a Prefect flow. Its tasks are stages; tiles and folds are plain Dask futures within them."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import partial
from typing import Any, Literal

from prefect import Flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, temporary_settings

from milpipe.catalog.studies import open_study
from milpipe.engine.planning.plan import Plan
from milpipe.engine.sweep import Sweep, sweep_on
from milpipe.flows.artifacts import ProgressBars, attach_summary
from milpipe.flows.server import named_server, prefect_server

log = logging.getLogger(__name__)
RETRY_DELAYS = (10, 30, 120, 300, 900)  # seconds

_stage = task(cache_policy=NO_CACHE, persist_result=False)  # the store and the catalog are the only state
_handed_over: ContextVar[Plan | None] = ContextVar("plan", default=None)  # a flow's parameters must be JSON


class FailedCells(RuntimeError):
    """The sweep ran to its end, but some figures are missing. `summary` has all the rows."""

    def __init__(self, message: str, summary: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.summary = summary


class _PrivateFlow(Flow):
    """A flow whose calls report to the server at PREFECT_API_URL or to a temporary one, whatever the active profile."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with prefect_server() as api_url:
            return _report_to(api_url(), partial(super().__call__, *args, **kwargs))

    def with_options(self, **options: Any) -> Any:
        changed = super().with_options(**options)
        changed.__class__ = _PrivateFlow  # Prefect makes a plain flow
        return changed


def _report_to(api_url: str, run_flow: Callable[[], Any]) -> Any:
    """Call `run_flow` with Prefect's client pointed at `api_url`."""

    def run() -> Any:
        with temporary_settings({PREFECT_API_URL: api_url}):
            try:
                return run_flow()
            finally:  # while a temporary server is still there to take them
                APILogWorker.drain_all()
                EventsWorker.drain_all()

    # An empty context detaches the run from any flow that calls it, which a temporary server would not know.
    return run() if named_server() else Context().run(run)


@_stage
def prepare(planned: Plan | None, request: dict[str, Any]) -> Plan:
    """Make the plan, unless it is given, and record the run in the catalog."""
    plan = planned or Plan(**request)
    if plan.n_pending_folds:
        plan.work  # noqa: B018  # a mistake must be refused before the run is recorded
    plan.record()
    get_run_logger().info("%s: %d folds to run.", plan.study.name, plan.n_pending_folds)
    return plan


@_stage
def kernels(running: Sweep, report: Callable[[str, float], None]) -> None:
    """Wait for the tiles."""
    report("kernels", 0)
    running.kernels()
    report("kernels", 1)


@_stage
def evaluate(running: Sweep, report: Callable[[str, float], None]) -> None:
    """Wait for the folds."""
    report("evaluate", 0)
    running.evaluate()
    report("evaluate", 1)


@_stage
def collect(plan: Plan) -> list[dict[str, Any]]:
    """Return the summary, and attach it to the run. Raise `FailedCells` if a figure is missing."""
    rows = plan.summary()
    attach_summary(open_study(plan.catalog, plan.study.file, as_run=True).run.name, rows)
    if missing := [row for row in rows if row["status"] in ("failed", "incomplete")]:
        example = "{dataset}, {method}: {note}".format_map(missing[0])
        raise FailedCells(f"{len(missing)} of {len(rows)} figures are missing. {example}", rows)
    return rows


@partial(_PrivateFlow, name="milpipe-sweep", persist_result=False)
def sweep(
    study: str = "quickstart",
    catalog: str = "milpipe-results",
    store: str | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    datasets: list[str] | None = None,
    methods: list[str] | None = None,
    redo: list[str] | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    memory: str | None = None,
) -> list[dict[str, Any]]:
    """Run or resume a study, on `cluster` (an address or a file) or else on this computer, and return its summary.

    The run reports to the Prefect server at the environment's PREFECT_API_URL, or else to a temporary one.
    Trouble with the cluster or the storage is retried. If a cell fails, the others finish and the run then fails.
    """
    logging.getLogger("milpipe").setLevel(logging.INFO)
    names = {"datasets": datasets or (), "methods": methods or (), "redo": redo or ()}
    request = {"study": study, "catalog": catalog, "store": store, "device": device, "memory": memory, **names}
    planned, delays = _handed_over.get(), list(RETRY_DELAYS)
    while True:
        try:
            plan = prepare(planned, request)
            if plan.n_pending_folds:
                report = ProgressBars()
                with sweep_on(plan, cluster, workers, report) as running:
                    planned = None  # it goes stale from here on
                    kernels(running, report)
                    evaluate(running, report)
            return collect(plan)
        except OSError as error:
            # Someone who has just typed a wrong address should hear of it at once.
            if planned or not delays or isinstance(error, PermissionError):
                raise
            log.warning("%s Trying again in %d s; finished work is kept.", error, delays[0])
            time.sleep(delays.pop(0))


def run_planned(plan: Plan, api_url: str, **parameters: Any) -> None:
    """Run the flow for a caller who has made the plan from these parameters, and will read its summary."""

    def run_flow() -> None:
        token = _handed_over.set(plan)
        try:
            Flow.__call__(sweep, **parameters)
        finally:
            _handed_over.reset(token)

    with suppress(FailedCells):
        _report_to(api_url, run_flow)
