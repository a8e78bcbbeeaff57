"""scikit-learn's estimators in a model file: the attributes that newer versions need, and the checks that they lack."""

import inspect
from typing import Any

import numpy as np
from scipy import sparse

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
    if "tree_" in state:
        _check_tree_width(model.tree_, model.n_features_in_)
    if "estimators_" in state and type(model).__name__.startswith("GradientBoosting"):
        _check_boosting(model)
    for predictor in (predictor for stage in state.get("_predictors", ()) for predictor in stage):
        nodes = predictor.nodes
        check_nodes(nodes["left"], nodes["right"], nodes["feature_idx"], nodes["is_leaf"] != 0, model.n_features_in_)
    if "support_vectors_" in state:
        _check_libsvm(model)
    if "cluster_centers_" in state and model.cluster_centers_.shape != (model.n_clusters or 1, model.n_features_in_):
        raise ValueError("its cluster centres do not fit its features")


def _check_tree_width(tree: Any, n_features: int) -> None:
    if not (is_tree(tree) and tree.n_features <= n_features):
        raise ValueError("a tree reads more features than its model has")


def _check_boosting(model: Any) -> None:
    """Raise `ValueError` unless the trees fit the features, and each stage has one for each column of scores."""
    for member in model.estimators_.ravel():
        _check_tree_width(member.tree_, model.n_features_in_)
    initial = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    if model.estimators_.ndim != 2 or initial.shape != (1, model.estimators_.shape[1]):
        raise ValueError("its stages do not fit its classes")


def _check_libsvm(model: Any) -> None:
    counts, n_vectors, is_classifier = model._n_support, len(model.support_), hasattr(model, "classes_")
    n_pairs = len(counts) * (len(counts) - 1) // 2
    fits = (
        model.kernel in ("linear", "poly", "rbf", "sigmoid")
        and model._sparse == sparse.issparse(model.support_vectors_) == sparse.issparse(model._dual_coef_)
        and model.support_vectors_.shape == (n_vectors, model.n_features_in_)
        and model.shape_fit_[1] == model.n_features_in_
        and model._dual_coef_.shape == (len(counts) - 1, n_vectors)
        and (not model._sparse or model._dual_coef_.nnz == (len(counts) - 1) * n_vectors)
        and model._intercept_.shape == (n_pairs,)
        and model._probA.shape == model._probB.shape
        and model._probA.shape in ((0,), (n_pairs,))
        and counts.shape == (len(model.classes_) if is_classifier else 2,)
        and n_pairs > 0
        and (not is_classifier or ((counts >= 0).all() and counts.sum() == n_vectors))
        and "_impl" not in vars(model)
    )
    if not fits:
        raise ValueError("the arrays of its support vector machine do not fit together")
