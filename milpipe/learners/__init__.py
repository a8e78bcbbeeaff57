"""scikit-learn estimators for bags."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from milpipe.learners.base import Learner
    from milpipe.learners.box_counting import BoxSVC
    from milpipe.learners.dissimilarity import MInD
    from milpipe.learners.kernel_svc import KernelSVC
    from milpipe.learners.key_instance_svm import BagKISVM, InstanceKISVM
    from milpipe.learners.label_svm import MiSVM
    from milpipe.learners.one_sided import OneSidedSIL, OneSidedStump
    from milpipe.learners.pooled import BagPooler, PooledClassifier
    from milpipe.learners.prototypes import MILES, YARDS
    from milpipe.learners.sil import SIL
    from milpipe.learners.sparse_mil import SparseBalancedMIL, SparseMIL, SparseTransductiveMIL
    from milpipe.learners.sparse_miles import SparseMILES
    from milpipe.learners.witness_svm import MICA, MISVM, MISVMI, MissSVM

__all__ = [
    "MICA",
    "MILES",
    "MISVM",
    "MISVMI",
    "SIL",
    "YARDS",
    "BagKISVM",
    "BagPooler",
    "BoxSVC",
    "InstanceKISVM",
    "KernelSVC",
    "Learner",
    "MInD",
    "MiSVM",
    "MissSVM",
    "OneSidedSIL",
    "OneSidedStump",
    "PooledClassifier",
    "SparseBalancedMIL",
    "SparseMIL",
    "SparseMILES",
    "SparseTransductiveMIL",
]

# Imported on first use: a finished study needs the registry, but must not wait for scikit-learn.
_HOMES = {
    "BoxSVC": "box_counting",
    "MInD": "dissimilarity",
    "BagPooler": "pooled",
    "PooledClassifier": "pooled",
    "MILES": "prototypes",
    "YARDS": "prototypes",
    "SparseMILES": "sparse_miles",
    "SIL": "sil",
    "MiSVM": "label_svm",
    "MISVMI": "witness_svm",
    "MICA": "witness_svm",
    "MissSVM": "witness_svm",
    "SparseMIL": "sparse_mil",
    "SparseTransductiveMIL": "sparse_mil",
    "SparseBalancedMIL": "sparse_mil",
    "InstanceKISVM": "key_instance_svm",
    "BagKISVM": "key_instance_svm",
    "OneSidedSIL": "one_sided",
    "OneSidedStump": "one_sided",
    "KernelSVC": "kernel_svc",
    "Learner": "base",
    "MISVM": "witness_svm",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
