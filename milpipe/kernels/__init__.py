"""Label-free geometry: kernels between bags, and the tables they are made from."""

from milpipe.kernels.base import BagKernel
from milpipe.kernels.distance_kernels import EMDKernel, Level2Kernel
from milpipe.kernels.graph_kernel import GraphKernel
from milpipe.kernels.pooling import MinimaxKernel
from milpipe.kernels.set_kernels import MiGraphKernel, SetKernel
from milpipe.kernels.sliced import SlicedWassersteinKernel

__all__ = [
    "BagKernel",
    "EMDKernel",
    "GraphKernel",
    "Level2Kernel",
    "MiGraphKernel",
    "MinimaxKernel",
    "SetKernel",
    "SlicedWassersteinKernel",
]
