"""Fitted objects as JSON and plain arrays, and back. No constructor or hook of a class that a file names is run.

A node is a JSON scalar, or a list whose first entry says what the rest are.
"""

import copyreg
import dataclasses
import hashlib
import io
from collections.abc import Callable, Collection
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn._loss import HalfBinomialLoss, HalfSquaredError
from sklearn.tree._tree import Tree

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.models.allowed import class_at, is_record, path_of
from milpipe.models.trees import check_trees_of, rebuilt_tree, tree_parts

_COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_LOSSES = {
    kind.__name__: kind for kind in (HalfBinomialLoss, HalfSquaredError)
}  # boosting predicts through their links


class Encoder:
    """`arrays` collects .npy files under the hashes of their contents, so that equal arrays are stored once."""

    def __init__(self, trust: Collection[str]) -> None:
        self.arrays: dict[str, bytes] = {}
        self._path_of: Callable[[type], str] = cache(partial(path_of, trust=trust))

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is np.ndarray and not value.dtype.hasobject:
            return ["array", self._stored(value)]
        name, parts = self._parts(value)
        return [name, *map(self, parts)]

    def _parts(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if kind in _COLLECTIONS.values():
            return kind.__name__, value
        if kind is dict:
            return "dict", [part for item in value.items() for part in item]
        if isinstance(value, np.generic):
            return "scalar", [np.asarray(value)]
        if kind is np.ndarray:
            return "objects", [value.shape, value.ravel().tolist()]
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return "sparse", [rows.data, rows.indices, rows.indptr, rows.shape, value.format, sparse.isspmatrix(value)]
        if kind is Bags:
            return "bags", [value.load().instances, value.offsets, value.ids]
        if kind is Tree:
            return "tree", tree_parts(value)
        if kind in (np.random.RandomState, np.random.Generator):  # left over from training
            return "random", [kind is np.random.Generator]
        if kind in _LOSSES.values():
            return "loss", [kind.__name__]
        if is_record(kind):
            return "record", [self._path_of(kind), dict(zip(kind._fields, value, strict=True))]
        return "object", [self._path_of(kind), _attributes(value)]

    def _stored(self, array: np.ndarray) -> str:
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        name = hashlib.sha256(file.getbuffer()).hexdigest()[:32]
        self.arrays.setdefault(name, file.getvalue())
        return name


def _attributes(value: Any) -> dict[str, Any]:
    kind = type(value)
    if dataclasses.is_dataclass(value):
        state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "__dict__") and _is_its_attributes(value):
        state = {}
    else:
        raise InputError(f"A {kind.__name__} keeps state outside its attributes, so a model file cannot hold it.")
    own = getattr(value, "__dict__", {}).items()
    return state | {name: part for name, part in own if not isinstance(getattr(kind, name, None), cached_property)}


def _is_its_attributes(value: Any) -> bool:
    if any(vars(base).get("__slots__") for base in type(value).__mro__):
        return False
    recipe = value.__reduce_ex__(2)  # how to make it, its arguments, its state, and any items
    return recipe[0] is vars(copyreg)["__newobj__"] and len(recipe[1]) == 1 and not any(recipe[3:])


class Decoder:
    """`read` gives an array's .npy file by its name."""

    def __init__(self, read: Callable[[str], bytes], trust: Collection[str]) -> None:
        self._class_at = cache(partial(class_at, trust=trust))
        self._makers: dict[str, Callable[..., Any]] = {
            "array": cache(lambda name: np.lib.format.read_array(io.BytesIO(read(name)), allow_pickle=False)),
            "dict": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
            "scalar": lambda array: array[()],
            "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
            "sparse": _sparse,
            "bags": _bags,
            "tree": rebuilt_tree,
            "random": lambda new: np.random.default_rng(0) if new else np.random.RandomState(0),
            "loss": lambda name: _LOSSES[name](),
            "record": self._record,
            "object": self._object,
        }

    def __call__(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        name, parts = node[0], map(self, node[1:])
        return _COLLECTIONS[name](parts) if name in _COLLECTIONS else self._makers[name](*parts)

    def _record(self, path: str, state: dict[str, Any]) -> Any:
        kind: Any = self._class_at(path)
        if not is_record(kind) or tuple(state) != kind._fields:
            raise _changed(path)
        return _checked(tuple.__new__(kind, state.values()))

    def _object(self, path: str, state: dict[str, Any]) -> Any:
        kind = self._class_at(path)
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        if is_record(kind) or any(field.name not in state for field in fields):
            raise _changed(path)
        made: Any = object.__new__(kind)
        for name, value in state.items():
            if name.startswith("__"):
                raise ValueError(f"it sets {name!r}")
            object.__setattr__(made, name, value)
        if path.startswith("sklearn."):
            check_trees_of(made)
        return _checked(made)


def _checked(made: Any) -> Any:
    if hasattr(type(made), "check_loaded"):
        type(made).check_loaded(made)
    return made


def _changed(path: str) -> InputError:
    return InputError(f"Its {path!r} has other fields than this version's. Fit the model again.")


def _sparse(data: Any, indices: Any, indptr: Any, shape: tuple[int, ...], layout: str, is_matrix: bool) -> Any:
    rows = (sparse.csr_matrix if is_matrix else sparse.csr_array)((data, indices, indptr), shape=shape)
    rows.check_format(full_check=True)
    if (np.diff(rows.indptr) < 0).any():  # SciPy skips this for a matrix that claims to be empty
        raise ValueError("a sparse matrix points outside itself")
    return {"csc": rows.tocsc, "coo": rows.tocoo}.get(layout, rows.tocsr)()


def _bags(instances: Any, offsets: np.ndarray, ids: np.ndarray) -> Bags:
    if not (isinstance(instances, np.ndarray) or sparse.issparse(instances)):
        raise ValueError("its bags hold no matrix")
    return Bags(instances, offsets, ids)
