"""SMILe and active learning at the thesis's size, through the flow."""

import json
import os
import signal

from milpipe.engine.planning.plan import Plan

from .services import MILPIPE, PATIENCE, Service, wait_until

STUDY = {
    "datasets": ["musk1"],
    "methods": [
        {"name": "NSK+SMILe25", "trials": 25, "repetitions": 10},
        {"name": "NSK+SMILe50%", "active": True, "repetitions": 20},
    ],
    "metrics": ["accuracy"],
}
COMPARED = ("error", "seed", "params", "scores", "inner_scores", "curve_values", "details")


def test_interrupted_on_two_workers_and_resumed_on_one_they_equal_a_run_on_two(tmp_path):
    study = tmp_path / "study.yaml"
    study.write_text(json.dumps(STUDY))

    def run(catalog, *flags):
        command = [MILPIPE, "run", study, "--catalog", catalog, *flags]
        return Service(command, tmp_path / "run.log", {"PREFECT_HOME": tmp_path / "prefect"})

    def results(catalog):
        plan = Plan(study, tmp_path / catalog)
        found = plan.catalog.results({cell["key"] for cell in plan.cells}, COMPARED)
        return [[found[cell["key"]][column] for column in COMPARED] for cell in plan.cells if cell["key"] in found]

    with run("resumed", "--workers", 2) as first:
        wait_until(lambda: list(tmp_path.glob("resumed/results/*.parquet")), "a result")
        os.killpg(first.process.pid, signal.SIGINT)
        assert first.process.wait(PATIENCE) == 130, first.log.read_text()
    assert 0 < len(results("resumed")) < 300
    for flags in (["resumed", "--workers", 1], ["whole", "--workers", 2, "--direct"]):
        with run(*flags) as other:
            assert other.process.wait(PATIENCE) == 0, other.log.read_text()
    assert results("resumed") == results("whole") and len(results("whole")) == 10 * 10 + 10 * 20
