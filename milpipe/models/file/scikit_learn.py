"""scikit-learn's estimators in a model file: the attributes that newer versions need, and the checks that they lack."""

import inspect
from typing import Any

import numpy as np

from milpipe.models.file.trees import check_nodes, is_tree

# Fitted attributes that scikit-learn 1.10 gave its trees and their ensembles. None means no categorical features.
_NEWER_ATTRIBUTES = ("is_categorical_", "_categorical_encoder", "_categorical_counts", "_preprocessor")


def newer_attributes(kind: type) -> dict[str, Any]:
    """Return values for the attributes that an estimator lacks if an older scikit-learn fitted it."""
    parameters = inspect.signature(kind).parameters.values()
    defaults = {own.name: own.default for own in parameters if own.default is not own.empty}
    grows_trees = kind.__module__.startswith(("sklearn.tree.", "sklearn.ensemble._forest", "sklearn.ensemble._gb"))
    return defaults | dict.fromkeys(_NEWER_ATTRIBUTES if grows_trees else ())


def check_estimator(model: Any) -> None:
    """Raise `ValueError` if the estimator's compiled code would read or write outside its arrays."""
    state = vars(model)
    members = [model, *np.ravel(state["estimators_"])] if isinstance(state.get("estimators_"), np.ndarray) else [model]
    for member in members:
        tree: Any = getattr(member, "__dict__", {}).get("tree_")
        if is_tree(tree) and tree.n_features > state["n_features_in_"]:
            raise ValueError("a tree reads more features than its model has")
    for predictor in (predictor for stage in state.get("_predictors", ()) for predictor in stage):
        nodes = predictor.nodes
        check_nodes(nodes["left"], nodes["right"], nodes["feature_idx"], nodes["is_leaf"] != 0, state["_n_features"])
