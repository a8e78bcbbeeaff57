"""scikit-learn estimators for bags."""

import pkgutil
from typing import Any

from milpipe.learners.registry import METHODS, OTHER_CLASSES

# Imported on first use: a finished study needs the registry, but must not wait for scikit-learn.
_PATHS = {
    path.rpartition(".")[2]: f"milpipe.{path}"
    for path in (*OTHER_CLASSES, *(method.path for method in METHODS.values()))
    if path.startswith("learners.")
}
__all__ = sorted(_PATHS)


def __getattr__(name: str) -> Any:
    if name not in _PATHS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(_PATHS[name])


def __dir__() -> list[str]:
    return __all__
