"""The classes whose objects a model file may hold."""

import dataclasses
import inspect
import re
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from milpipe.errors import InputError

_OUR_PACKAGES = ("milpipe.learners.", "milpipe.kernels.", "milpipe.solvers.")
_NAMING_A_CLASS = ("base", "estimator", "path")  # parameters of ours that take a dotted path, and import it
_LISTED = {
    "milpipe.data.layout": "Layout",
    "milpipe.data.scaling": "BagScaler",
    "milpipe.data.targets": "Target",
    "milpipe.models.fitted": "FittedModel",
    "milpipe.models.scoring": "Estimate",
    "sklearn.cluster": "KMeans MiniBatchKMeans",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis",
    "sklearn.dummy": "DummyClassifier DummyRegressor",
    "sklearn.ensemble": (
        "AdaBoostClassifier AdaBoostRegressor BaggingClassifier BaggingRegressor ExtraTreesClassifier "
        "ExtraTreesRegressor GradientBoostingClassifier GradientBoostingRegressor HistGradientBoostingClassifier "
        "HistGradientBoostingRegressor RandomForestClassifier RandomForestRegressor"
    ),
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.linear_model": "ElasticNet Lasso LinearRegression LogisticRegression Ridge RidgeClassifier",
    "sklearn.mixture": "GaussianMixture",
    "sklearn.naive_bayes": "BernoulliNB GaussianNB MultinomialNB",
    "sklearn.pipeline": "Pipeline",
    "sklearn.preprocessing": "LabelBinarizer LabelEncoder MaxAbsScaler MinMaxScaler StandardScaler",
    "sklearn.svm": "LinearSVC LinearSVR NuSVC NuSVR SVC SVR",
    "sklearn.tree": "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor",
}
_MODULE_OF = {name: module for module, names in _LISTED.items() for name in names.split()}


def trusted(paths: Collection[str]) -> tuple[str, ...]:
    return (paths,) if isinstance(paths, str) else tuple(paths)


def path_of(kind: type, trust: Collection[str]) -> str:
    """The dotted path under which a file names this class."""
    own = f"{kind.__module__}.{kind.__qualname__}"
    listed = f"{_MODULE_OF.get(kind.__name__)}.{kind.__name__}"
    for path in (listed, own, *trust):
        if path.rpartition(".")[2] == kind.__name__ and _is_named(path, trust) and _find(path, trust) is kind:
            return path
    raise InputError(
        f"A model file cannot hold a {own}. If it is a class of your own, made of arrays, numbers and scikit-learn "
        f"models, pass --trust {own} (in Python: trust), both to save and to load."
    )


def class_at(path: str, trust: Collection[str]) -> type:
    """The class that a file names. Nothing is imported for a name that is neither allowed nor trusted."""
    if not _is_named(path, trust):
        raise InputError(
            f"It holds a {path!r}, which is not one of milpipe's classes. Loading that runs its module's code; if you "
            "trust the code and the file, pass --trust with that name (in Python: trust)."
        )
    kind = _find(path, trust) or _moved(path)
    if kind is None:
        raise InputError(f"It holds a {path!r}, which cannot be found here or is no part of a model.")
    return kind


def check_named_classes(state: dict[str, Any], trust: Collection[str]) -> None:
    """A class that an estimator only names must be one that the file could hold, or using it might import anything."""
    for value in map(state.get, _NAMING_A_CLASS):
        path = value.partition("+")[0] if isinstance(value, str) else ""
        if "." in path or ":" in path:
            class_at(path, trust)


def is_record(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _is_named(path: str, trust: Collection[str]) -> bool:
    module, _, name = path.rpartition(".")
    return _MODULE_OF.get(name) == module or _is_ours(module) or path in trust


def _is_ours(module: str) -> bool:
    return f"{module}.".startswith(_OUR_PACKAGES)


def _find(path: str, trust: Collection[str]) -> type | None:
    module, _, name = path.rpartition(".")
    try:
        kind = getattr(import_module(module), name, None)
    except Exception as error:  # importing runs the user's code
        if path in trust:
            raise InputError(f"Cannot load {path!r}: {type(error).__name__}: {error}") from error
        return None
    if not inspect.isclass(kind):
        return None
    if path in trust or not _is_ours(module):
        return kind
    holds_only_data = dataclasses.is_dataclass(kind) or is_record(kind) or issubclass(kind, BaseEstimator)
    is_its_own = f"{kind.__module__}.".startswith(f"{module}.")  # not what the module merely imports
    return kind if holds_only_data and is_its_own else None


def _moved(path: str) -> type | None:
    """Find a class of ours that a released file names under a module that it has since left."""
    module, _, name = path.rpartition(".")
    package = import_module(".".join(module.split(".")[:2]))
    for file in Path(package.__path__[0]).rglob("*.py") if _is_ours(module) else ():
        if re.search(rf"^class {re.escape(name)}\b", file.read_text(encoding="utf-8"), re.MULTILINE):
            parts = file.relative_to(package.__path__[0]).with_suffix("").parts
            return _find(".".join([package.__name__, *parts, name]), ())
    return None
