"""What the tables know of the GPU without CuPy, which is imported only once a GPU is asked for."""

from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

from milpipe.errors import InputError, unknown_name

DEVICES = ("cpu", "cuda")


def check_device(device: str) -> None:
    """The name alone: a study is planned on one machine, and may run on others."""
    if device not in DEVICES:
        raise unknown_name("device", device, DEVICES)


def gpu_count() -> int:
    """How many GPUs this process can use. Raises `InputError` if there is none, or no CuPy."""
    try:
        import cupy
    except ImportError as error:
        raise InputError(
            "The device 'cuda' needs CuPy, which cannot be imported here. "
            "Install milpipe with its `cuda` extra, or use the device 'cpu'."
        ) from error
    try:
        return int(cupy.cuda.runtime.getDeviceCount())  # CUDA reports none as an error
    except RuntimeError as error:
        raise InputError(
            f"The device 'cuda' needs an NVIDIA GPU, and none was found ({error}). Use the device 'cpu'."
        ) from error


@cache
def has_gpu() -> bool:
    try:
        return gpu_count() > 0
    except InputError:
        return False


def on_gpu() -> ModuleType:
    """Return the module that computes tables on the GPU, or raise the error of `gpu_count`."""
    gpu_count()
    return import_module("milpipe.kernels.cuda.tables")


def gpu_seconds(row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
    """A rough cost of a full tile on an H100: its pairs of instances, and fetching the results."""
    pairs = float(row_sizes.sum()) * float(column_sizes.sum()) * (n_features * 2e-14 + 4e-12 + n_layers * 4e-13)
    return pairs + len(row_sizes) * len(column_sizes) * n_layers * 1e-8
