"""scikit-learn's trees, whose compiled code follows their nodes' indices without checking them."""

from typing import Any

import numpy as np


def is_tree(value: Any) -> bool:
    """By name, so that a model without trees does not wait for their import."""
    return (type(value).__module__, type(value).__name__) == ("sklearn.tree._tree", "Tree")


def tree_parts(tree: Any) -> tuple[Any, ...]:
    _, arguments, state = tree.__reduce__()
    return arguments, state


def rebuilt_tree(arguments: tuple[Any, ...], state: dict[str, Any]) -> Any:
    from sklearn.tree._tree import Tree

    nodes = state["nodes"]
    if state["node_count"] != len(nodes) or arguments[2] != len(arguments[1]):
        raise ValueError("a tree has the wrong size")
    _check_nodes(nodes["left_child"], nodes["right_child"], nodes["feature"], nodes["left_child"] == -1, arguments[0])
    tree = Tree(*arguments)
    tree.__setstate__(state)
    return tree


def check_trees_of(model: Any) -> None:
    """A model checks its input's width, so its trees must not read past that."""
    state = getattr(model, "__dict__", {})
    members = [model, *np.ravel(state["estimators_"])] if isinstance(state.get("estimators_"), np.ndarray) else [model]
    for member in members:
        tree: Any = getattr(member, "__dict__", {}).get("tree_")
        if is_tree(tree) and tree.n_features > state["n_features_in_"]:
            raise ValueError("a tree reads more features than its model has")
    for predictor in (predictor for stage in state.get("_predictors", ()) for predictor in stage):
        nodes = predictor.nodes
        if nodes["is_categorical"].any():
            raise ValueError("a tree has categorical features")
        _check_nodes(nodes["left"], nodes["right"], nodes["feature_idx"], nodes["is_leaf"] != 0, state["_n_features"])


def _check_nodes(left: np.ndarray, right: np.ndarray, feature: np.ndarray, is_leaf: np.ndarray, width: int) -> None:
    """Children come after their parents, so that every descent ends."""
    forks = np.flatnonzero(~is_leaf)
    children, features = np.array([left[forks], right[forks]]), feature[forks]
    if not (len(left) and ((forks < children) & (children < len(left)) & (features >= 0) & (features < width)).all()):
        raise ValueError("a tree points outside itself")
