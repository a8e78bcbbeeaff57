"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006) on pooled statistics, each grown without some groups."""

from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from milpipe.bags import Matrix
from milpipe.kernels.points import as_dense
from milpipe.learners.auto.sources import Blocks
from milpipe.learners.auto.task import N_FOLDS, Task
from milpipe.learners.auto.views import Member, View

N_TREES = 100
MOST_COLUMNS = 1024
TRIED_SHARE = 0.3
_MOST_LEAVES = 512


@dataclass(frozen=True, eq=False)
class ForestMember:
    block: str
    columns: np.ndarray
    units: np.ndarray
    trees: list[ExtraTreeRegressor]

    def predict(self, blocks: Blocks) -> np.ndarray:
        vectors = _table(blocks[self.block], self.columns, self.units)
        return np.asarray(sum(_leaf_values(tree, vectors) for tree in self.trees)) / len(self.trees)


def fit_forest(view: View, blocks: Blocks, task: Task) -> tuple[Member, np.ndarray]:
    """Each round of trees leaves every group out once, so all bags get as many out-of-fold predictions."""
    block = blocks[view.block]
    filled = np.asarray((block != 0).sum(axis=0)).ravel()
    columns = np.sort(np.argsort(-filled, kind="stable")[: np.clip(np.count_nonzero(filled), 1, MOST_COLUMNS)])
    largest = as_dense(abs(block[:, columns]).max(axis=0))
    units = np.where(largest > 0, largest, 1.0)  # scikit-learn takes a column of tiny values for a constant
    vectors, random = _table(block, columns, units), np.random.RandomState(0)
    n_folds, leaf = min(N_FOLDS, task.groups.max() + 1), 1 + len(vectors) // _MOST_LEAVES
    trees, left_out = [], np.zeros(task.targets.shape)
    with config_context(skip_parameter_validation=True):
        for _ in range(N_TREES // n_folds):
            folds = random.permutation(task.groups.max() + 1)[task.groups] % n_folds
            for held in folds == np.arange(n_folds)[:, None]:
                tree = ExtraTreeRegressor(max_features=TRIED_SHARE, min_samples_leaf=leaf, random_state=random)
                tree.fit(vectors, task.targets, task.weights * ~held, check_input=False).random_state = None
                left_out[held] += _leaf_values(tree, vectors[held])
                trees.append(tree)
    return ForestMember(view.block, columns, units, trees), left_out / (N_TREES // n_folds)


def _table(block: Matrix, columns: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.clip(as_dense(block[:, columns]) / units, -2, 2), dtype=np.float32)


def _leaf_values(tree: ExtraTreeRegressor, vectors: np.ndarray) -> np.ndarray:
    return tree.tree_.predict(vectors).reshape(len(vectors), -1)
