"""These run everywhere: a stand-in for CuPy plays the machine that has no GPU."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from milpipe import make_method
from milpipe.errors import InputError
from milpipe.kernels import Level2Kernel, MiGraphKernel, SetKernel
from milpipe.kernels.cuda.device import gpu_count, has_gpu
from milpipe.kernels.tables.means import MeanTable
from milpipe.kernels.tables.per_instance import MeanSimilarityTable, NearestTable

BAGS, Y = [np.random.default_rng(i).normal(i % 2, size=(4, 3)) for i in range(10)], np.arange(10) % 2


def no_device():
    raise RuntimeError("cudaErrorNoDevice")


@pytest.fixture(params=["needs CuPy", "needs an NVIDIA GPU"])
def complaint(request, monkeypatch):
    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=no_device)))
    monkeypatch.setitem(sys.modules, "cupy", None if "CuPy" in request.param else cupy)
    has_gpu.cache_clear()
    yield request.param
    has_gpu.cache_clear()


def test_every_use_says_what_is_missing(complaint):
    uses = [gpu_count, lambda: SetKernel(instance_kernel="linear", device="cuda")(BAGS)]
    for kind in (SetKernel, Level2Kernel, MiGraphKernel):
        kernel = kind(device="cuda")
        kernel.check_params()
        uses += [lambda k=kernel: k(BAGS), lambda k=kernel: k(BAGS, BAGS), lambda k=kernel: k.at_bandwidths(BAGS, [1])]
    for use in [*uses, lambda: make_method("NSK", device="cuda").fit(BAGS, Y)]:
        with pytest.raises(InputError, match=complaint):
            use()


def test_a_model_whose_kernel_names_the_gpu_predicts_without_one(complaint):
    model = make_method("Level-2").fit(BAGS, Y)
    expected = model.decision_function(BAGS)
    model.model_ = replace(model.model_, kernel=model.model_.kernel.replaced(device="cuda"))
    assert_array_equal(model.decision_function(BAGS), expected)


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="Unknown device 'gpu'"):
        SetKernel(device="gpu").check_params()


@pytest.mark.parametrize("kind", [MeanTable, NearestTable, MeanSimilarityTable])
def test_the_device_is_part_of_a_tables_identity_and_cost(kind):
    cpu, cuda, sizes = kind(), kind(device="cuda"), np.full(100, 1000)
    assert "device" not in cpu.identity()
    assert cpu != cuda and cpu.identity() != cuda.identity()
    assert cuda.seconds(sizes, sizes, 512, 16) < cpu.seconds(sizes, sizes, 512, 16) / 50


def test_importing_the_kernels_does_not_import_cupy():
    script = "import sys, milpipe.kernels.cuda.device; sys.exit('cupy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
