import os
import signal
import time
from contextlib import suppress

import psutil
import pytest
import zarr
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from milpipe import BagScaler, InputError, load_dataset
from milpipe.cli.app import app
from milpipe.engine.store import tiles
from milpipe.kernels import EMDKernel, Level2Kernel, SetKernel


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_flow_runs_its_stages_on_loopback_alone(lab):
    lab.study(["NSK", "EMD"])
    process, addresses, family = lab.start("run", "study.yaml"), set(), set()
    while process.poll() is None:
        with suppress(psutil.Error):
            family |= {psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)}
        for member in family:
            with suppress(psutil.Error):
                addresses |= {end.ip for link in member.net_connections() for end in (link.laddr, link.raddr) if end}
        time.sleep(0.3)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert "Estimated time" in err and "Traceback" not in err
    assert addresses == {"127.0.0.1"}
    assert out == lab.command("results").stdout
    assert lab.outcomes(lab.results(lab.plan("milpipe-results"))) == lab.outcomes(lab.run())


GATED_MODULE = """
import pathlib, time
from milpipe.learners import MISVM

class Gated(MISVM):
    def train(self, context, split):
        while context.signs[0] == 0 and not pathlib.Path(__file__).with_name("open").exists():
            time.sleep(0.05)
        return super().train(context, split)
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_an_interrupted_run_resumes_to_the_same_bits_on_another_number_of_workers(lab, stop):
    (lab.root / "gated.py").write_text(GATED_MODULE)
    lab.study(["NSK", "Level-2", "miGraph", "EMD", {"name": "gated.Gated", "trials": 2}], datasets=["musk1"])
    lab.run("milpipe-results", methods=["EMD"])
    n_files = len(list(lab.root.glob("milpipe-results/results/*.parquet")))
    process = lab.start("run", "study.yaml", "--direct", "--workers", "2")
    deadline = time.monotonic() + 300
    while len(list(lab.root.glob("milpipe-results/results/*.parquet"))) == n_files:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)
    os.killpg(process.pid, stop)
    _, err = process.communicate(timeout=60)
    if stop == signal.SIGINT:
        assert (process.returncode, "the same command resumes" in err, "Traceback" in err) == (130, True, False), err
    assert 1 <= lab.plan("milpipe-results").n_pending_folds < 12
    (lab.root / "open").touch()
    assert lab.command("run", "study.yaml", "--direct", "--workers", "1").returncode == 0
    assert lab.outcomes(lab.results(lab.plan("milpipe-results"))) == lab.outcomes(lab.run())


def test_a_method_that_kills_its_worker_fails_alone(lab):
    (lab.root / "fatal.py").write_text("import os\nclass Fatal:\n    fit = predict = lambda *_: os._exit(1)\n")
    header, *rows = (lab.root / "toy.csv").read_text().splitlines()
    (lab.root / "test.csv").write_text("\n".join([header, *(f"new{row}" for row in rows)]))
    lab.study(["fatal.Fatal", "NSK"], {"test": "test.csv", "group": "none"})
    finished = lab.command("run", "study.yaml", "--direct", "--workers", "1")
    assert finished.returncode == 1 and "The worker died" in finished.stdout
    assert [row["status"] for row in lab.plan("milpipe-results").summary()] == ["failed", "failed", "ok", "ok"]


def test_a_mistake_gets_one_line_and_a_failing_exit_code(lab):
    lab.study(["EDM"])
    finished = lab.command("run", "study.yaml")
    assert (finished.returncode, finished.stdout) == (2, "")
    assert finished.stderr == "Error: Unknown method 'EDM'. Did you mean 'EMD'?\n"


def test_plan_shows_what_is_cached(lab):
    study = lab.study(["NSK", "EMD"])
    lab.run(methods=["NSK"])
    out = invoke("plan", study, "--catalog", lab.root / "catalog")
    assert [line.split() for line in out.splitlines()[2:4]] == [["toy", "NSK", "3", "0"], ["toy", "EMD", "0", "3"]]
    assert all(word in out for word in ("Estimated time", "memory", "disk"))


def test_methods_lists_the_registry():
    assert {"NSK", "Level-2", "miGraph", "EMD", "MI-SVM"} <= {
        line.split()[0] for line in invoke("methods").splitlines()
    }


@pytest.mark.parametrize(
    ("flags", "kernel"),
    [
        (["--gamma", "1e-2", "--param", "normalization=featurespace"], SetKernel(0.01, normalization="featurespace")),
        (["--kernel", "level-2"], Level2Kernel()),
        (["--kernel", "EMD"], EMDKernel()),
    ],
)
def test_kernel_writes_the_matrix_and_repairs_it(tmp_path, cluster, monkeypatch, flags, kernel):
    monkeypatch.setattr(tiles, "_TILE_SECONDS", 5e-4)
    output, bags = tmp_path / "out.zarr", load_dataset("musk1").bags
    command = ["kernel", "musk1", "-o", output, "--scale", "dataset", "--cluster", cluster, *flags]
    invoke(*command)
    (output / "c/1/0").write_bytes(b"damaged")
    invoke(*command)
    assert_allclose(zarr.open_array(output)[:], kernel(BagScaler().fit_transform(bags)), atol=1e-9)
    assert zarr.open_array(output).attrs["bag_ids"] == bags.ids.tolist()
    with pytest.raises(InputError, match="--overwrite"):
        invoke(*command, "--gamma", "3")


def test_kernel_never_replaces_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="left as it is"):
        invoke("kernel", "musk1", "-o", tmp_path, "--overwrite")
    assert (tmp_path / "thesis.txt").read_text() == "mine"
