"""Whether there is a GPU to compute on. CuPy is imported only once that is asked."""

from functools import cache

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
            "Install it with `pip install 'milpipe[cuda]'`, or use the device 'cpu'."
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
