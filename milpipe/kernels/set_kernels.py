"""Kernels that add up an instance kernel over pairs of instances."""

from functools import partial
from typing import Any

import numpy as np

from milpipe.errors import unknown_name
from milpipe.kernels.base import BuiltInKernel
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Tile
from milpipe.kernels.tables.means import MeanTable
from milpipe.parameters import check_whole_number

NORMALIZATIONS = ("averaging", "featurespace", "none")


class SetKernel(BuiltInKernel):
    """The set kernel: an instance kernel k, summed over all pairs of instances of two bags.

    Its value is Σₐ Σ_b k(a, b)^p / (g(A) g(B)), where g normalises each bag [1]_.

    Parameters
    ----------
    gamma : float or str, default "auto"
        The γ of the instance kernel. "auto" is the power of two nearest to 1 / (the sum of the features' variances
        over the training instances), and "auto*4" and "auto/4" are multiples of it.
    instance_kernel : {"rbf", "linear", "poly"}, default "rbf"
        Whether k is exp(−γ‖a − b‖²), a·b, or (γ a·b + coef0)^degree.
    normalization : {"averaging", "featurespace", "none"}, default "averaging"
        Whether g is the bag's size (the normalised set kernel, NSK), the root of the bag's sum with itself, or 1.
    p : int, default 1
        The power of k, as in the MI kernel. For "rbf" it only multiplies γ.
    degree : int, default 3
        The degree of the "poly" kernel.
    coef0 : float, default 1.0
        The constant of the "poly" kernel.
    device : {"cpu", "cuda"}, default "cpu"
        Where the pairs of instances are compared. "cuda" needs an NVIDIA GPU and the `cuda` extra.
    dtype : {"auto", "float64"}, default "auto"
        With "auto", the CPU multiplies dense float32 and float16 bags in float32, which is up to twice as fast and
        agrees with float64 to within 1e-5. The kernel's values are float64 in any case.

    References
    ----------
    .. [1] T. Gärtner, P. A. Flach, A. Kowalczyk and A. J. Smola. Multi-instance kernels. ICML, 2002.

    Examples
    --------
    >>> from milpipe.kernels import SetKernel
    >>> bags = [[[0], [1]], [[0], [2]]]
    >>> SetKernel(gamma=0.5)(bags).round(3)
    array([[0.803, 0.587],
           [0.587, 0.568]])
    """

    instance_bandwidth = "gamma"
    dtype = "float64"  # For models that were saved without this parameter.

    def __init__(
        self,
        gamma: float | str = "auto",
        *,
        instance_kernel: str = "rbf",
        normalization: str | None = "averaging",
        p: int = 1,
        degree: int = 3,
        coef0: float = 1.0,
        device: str = "cpu",
        dtype: str = "auto",
    ) -> None:
        self.gamma = gamma
        self.instance_kernel = instance_kernel
        self.normalization = normalization
        self.p = p
        self.degree = degree
        self.coef0 = coef0
        self.device = device
        self.dtype = dtype

    @property
    def needs_diagonal(self) -> bool:
        return self.normalization == "featurespace"

    def search_space(self) -> dict[str, list[Any]]:
        return InstanceKernel(self.instance_kernel).search_space()

    def layer(self) -> Layer:
        if (self.normalization or "none") not in NORMALIZATIONS:
            raise unknown_name("normalization", self.normalization, NORMALIZATIONS)
        kernel = InstanceKernel(self.instance_kernel, float(self.gamma), self.degree, self.coef0)
        check_whole_number("p", self.p, least=1)
        power, table = int(self.p), partial(MeanTable, device=self.device, dtype=self.dtype)
        if kernel.kind == "rbf":
            return Layer(table(), kernel.gamma * power)
        if kernel.kind == "poly":
            return Layer(table("poly", int(kernel.degree) * power, float(kernel.coef0)), kernel.gamma)
        return Layer(table("linear") if power == 1 else table("poly", power, 0.0), 1.0)

    def finish(self, tile: Tile) -> np.ndarray:
        if self.normalization == "averaging":
            return tile.values
        if self.normalization == "featurespace":
            return tile.cosines()
        return tile.values * np.outer(tile.row_sizes, tile.column_sizes)


class MiGraphKernel(BuiltInKernel):
    """The miGraph kernel: a set kernel that gives a clique of similar instances the weight of one.

    An instance's weight u is 1 / (the number of its bag's instances, itself included, that are closer to it than the
    bag's mean distance). A bag's weights are scaled to sum to 1, and the kernel is Σₐ Σ_b uₐ u_b exp(−γ‖a − b‖²) [1]_.

    Parameters
    ----------
    gamma : float or str, default "auto"
        The γ of the instance kernel. "auto" is the power of two nearest to 1 / (the sum of the features' variances
        over the training instances), and "auto*4" and "auto/4" are multiples of it.
    device : {"cpu", "cuda"}, default "cpu"
        Where the pairs of instances are compared. "cuda" needs an NVIDIA GPU and the `cuda` extra.
    dtype : {"auto", "float64"}, default "auto"
        With "auto", the CPU multiplies dense float32 and float16 bags in float32, which is up to twice as fast and
        agrees with float64 to within 1e-5. The kernel's values are float64 in any case.

    References
    ----------
    .. [1] Z.-H. Zhou, Y.-Y. Sun and Y.-F. Li. Multi-instance learning by treating instances as non-i.i.d. samples.
       ICML, 2009.

    Examples
    --------
    >>> from milpipe.kernels import MiGraphKernel
    >>> bags = [[[0], [1], [10]], [[0], [2], [3]]]
    >>> MiGraphKernel(gamma=0.5)(bags).round(3)
    array([[0.451, 0.256],
           [0.256, 0.487]])
    """

    instance_bandwidth = "gamma"
    dtype = "float64"  # For models that were saved without this parameter.

    def __init__(self, gamma: float | str = "auto", *, device: str = "cpu", dtype: str = "auto") -> None:
        self.gamma = gamma
        self.device = device
        self.dtype = dtype

    def search_space(self) -> dict[str, list[Any]]:
        return InstanceKernel("rbf").search_space()

    def layer(self) -> Layer:
        return Layer(MeanTable(graph_weighted=True, device=self.device, dtype=self.dtype), float(self.gamma))
