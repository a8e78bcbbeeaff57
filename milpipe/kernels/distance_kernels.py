"""Kernels of the form exp(−γ · a distance between bags)."""

from typing import Any, ClassVar, Self

import numpy as np

from milpipe.kernels.base import BuiltInKernel
from milpipe.kernels.compute.gaussian import gaussian
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Geometry, Tile
from milpipe.kernels.tables.means import MeanTable
from milpipe.kernels.tables.transport import TransportTable
from milpipe.parameters import auto_multiple, auto_window, bandwidth_for


class DistanceKernel(BuiltInKernel):
    bag_bandwidth: ClassVar[str]
    """The parameter that multiplies the distance."""

    def distances(self, tile: Tile) -> np.ndarray:
        raise NotImplementedError

    def check_params(self) -> None:
        super().check_params()
        auto_multiple(self.bag_bandwidth, getattr(self, self.bag_bandwidth))

    def resolved(self, geometry: Geometry) -> Self:
        kernel = self.with_instance_bandwidth(geometry)
        multiple = auto_multiple(self.bag_bandwidth, getattr(self, self.bag_bandwidth))
        if multiple is None:
            return kernel
        distances = kernel.distances(geometry.sample_tile(kernel.layer()))
        positive = distances[distances > 0]
        typical = float(np.median(positive)) if len(positive) else 0.0
        return kernel.replaced(**{self.bag_bandwidth: multiple * bandwidth_for(typical)})

    def finish(self, tile: Tile) -> np.ndarray:
        return gaussian(self.distances(tile), getattr(self, self.bag_bandwidth))


class EMDKernel(DistanceKernel):
    """exp(−γ · EMD), with the exact earth mover's distance (Rubner, Tomasi and Guibas 2000).

    Each bag is a uniform distribution over its instances, and the ground cost is the Euclidean distance. The kernel
    need not be positive semidefinite.

    Parameters
    ----------
    gamma : float or str, default "auto"
        "auto" is the power of two nearest to 1 / (the median distance among up to 64 training bags).
    """

    bag_bandwidth = "gamma"
    dtype = "float64"  # For models that were saved without this parameter.

    def __init__(self, gamma: float | str = "auto", *, dtype: str = "auto") -> None:
        self.gamma = gamma
        self.dtype = dtype

    def search_space(self) -> dict[str, list[Any]]:
        return {"gamma": auto_window(range(-4, 4))}

    def layer(self) -> Layer:
        return Layer(TransportTable(dtype=self.dtype))

    def distances(self, tile: Tile) -> np.ndarray:
        return tile.values


class Level2Kernel(DistanceKernel):
    """exp(−γ₂ · MMD²), where MMD is the distance between the bags' mean embeddings (Muandet et al. 2012).

    Parameters
    ----------
    gamma : float or str, default "auto"
        The γ of the RBF instance kernel, as for `SetKernel`.
    gamma2 : float or str, default "auto"
        "auto" is the power of two nearest to 1 / (the median MMD² among up to 64 training bags).
    device : {"cpu", "cuda"}, default "cpu"
    """

    instance_bandwidth = "gamma"
    bag_bandwidth = "gamma2"
    needs_diagonal = True
    dtype = "float64"  # For models that were saved without this parameter.

    def __init__(
        self, gamma: float | str = "auto", gamma2: float | str = "auto", *, device: str = "cpu", dtype: str = "auto"
    ) -> None:
        self.gamma = gamma
        self.gamma2 = gamma2
        self.device = device
        self.dtype = dtype

    def search_space(self) -> dict[str, list[Any]]:
        return {"gamma": auto_window(range(-6, 5, 2)), "gamma2": auto_window(range(-4, 3, 2))}

    def layer(self) -> Layer:
        return Layer(MeanTable(device=self.device, dtype=self.dtype), float(self.gamma))

    def distances(self, tile: Tile) -> np.ndarray:
        return tile.squared_distances()
