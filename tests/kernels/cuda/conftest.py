import pytest

from milpipe.errors import InputError
from milpipe.kernels.cuda.device import gpu_count


@pytest.fixture(scope="session")
def gpu():
    """The module that cuts work into blocks."""
    try:
        gpu_count()
    except InputError as error:
        pytest.skip(str(error))
    from milpipe.kernels.cuda import blocks as cuda_blocks

    return cuda_blocks


@pytest.fixture(params=["whole", "in small blocks"])
def blocks(request, gpu, monkeypatch):
    """Small blocks make bags straddle segments, blocks and panels."""
    if request.param != "whole":
        for name, value in {"BLOCK_ROWS": 150, "PANEL_ROWS": 450, "SEGMENT_ROWS": 17}.items():
            monkeypatch.setattr(gpu, name, value)
