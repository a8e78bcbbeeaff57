"""The sweep as a Prefect flow. Its tasks are stages; tiles and folds are plain Dask futures within them."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Literal

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.settings import PREFECT_API_URL, temporary_settings

from milpipe.engine.execution.sweep import Sweep, sweep_on
from milpipe.engine.planning.plan import Plan
from milpipe.flows.artifacts import ProgressBars, attach_summary

log = logging.getLogger(__name__)
RETRY_DELAYS = (10, 30, 120, 300, 900)  # seconds

_stage = task(cache_policy=NO_CACHE, persist_result=False)  # the store and the catalog are the only state
_handed_over: ContextVar[Plan | None] = ContextVar("plan", default=None)  # a flow's parameters must be JSON


class FailedCells(RuntimeError):
    """The sweep ran to its end, but some figures are missing. `summary` has all the rows."""

    def __init__(self, message: str, summary: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.summary = summary


@_stage
def prepare(planned: Plan | None, request: dict[str, Any]) -> Plan:
    plan = planned or Plan(**request)
    if plan.n_pending_folds:
        plan.work  # noqa: B018  # a mistake must be refused before the run is recorded
    plan.record()
    get_run_logger().info("%s: %d folds to run.", plan.study.name, plan.n_pending_folds)
    return plan


@_stage
def kernels(running: Sweep, report: Callable[[str, float], None]) -> None:
    report("kernels", 0)
    running.kernels()
    report("kernels", 1)


@_stage
def evaluate(running: Sweep, report: Callable[[str, float], None]) -> None:
    report("evaluate", 0)
    running.evaluate()
    report("evaluate", 1)


@_stage
def collect(plan: Plan) -> list[dict[str, Any]]:
    rows = plan.summary()
    attach_summary(plan.study.name, rows)
    if missing := [row for row in rows if row["status"] in ("failed", "incomplete")]:
        example = "{dataset}, {method}: {note}".format_map(missing[0])
        raise FailedCells(f"{len(missing)} of {len(rows)} figures are missing. {example}", rows)
    return rows


@flow(name="milpipe-sweep", persist_result=False)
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
    token = _handed_over.set(plan)
    try:
        with temporary_settings({PREFECT_API_URL: api_url}), suppress(FailedCells):
            sweep(**parameters)
    finally:
        _handed_over.reset(token)
