"""The classes whose objects a model file may hold, and the names under which it holds them.

A class of ours is named by its tag, which has no dot. A class of scikit-learn's, or one that the user trusts, is named
by its dotted path.
"""

import inspect
import pkgutil
from collections.abc import Collection
from typing import Any

from milpipe import kernels, learners
from milpipe.errors import InputError, option
from milpipe.models.file.tags import TAGS_BY_MODULE

_SCIKIT_LEARN = {
    "sklearn.cluster": "KMeans MiniBatchKMeans",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis",
    "sklearn.dummy": "DummyClassifier DummyRegressor",
    "sklearn.ensemble": (
        "AdaBoostClassifier AdaBoostRegressor BaggingClassifier BaggingRegressor ExtraTreesClassifier "
        "ExtraTreesRegressor GradientBoostingClassifier GradientBoostingRegressor HistGradientBoostingClassifier "
        "HistGradientBoostingRegressor RandomForestClassifier RandomForestRegressor"
    ),
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.linear_model": "ElasticNet Lasso LinearRegression LogisticRegression Ridge RidgeClassifier",
    "sklearn.mixture": "GaussianMixture",
    "sklearn.naive_bayes": "BernoulliNB GaussianNB MultinomialNB",
    "sklearn.pipeline": "Pipeline",
    "sklearn.preprocessing": "LabelBinarizer LabelEncoder MaxAbsScaler MinMaxScaler StandardScaler",
    "sklearn.svm": "LinearSVC LinearSVR NuSVC NuSVR SVC SVR",
    "sklearn.tree": "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor",
}
_PUBLIC_PACKAGES = (kernels, learners)
_PATH_OF = {
    **{f"{module}.{name}": f"{module}:{name}" for module, names in _SCIKIT_LEARN.items() for name in names.split()},
    **{name: f"{package.__name__}:{name}" for package in _PUBLIC_PACKAGES for name in package.__all__},
    **{
        entry.partition("=")[0]: f"milpipe.{module}:{entry.rpartition('=')[2]}"
        for module, entries in TAGS_BY_MODULE.items()
        for entry in entries.split()
    },
}
_NAMING_A_CLASS = ("base", "estimator", "path")  # parameters of ours that take a dotted path, and import it


def trusted(paths: Collection[str]) -> tuple[str, ...]:
    """Return the trusted paths as a tuple, also where only one was given."""
    return (paths,) if isinstance(paths, str) else tuple(paths)


def name_of(kind: type, trust: Collection[str]) -> str:
    """Return the name under which a file holds this class."""
    listed = [name for name, path in _PATH_OF.items() if path.endswith(f":{kind.__name__}")]
    for name in (*listed, *(path for path in trust if path.endswith(f".{kind.__name__}"))):
        if class_named(name, trust) is kind:
            return name
    path = f"{kind.__module__}.{kind.__qualname__}"
    raise InputError(
        f"A model file cannot hold a {path}. If it is a class of your own, made of arrays, numbers and scikit-learn "
        f"models, pass {option('trust', path)}, both to save and to load."
    )


def class_named(name: str, trust: Collection[str]) -> type:
    """Return the class that a file names. Nothing is imported for a name that is neither listed nor trusted."""
    if name not in _PATH_OF and name not in trust:
        if name.isidentifier():
            raise InputError(f"It holds a {name!r}, which this milpipe does not know. A newer one may have saved it.")
        raise InputError(
            f"It holds a {name!r}, which is not one of milpipe's classes. Loading that runs its module's code; if you "
            f"trust the code and the file, name the class in {option('trust')}."
        )
    try:
        kind = pkgutil.resolve_name(_PATH_OF.get(name, name))
    except Exception as error:  # importing runs the user's code
        raise InputError(f"Cannot load {name!r}: {type(error).__name__}: {error}") from error
    if not inspect.isclass(kind):
        raise InputError(f"It holds a {name!r}, which is not a class.")
    return kind


def check_named_classes(state: dict[str, Any], trust: Collection[str]) -> None:
    """Refuse an estimator that names a class which the file could not hold, since using it might import anything."""
    for value in map(state.get, _NAMING_A_CLASS):
        path = value.partition("+")[0] if isinstance(value, str) else ""
        package, _, name = path.rpartition(".")
        if any(package == public.__name__ and name in public.__all__ for public in _PUBLIC_PACKAGES):
            continue
        if "." in path or ":" in path:
            class_named(path, trust)


def is_record(kind: type) -> bool:
    """Return whether the class is a named tuple."""
    return issubclass(kind, tuple) and hasattr(kind, "_fields")
