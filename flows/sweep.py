"""The sweep as a Prefect flow. Its tasks are stages; tiles and folds are plain Dask futures within them."""

from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from milpipe.engine.plan import Plan
from milpipe.engine.sweep import Sweep, sweep_on

_stage = task(cache_policy=NO_CACHE, persist_result=False)  # the store and the catalog are the only state


@_stage
def prepare(**request: Any) -> Plan:
    plan = Plan(**request)
    plan.work  # noqa: B018  # a mistake must be refused before the run is recorded
    plan.record()
    return plan


@_stage
def kernels(running: Sweep) -> None:
    running.kernels()


@_stage
def evaluate(running: Sweep) -> None:
    running.evaluate()


@_stage
def collect(plan: Plan) -> list[dict[str, Any]]:
    return plan.summary()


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
) -> list[dict[str, Any]]:
    """Run or resume a study, on the Dask scheduler at `cluster` or else on a LocalCluster, and return its summary."""
    plan = prepare(
        study=study, catalog=catalog, store=store, datasets=datasets or (), methods=methods or (), redo=redo or ()
    )
    if plan.n_pending_folds:
        with sweep_on(plan, cluster, workers) as running:
            kernels(running)
            evaluate(running)
    return collect(plan)
