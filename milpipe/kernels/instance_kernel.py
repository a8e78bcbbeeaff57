"""Kernels between single instances."""

from dataclasses import dataclass

import numpy as np

from milpipe.errors import InputError, unknown_name
from milpipe.kernels.compute.expansions import expansion, gaussian_expansion, suits_extended_products
from milpipe.kernels.compute.gaussian import gaussian
from milpipe.kernels.compute.pairwise import Pairwise, Rows
from milpipe.kernels.compute.points import Points
from milpipe.parameters import auto_window, check_whole_number

KINDS = ("rbf", "linear", "poly")


@dataclass(frozen=True)
class InstanceKernel:
    """The kernel exp(−γ‖x − y‖²), x·y or (γ x·y + coef0)^degree, for the kinds "rbf", "linear" and "poly"."""

    kind: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise unknown_name("instance kernel", self.kind, KINDS)
        check_whole_number("degree", self.degree, least=1)
        if not (isinstance(self.coef0, int | float | np.number) and np.isfinite(self.coef0)):
            raise InputError(f"coef0 must be a number; got {self.coef0!r}.")

    def search_space(self) -> dict[str, list[str]]:
        windows = {"rbf": range(-7, 5), "poly": range(-4, 1, 2)}
        return {"gamma": auto_window(windows[self.kind])} if self.kind in windows else {}

    @property
    def uses_distances(self) -> bool:
        """Whether it depends on distances alone, so that the instances may be measured from any origin."""
        return self.kind == "rbf"

    def raw(self, pairs: Pairwise, rows: Rows, columns: slice) -> np.ndarray:
        """Return the part of a tile that does not depend on γ: squared distances, or else inner products."""
        return pairs.squared_distances(rows, columns) if self.uses_distances else pairs.products(rows, columns)

    def from_raw(self, raw: np.ndarray) -> np.ndarray:
        """Return the kernel's values from those of `raw`."""
        if self.kind == "rbf":
            return gaussian(raw, self.gamma)
        if self.kind == "linear":
            return raw
        base = self.gamma * raw + self.coef0
        power = base.copy()
        for _ in range(self.degree - 1):  # This is several times faster than `**`.
            power *= base
        return power

    def tile(self, pairs: Pairwise, rows: Rows, columns: slice) -> np.ndarray:
        """Return the kernel between the two sides of `pairs`, at these rows and columns."""
        return self.from_raw(self.raw(pairs, rows, columns))

    def diagonal(self, points: Points) -> np.ndarray:
        """Return k(x, x) for each of `points`."""
        return np.ones(len(points)) if self.uses_distances else self.from_raw(points.squared_norms)

    def expansion(self, points: Points, support: Points, coef: np.ndarray, slack: float = 0.0) -> np.ndarray:
        """Return Σ coefᵢ k(supportᵢ, x) for each of `points`, and each column of `coef`, to within about `slack`."""
        if self.kind == "linear":
            return np.asarray(points.matrix @ (support.matrix.T @ coef))
        if self.kind == "rbf" and coef.ndim == 1 and suits_extended_products(points, support, self.gamma, slack):
            return gaussian_expansion(points, support, coef, self.gamma, slack)
        return expansion(self.tile, points, support, coef)
