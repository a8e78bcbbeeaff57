"""Label-free geometry: kernels between bags, and the tables they are made from."""

from milpipe.kernels.base import BagKernel
from milpipe.kernels.distance_kernels import EMDKernel, Level2Kernel
from milpipe.kernels.set_kernels import MiGraphKernel, SetKernel

__all__ = ["BagKernel", "EMDKernel", "Level2Kernel", "MiGraphKernel", "SetKernel"]
