"""Multiple-instance learning: labels on bags of instances."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from milpipe.bags import Bags
    from milpipe.catalog import Catalog
    from milpipe.data.dataset import Dataset
    from milpipe.data.named.registry import load_dataset
    from milpipe.data.readers.read import read_bags
    from milpipe.data.scaling import BagScaler
    from milpipe.errors import InputError
    from milpipe.experiments.shuffle_test import compare_shuffled
    from milpipe.learners.registry import make_method
    from milpipe.models import fit_model, load_model

__all__ = [
    "BagScaler",
    "Bags",
    "Catalog",
    "Dataset",
    "InputError",
    "compare_shuffled",
    "fit_model",
    "load_dataset",
    "load_model",
    "make_method",
    "read_bags",
]

# Imported on first use, so that a command pays only for the libraries it needs.
_HOMES = {
    "BagScaler": "data.scaling",
    "Bags": "bags",
    "Catalog": "catalog",
    "Dataset": "data.dataset",
    "InputError": "errors",
    "compare_shuffled": "experiments.shuffle_test",
    "fit_model": "models",
    "load_dataset": "data.named.registry",
    "load_model": "models",
    "make_method": "learners.registry",
    "read_bags": "data.readers.read",
}
_MODULES = ("errors", "kernels", "learners", "models", "testing")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("milpipe")
    if name in _MODULES:
        return import_module(f"milpipe.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'milpipe' has no attribute {name!r}")
    return getattr(import_module(f"milpipe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
