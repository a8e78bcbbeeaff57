"""These run everywhere: a stand-in for CuPy plays the machine that has no GPU."""

import sys
from types import SimpleNamespace

import pytest

from milpipe.errors import InputError
from milpipe.kernels.cuda import gpu_count


def no_device():
    raise RuntimeError("cudaErrorNoDevice")


@pytest.mark.parametrize("complaint", ["needs CuPy", "needs an NVIDIA GPU"])
def test_counting_gpus_says_what_is_missing(complaint, monkeypatch):
    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=no_device)))
    monkeypatch.setitem(sys.modules, "cupy", None if "CuPy" in complaint else cupy)
    with pytest.raises(InputError, match=complaint):
        gpu_count()
