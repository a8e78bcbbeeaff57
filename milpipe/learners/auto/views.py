"""A view is a kernel on one block of a source. Kernel ridge regression makes it a member of the portfolio."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances

from milpipe.bags import Matrix
from milpipe.compiled import compiled
from milpipe.kernels.compute.gaussian import gaussian
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import Points, as_dense
from milpipe.learners.auto.ridge import ridge
from milpipe.learners.auto.sources import Blocks
from milpipe.learners.auto.task import Task
from milpipe.memory import rows_per_block

_MOST_SUPPORT, _LEAST_SUPPORT = 768, 64
_WIDEST_DENSE = 2048
_FEATURES_IN_CACHE = 512
_LEAST_DISTANCE = 1e-10  # scaled features have a spread of 1, so less is rounding


class View(NamedTuple):
    """`kind` says what the block holds, or how its vectors are compared.

    It holds a "similarity" or a "distance" to each training bag, or vectors for a "linear", "squared", "euclidean" or
    "manhattan" comparison, for "trees" or for "witnesses". A distance d becomes exp(−sharpness · d / its mean).
    """

    name: str
    block: str
    kind: str
    sharpness: float = 0.0

    @property
    def has_vectors(self) -> bool:
        return self.kind not in ("similarity", "distance")


class Member(Protocol):
    def predict(self, blocks: Blocks) -> np.ndarray:
        """Bags × outputs."""


@dataclass(frozen=True, eq=False)
class KernelMember:
    view: View
    support: Matrix | None
    gamma: float
    coef: np.ndarray
    bias: np.ndarray

    def predict(self, blocks: Blocks) -> np.ndarray:
        values = _compared(self.view.kind, blocks[self.view.block], self.support)
        return (gaussian(values, self.gamma) if self.gamma else values) @ self.coef + self.bias


def support_size(view: View, n_bags: int) -> int:
    """How many training bags the view's kernel is expanded on. Vectors can do with some, in time linear in the bags."""
    return min(n_bags, _MOST_SUPPORT, max(_LEAST_SUPPORT, rows_per_block(n_bags))) if view.has_vectors else n_bags


def fit_kernel_member(view: View, blocks: Blocks, task: Task) -> tuple[Member, np.ndarray]:
    """The member, and its out-of-fold predictions."""
    block, n_bags = blocks[view.block], len(task.targets)
    size = support_size(view, n_bags)  # drawn at random, since the bags' order may follow a pattern
    landmarks = np.random.RandomState(0).permutation(n_bags)[:size] if size < n_bags else None
    support = None if not view.has_vectors else block if landmarks is None else block[landmarks]
    values = _compared(view.kind, block, support)
    gamma = view.sharpness / max(float(values.mean()), _LEAST_DISTANCE)
    fitted = ridge(gaussian(values, gamma) if gamma else values, task, landmarks)
    return KernelMember(view, support, gamma, fitted.coef, fitted.bias), fitted.left_out


def _compared(kind: str, block: Matrix, support: Matrix | None) -> np.ndarray:
    if support is None:
        return block
    if kind == "manhattan":
        if sparse.issparse(block) and block.shape[1] > _WIDEST_DENSE:
            return manhattan_distances(block, support)
        return _manhattan(np.ascontiguousarray(as_dense(block)), np.ascontiguousarray(as_dense(support)))
    columns = Points.of(support, None)
    pairs = Pairwise(columns if block is support else Points.of(block, None), columns)
    values = (pairs.products if kind == "linear" else pairs.squared_distances)(slice(None), slice(None))
    return np.sqrt(values) if kind == "euclidean" else values


@compiled(fastmath={"reassoc"})
def _manhattan(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """SciPy's loop does not vectorise, and would take a third of a small fit."""
    out = np.zeros((len(rows), len(columns)))
    for first in range(0, rows.shape[1], _FEATURES_IN_CACHE):
        features = range(np.uintp(first), np.uintp(min(first + _FEATURES_IN_CACHE, rows.shape[1])))
        for i in range(len(rows)):
            for j in range(len(columns)):
                total = 0.0
                for feature in features:
                    total += abs(rows[i, feature] - columns[j, feature])
                out[i, j] += total
    return out
