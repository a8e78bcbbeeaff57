"""scikit-learn estimators for bags."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from milpipe.learners.base import Learner
    from milpipe.learners.kernel_svc import KernelSVC
    from milpipe.learners.witness_svm import MISVM

__all__ = ["MISVM", "KernelSVC", "Learner"]

# Imported on first use: a finished study needs the registry, but must not wait for scikit-learn.
_HOMES = {"KernelSVC": "kernel_svc", "Learner": "base", "MISVM": "witness_svm"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
