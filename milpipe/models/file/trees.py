"""scikit-learn's trees as plain arrays, which load under any of its versions.

Its compiled code follows the nodes' indices without checking them, so they are checked here.
"""

from typing import Any

import numpy as np

Columns = dict[str, np.ndarray]

_TREE_COLUMNS = (
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
)
_BOOSTED_COLUMNS = ("left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "is_leaf", "value", "count")
_LEAF = -1


def is_tree(value: Any) -> bool:
    """Return whether this is the `tree_` of a decision tree. It goes by name, which spares importing the trees."""
    return (type(value).__module__, type(value).__name__) == ("sklearn.tree._tree", "Tree")


def is_boosted_tree(value: Any) -> bool:
    """Return whether this is one tree of histogram gradient boosting."""
    return type(value).__name__ == "TreePredictor" and type(value).__module__.startswith("sklearn.")


def tree_parts(tree: Any) -> list[Any]:
    """Return the arguments from which `rebuilt_tree` makes this tree again."""
    state = tree.__getstate__()
    return [tree.n_features, tree.n_classes, state["max_depth"], tree_columns(state["nodes"]), state["values"]]


def tree_columns(nodes: np.ndarray) -> Columns:
    """Return a decision tree's nodes, with an array for each field."""
    if "split_kind" in (nodes.dtype.names or ()) and (nodes["split_kind"] > 0).any():
        raise ValueError("a tree has categorical features")
    return {name: nodes[name].copy() for name in _TREE_COLUMNS}


def boosted_tree_columns(nodes: np.ndarray) -> Columns:
    """Return a boosted tree's nodes, with an array for each field that a prediction reads."""
    if nodes["is_categorical"].any():
        raise ValueError("a tree has categorical features")
    return {name: nodes[name].copy() for name in _BOOSTED_COLUMNS}


def rebuilt_tree(n_features: int, n_classes: np.ndarray, max_depth: int, columns: Columns, values: np.ndarray) -> Any:
    """Return a decision tree of the installed scikit-learn."""
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes = _nodes(columns, _TREE_COLUMNS, NODE_DTYPE)
    is_leaf = nodes["left_child"] == _LEAF
    check_nodes(nodes["left_child"], nodes["right_child"], nodes["feature"], is_leaf, n_features)
    if n_classes.ndim != 1 or n_classes.min() < 1 or values.shape != (len(nodes), len(n_classes), n_classes.max()):
        raise ValueError("a tree has the wrong size")
    arguments = [n_features, n_classes, len(n_classes)]
    if "split_kind" in NODE_DTYPE.names:  # scikit-learn 1.10 has categorical splits, and marks the others
        nodes["split_kind"][is_leaf] = _LEAF
        arguments.append(np.full(n_features, -1, np.intp))
    tree = Tree(*arguments)
    tree.__setstate__({"max_depth": max_depth, "node_count": len(nodes), "nodes": nodes, "values": values})
    return tree


def rebuilt_boosted_tree(columns: Columns) -> Any:
    """Return a boosted tree of the installed scikit-learn. Its owner knows its width, and so checks it."""
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    no_categories = np.zeros((0, 8), np.uint32)
    return TreePredictor(_nodes(columns, _BOOSTED_COLUMNS, PREDICTOR_RECORD_DTYPE), no_categories, no_categories)


def check_nodes(left: np.ndarray, right: np.ndarray, feature: np.ndarray, is_leaf: np.ndarray, width: int) -> None:
    """Raise `ValueError` unless features lie within the width, and children come after their parents."""
    forks = np.flatnonzero(~is_leaf)
    children, features = np.array([left[forks], right[forks]]), feature[forks]
    if not (len(left) and ((forks < children) & (children < len(left)) & (features >= 0) & (features < width)).all()):
        raise ValueError("a tree points outside itself")


def _nodes(columns: Columns, names: tuple[str, ...], dtype: np.dtype) -> np.ndarray:
    nodes = np.zeros(len(columns[names[0]]), dtype)
    for name in names:
        nodes[name] = columns[name]
    return nodes
