"""Standardising the features of bags."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from milpipe.bags import Bags, BagsLike, Matrix, as_bags

_VALUES_PER_BLOCK = 2**22


class BagScaler(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Centre each feature and divide it by its standard deviation over all instances (by 1 if it is constant).

    Sparse bags are only divided, so they stay sparse; distances do not depend on the centre.

    Attributes
    ----------
    mean_, scale_ : arrays of shape (n_features,)
        What is subtracted, and what is divided by.
    var_ : array of shape (n_features,)
        The features' population variances.
    """

    def fit(self, bags: BagsLike, y: Any = None) -> Self:
        """Learn each feature's mean and deviation. `y` is not used."""
        bags = as_bags(bags)
        return self.fit_on(bags, np.arange(len(bags)))

    def fit_on(self, bags: Bags, positions: np.ndarray) -> Self:
        """Fit to the bags at `positions`, reading a block of them at a time."""
        is_sparse = bags.is_sparse
        moments = StandardScaler(with_mean=not is_sparse)
        step = 2**16 if is_sparse else max(1, _VALUES_PER_BLOCK // bags.n_features)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            block_numbers = np.cumsum(bags.sizes[positions]) // step
            for block in np.split(positions, np.flatnonzero(np.diff(block_numbers)) + 1):
                moments.partial_fit(bags[block].instances.astype(np.float64, copy=False))
        self.mean_ = np.zeros(bags.n_features) if is_sparse else moments.mean_
        self.scale_, self.var_ = moments.scale_, moments.var_
        self.n_features_in_ = bags.n_features
        return self

    def transform(self, bags: BagsLike) -> Bags:
        """The scaled bags, in float64. Bags on disk stay there, and are scaled as they are read."""
        check_is_fitted(self)
        bags = as_bags(bags, self.n_features_in_)
        scaled = scaled_on_reading(bags, self.mean_, self.scale_)
        return scaled if bags.on_disk else scaled.load()


def scaled_on_reading(bags: Bags, mean: np.ndarray, scale: np.ndarray) -> Bags:
    return Bags(_ScaledRows(bags, mean, scale), bags.offsets, bags.ids)


class _ScaledRows:
    dtype = np.dtype(np.float64)

    def __init__(self, bags: Bags, mean: np.ndarray, scale: np.ndarray) -> None:
        self.bags, self.mean, self.scale = bags, mean, scale
        self.shape = (bags.n_instances, bags.n_features)

    def __getitem__(self, span: slice) -> Matrix:
        rows = self.bags.read_rows(*span.indices(self.shape[0])[:2])
        if sparse.issparse(rows) and not self.mean.any():
            return sparse.csr_array((rows.data / self.scale[rows.indices], rows.indices, rows.indptr), shape=rows.shape)
        centred = rows - self.mean
        centred /= self.scale
        return centred
