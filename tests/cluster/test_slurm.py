import json
import re
import signal
import stat
import sys
from pathlib import Path

import psutil
import pytest

from .services import BIN, MILPIPE, Service, wait_until

DRIVER = Path(__file__).parents[2] / "infra/slurm/driver.sbatch"
LISTENERS = """
import psutil, sys
links = [link for pid in sys.argv[1:] for link in psutil.Process(int(pid)).net_connections()]
print(*(link.laddr.ip for link in links if link.status == "LISTEN"))
"""
NOTEBOOK = """
import asyncio, pathlib, sys
import milpipe

class Mine(milpipe.learners.KernelSVC):
    pass

async def cell():
    return milpipe.run_study("musk1", Mine(), cluster=pathlib.Path(sys.argv[1]), folds=3, trials=2, metrics="auc")

print(asyncio.run(cell()).pivot().iloc[0, 0])
"""


@pytest.fixture
def write_cluster(tmp_path):
    def write(**keys):
        usual = {"kind": "slurm", "memory": "2GB", "max_jobs": 2, "walltime": "00:30:00", "host": "127.0.0.1"}
        (tmp_path / "slurm.yaml").write_text(json.dumps(usual | {"folder": "jobs"} | keys))
        return tmp_path / "slurm.yaml"

    return write


def start_run(slurm, folder, study, cluster):
    command = [*slurm.inside, MILPIPE, "run", study, "--direct", "--cluster", cluster]
    return Service(command, folder / "driver.log", slurm.env)


def test_a_sweep_grows_and_outlives_its_jobs(slurm, tmp_path, write_study, write_cluster):
    study = write_study("NSK", "mine.Gated")
    with start_run(slurm, tmp_path, study, write_cluster(cores=2)) as driver:
        wait_until(lambda: driver.process.poll() or len(slurm.jobs("running")) == 2, "two jobs", pause=2)
        wait_until(lambda: driver.process.poll() or any(tmp_path.glob("entered-*")), "a fold")
        assert "The scheduler is at tls://127.0.0.1:" in driver.log.read_text()
        [key] = tmp_path.glob("jobs/.keys-*/key.pem")
        assert (stat.S_IMODE(key.stat().st_mode), stat.S_IMODE(key.parent.stat().st_mode)) == (0o600, 0o700)
        job = psutil.Process(int(next(tmp_path.glob("entered-*")).name.partition("-")[2])).parent()
        ours = [psutil.Process(driver.process.pid), job, *job.children()]
        listeners = slurm.run(sys.executable, "-c", LISTENERS, *(process.pid for process in ours)).stdout.split()
        assert len(listeners) >= 6 and set(listeners) == {"127.0.0.1"}

        first_jobs = slurm.active()
        slurm.run("scancel", *first_jobs)  # as at their walltime
        wait_until(lambda: not slurm.active().keys() & first_jobs, "the first jobs to end", pause=1)
        (tmp_path / "open").touch()
        assert driver.process.wait(600) == 0, driver.log.read_text()
    wait_until(lambda: not slurm.active(), "the jobs to be cancelled", pause=1)
    assert not any(tmp_path.glob("jobs/.keys-*"))

    local = slurm.run(MILPIPE, "run", study, "--direct", "--workers", 1, "--catalog", "local", cwd=tmp_path)
    assert local.returncode == 0, local.stderr
    figures = [
        slurm.run(MILPIPE, "results", "--catalog", tmp_path / catalog, "--format", "json").stdout
        for catalog in ("milpipe-results", "local")
    ]
    assert figures[0] == figures[1] and [row["status"] for row in json.loads(figures[0])] == ["ok", "ok"]


def test_a_notebooks_class_runs_on_slurm_from_within_an_event_loop(slurm, tmp_path, write_cluster):
    run = slurm.run(sys.executable, "-c", NOTEBOOK, write_cluster(max_jobs=1), cwd=tmp_path)
    assert run.returncode == 0 and float(run.stdout) > 0.7, run.stderr
    wait_until(lambda: not slurm.active(), "the jobs to be cancelled", pause=1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"queue": "nowhere"}, "`sbatch` did not take the job: .*[Ii]nvalid partition"),
        ({"python": "/missing/python"}, "A job ended before .*/missing/python: No such file"),
    ],
)
def test_a_job_that_cannot_run_is_explained(slurm, tmp_path, write_study, write_cluster, keys, message):
    run = slurm.run(MILPIPE, "run", write_study("NSK"), "--direct", "--cluster", write_cluster(**keys), cwd=tmp_path)
    assert run.returncode == 2 and re.search(message, run.stderr) and "Traceback" not in run.stderr, run.stderr
    assert not any(tmp_path.glob("jobs/.keys-*"))


def test_ctrl_c_takes_waiting_jobs_out_of_the_queue(slurm, tmp_path, write_study, write_cluster):
    with start_run(slurm, tmp_path, write_study("NSK"), write_cluster(directives="--hold")) as driver:
        wait_until(lambda: driver.process.poll() or "Waiting for the first" in driver.log.read_text(), "a job")
        assert list(slurm.active().values()) == ["PENDING"]
        driver.process.send_signal(signal.SIGINT)
        assert driver.process.wait(120) == 130, driver.log.read_text()
    assert not slurm.active() and not any(tmp_path.glob("jobs/.keys-*"))


def test_the_driver_job_resumes_after_its_walltime(slurm, tmp_path, write_study, write_cluster):
    study, cluster = write_study("NSK", "mine.Gated"), write_cluster(max_jobs=1)
    settings = {"MILPIPE": BIN / "milpipe", "PREFECT_HOME": tmp_path / "shared-home"}
    submitted = slurm.run("sbatch", "--parsable", DRIVER, study, "--cluster", cluster, cwd=tmp_path, **settings)
    job = submitted.stdout.strip()
    log = tmp_path / f"milpipe-{job}.log"

    def state():
        return slurm.jobs()[job]

    wait_until(lambda: any(tmp_path.glob("entered-*")) or state() == "FAILED", "a fold", 900, pause=2)
    assert state() == "RUNNING", log.read_text()
    # Brings the limit within the script's five minutes of warning, so that Slurm itself sends the signal.
    minutes = int(slurm.run("squeue", "--noheader", f"--job={job}", "--format=%M").stdout.split(":")[0])
    slurm.run("scontrol", "update", f"JobId={job}", f"TimeLimit={minutes + 4}").check_returncode()
    wait_until(lambda: state() == "PENDING", "the driver to be queued again", pause=1)
    # Slurm holds the job for a few seconds. Started sooner, it could fail on the first start's revoked credential.
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=60").check_returncode()
    (tmp_path / "open").touch()
    wait_until(lambda: state() in ("COMPLETED", "FAILED"), "the second start", 900, pause=2)

    assert state() == "COMPLETED" and "Traceback" not in log.read_text(), log.read_text()
    assert log.read_text().count("Finished work is kept") == 1 and re.search(r"mine.Gated +0\.\d+", log.read_text())
    assert not list(tmp_path.glob("shared-home/*"))
