"""Instances as the gradient methods and k-means want them: no constant feature, near the origin, and of unit size."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.kernels.compute.points import Points, as_dense


def varying_features(matrix: Matrix) -> np.ndarray:
    """Return the columns that are not constant; the first, if all are."""
    varies = as_dense(matrix.max(axis=0)).ravel() > as_dense(matrix.min(axis=0)).ravel()
    return np.flatnonzero(varies) if varies.any() else np.arange(1)


def columns_of(matrix: Matrix, features: np.ndarray) -> Matrix:
    """Return `matrix[:, features]` for ascending features, with no copy if they are all."""
    if len(features) == matrix.shape[1]:
        return matrix
    return matrix[:, features] if sparse.issparse(matrix) else matrix.take(features, axis=1)


class Frame(NamedTuple):
    """`matrix` is (instances[:, features] − centre) / unit. It is sparse, and not centred, if mostly zero.

    All features share one unit, which makes their mean variance 1 and keeps the user's relative scales.
    """

    matrix: Matrix
    features: np.ndarray
    centre: np.ndarray
    unit: float

    @classmethod
    def of(cls, instances: Matrix) -> "Frame":
        features = varying_features(instances)
        points = Points.of(columns_of(instances, features), None)
        if points.is_sparse:
            mean = np.asarray(points.matrix.mean(axis=0))
            matrix, centre = points.matrix.copy(), np.zeros(len(features))
            spread = points.squared_norms.mean() - mean @ mean
        else:
            centre = points.matrix.mean(axis=0)
            matrix = np.subtract(points.matrix, centre, order="C")
            spread = np.vdot(matrix, matrix) / len(matrix)
        unit = float(np.sqrt(spread / len(features))) or 1.0
        matrix /= unit
        return cls(matrix, features, centre, unit)

    def affine(self, coef: np.ndarray, bias: np.ndarray) -> "Affine":
        """Return the function x ↦ x·coef + bias on this frame, for instances as they were given."""
        return Affine(self.features, coef / self.unit, bias - self.centre @ coef / self.unit)


class Affine(NamedTuple):
    features: np.ndarray
    coef: np.ndarray
    bias: np.ndarray

    def __call__(self, bags: Bags) -> np.ndarray:
        return columns_of(bags.load().instances, self.features) @ self.coef + self.bias
