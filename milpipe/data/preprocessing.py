"""What is learnt from a fold's training bags before any scaling: medians for gaps, and weights for words."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The `medians` that fill gaps, or the `idf` that weighs words. Each has an entry per feature, or is None."""

    medians: np.ndarray | None = None
    idf: np.ndarray | None = None

    @classmethod
    def fitted(cls, dataset: Dataset, positions: np.ndarray) -> Self | None:
        """Learn from the bags at `positions`. Return None if the dataset needs no preprocessing."""
        if not needs_preprocessing(dataset):
            return None
        bags = dataset.bags[positions]
        if dataset.reading.get("needs_idf"):
            return cls(idf=inverse_frequencies(bags))
        gaps = None if dataset.gaps is None else dataset.gaps[dataset.bags.rows_of(positions)]
        return cls(medians=medians_of(bags.instances, gaps))

    def on_reading(self, bags: Bags, gaps: np.ndarray | None) -> Bags:
        """Return bags that are preprocessed as they are read. `gaps` marks their missing values, as in `Dataset`."""
        if self.idf is None and (self.medians is None or gaps is None):
            return bags
        return bags.with_instances(_PreprocessedRows(self, bags, gaps))

    def applied_to(self, dataset: Dataset) -> Dataset:
        """Return the dataset preprocessed, and marked so that doing it again changes nothing."""
        if dataset.gaps is None and not dataset.reading.get("needs_idf"):
            return dataset
        bags = self.on_reading(dataset.bags, dataset.gaps).load_if_small()
        return replace(dataset, bags=bags, gaps=None, reading=dataset.reading | {"needs_idf": False})


def needs_preprocessing(dataset: Dataset) -> bool:
    """Return whether the dataset has gaps, may have them in new data, or holds words that are yet to be weighed."""
    return dataset.gaps is not None or any(map(dataset.reading.get, ("missing", "needs_idf")))


class _PreprocessedRows:
    def __init__(self, learnt: Preprocessing, bags: Bags, gaps: np.ndarray | None) -> None:
        self.learnt, self.bags, self.gaps = learnt, bags, gaps
        self.shape, self.dtype = (bags.n_instances, bags.n_features), bags.instances.dtype

    def __getitem__(self, span: slice) -> Matrix:
        rows, medians = self.bags.read_rows(*span.indices(self.shape[0])[:2]), self.learnt.medians
        if medians is None or self.gaps is None:
            return weighted_terms(rows, self.learnt.idf)
        return np.where(self.gaps[span], medians.astype(rows.dtype), rows)


def medians_of(instances: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
    """Return each feature's median over the values that are not `gaps`, or 0 where all are."""
    known = (column if gaps is None else column[~gaps[:, at]] for at, column in enumerate(instances.T))
    return np.array([np.median(values) if len(values) else 0.0 for values in known], float)


def inverse_frequencies(bags: Bags) -> np.ndarray:
    """Return each word's smoothed inverse frequency among the passages, or 0 if it is in fewer than two bags."""
    passages = sparse.csr_array(bags.instances != 0, dtype=np.float64)
    by_bag = sparse.csr_array((np.ones(bags.n_instances), np.arange(bags.n_instances), bags.offsets)) @ passages
    idf = 1 + np.log((1 + bags.n_instances) / (1 + passages.sum(axis=0)))
    return np.where((by_bag != 0).sum(axis=0) > 1, idf, 0.0)


def weighted_terms(passages: Matrix, idf: np.ndarray | None) -> Matrix:
    """Return sparse rows of word frequencies times any `idf`, each scaled to length 1."""
    rows = sparse.csr_array(passages, dtype=np.float64, copy=True)
    if idf is not None:
        rows.data *= idf[rows.indices]
    rows.eliminate_zeros()
    rows.data /= np.repeat(np.sqrt(rows.multiply(rows).sum(axis=1)), np.diff(rows.indptr))
    return rows
