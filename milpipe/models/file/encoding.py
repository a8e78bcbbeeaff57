"""Fitted objects as JSON and plain arrays, and back. Of a class that a file names, only `check_loaded` runs.

A node is a JSON scalar, or a list whose first entry says what the rest are.
"""

import copyreg
import dataclasses
import hashlib
import inspect
import io
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.models.file import trees
from milpipe.models.file.allowed import check_named_classes, class_named, is_record, name_of
from milpipe.models.file.scikit_learn import check_estimator, newer_attributes
from milpipe.models.file.shapes import check_arrays

_COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_LOSSES = ("HalfBinomialLoss", "HalfSquaredError")  # scikit-learn's boosting predicts through their links
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Encoder:
    """`arrays` collects .npy files under the hashes of their contents, so that equal arrays are stored once.

    An array's node also counts the equal ones before it, so that those which were apart come back apart.
    """

    def __init__(self, trust: Collection[str]) -> None:
        self.arrays: dict[str, bytes] = {}
        self._copies: Counter[str] = Counter()
        self._met: dict[int, tuple[np.ndarray, list[Any]]] = {}  # holds each array, or its id could be used again
        self._name_of: Callable[[type], str] = cache(partial(name_of, trust=trust))

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is np.ndarray and not value.dtype.hasobject:
            return self._array(value)
        name, parts = self._parts(value)
        return [name, *map(self, parts)]

    def _parts(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if kind in _COLLECTIONS.values():
            return kind.__name__, value if kind in (list, tuple) else sorted(value, key=repr)
        if kind is dict:
            return "dict", [part for item in value.items() for part in item]
        if isinstance(value, np.generic):
            return "scalar", [np.asarray(value)]
        if kind is np.ndarray and not value.dtype.names:
            return "objects", [value.shape, value.ravel().tolist()]
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return "sparse", [rows.data, rows.indices, rows.indptr, rows.shape, value.format, sparse.isspmatrix(value)]
        if kind is Bags:
            return "bags", [value.load().instances, value.offsets, value.ids]
        if trees.is_tree(value):
            return "tree", trees.tree_parts(value)
        if trees.is_boosted_tree(value):
            return "boosted tree", [trees.boosted_tree_columns(value.nodes)]
        if kind is np.random.RandomState:
            return "random", [value.get_state(legacy=False), False]
        if kind is np.random.Generator:
            return "random", [value.bit_generator.state, True]
        if kind.__module__ == "sklearn._loss.loss" and kind.__name__ in _LOSSES:
            return "loss", [kind.__name__]
        return "object", [self._name_of(kind), _attributes(value)]

    def _array(self, array: np.ndarray) -> list[Any]:
        if id(array) not in self._met:
            file = io.BytesIO()
            np.save(file, array, allow_pickle=False)
            name = hashlib.sha256(file.getbuffer()).hexdigest()[:32]
            self.arrays.setdefault(name, file.getvalue())
            self._met[id(array)] = array, ["array", name, self._copies[name]]
            self._copies[name] += 1
        return self._met[id(array)][1]


def _attributes(value: Any) -> dict[str, Any]:
    kind = type(value)
    if is_record(kind):
        return dict(zip(kind._fields, value, strict=True))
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
        self._trust, self._class_named = trust, cache(partial(class_named, trust=trust))
        self.makers: dict[str, Callable[..., Any]] = {
            "array": cache(lambda name, copy: np.lib.format.read_array(io.BytesIO(read(name)), allow_pickle=False)),
            "dict": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
            "scalar": lambda array: array[()],
            "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
            "sparse": _sparse,
            "bags": _bags,
            "tree": trees.rebuilt_tree,
            "boosted tree": trees.rebuilt_boosted_tree,
            "random": _random,
            "loss": _loss,
            "object": self.rebuilt,
        }

    def __call__(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        name, parts = node[0], map(self, node[1:])
        return _COLLECTIONS[name](parts) if name in _COLLECTIONS else self.makers[name](*parts)

    def rebuilt(self, name: str, state: dict[str, Any]) -> Any:
        """Return an object of the named class with these attributes, without running its constructor."""
        kind: Any = self._class_named(name)
        if is_record(kind):
            if (state := kind._field_defaults | state).keys() != set(kind._fields):
                raise _changed(name)
            return checked(name, tuple.__new__(kind, map(state.get, kind._fields)))
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        state = state | _defaults([field for field in fields if field.name not in state])
        if any(field.name not in state for field in fields):
            raise _changed(name)
        if name.startswith("sklearn."):
            state = newer_attributes(kind) | state
        elif "." not in name:
            check_named_classes(state, self._trust)
        made: Any = object.__new__(kind)
        for attribute, value in state.items():
            slot = inspect.getattr_static(kind, attribute, None)
            if attribute.startswith("__"):
                raise ValueError(f"it sets {attribute!r}")
            if inspect.ismemberdescriptor(slot):
                slot.__set__(made, value)
            else:
                vars(made)[attribute] = value  # `setattr` would run a property's setter
        return checked(name, made)


def _defaults(fields: list[dataclasses.Field]) -> dict[str, Any]:
    """Return the defaults of those fields that have one. They stand in for fields that are newer than the file."""
    made = {field.name: field.default_factory() for field in fields if field.default_factory is not dataclasses.MISSING}
    return made | {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}


def checked(name: str, made: Any) -> Any:
    """Return an object of the named class, or raise `ValueError` if its arrays do not fit together."""
    check_arrays(name, made)
    if name.startswith("sklearn."):
        check_estimator(made)
    if hasattr(type(made), "check_loaded"):
        type(made).check_loaded(made)
    return made


def _changed(name: str) -> InputError:
    return InputError(f"Its {name!r} has other fields than this version's. Fit the model again.")


def _sparse(data: Any, indices: Any, indptr: Any, shape: tuple[int, ...], layout: str, is_matrix: bool) -> Any:
    rows = (sparse.csr_matrix if is_matrix else sparse.csr_array)((data, indices, indptr), shape=shape)
    rows.check_format(full_check=True)
    if (np.diff(rows.indptr) < 0).any():  # SciPy skips this for a matrix that claims to be empty
        raise ValueError("a sparse matrix points outside itself")
    return rows.asformat(layout)


def _random(state: dict[str, Any], is_generator: bool) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError("it holds an unknown random generator")
    bits = getattr(np.random, state["bit_generator"])()
    if is_generator:
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy


def _loss(name: str) -> Any:
    from sklearn import _loss as losses

    if name not in _LOSSES:
        raise ValueError("it holds an unknown loss")
    return getattr(losses, name)()


def _bags(instances: Any, offsets: np.ndarray, ids: np.ndarray) -> Bags:
    if not (isinstance(instances, np.ndarray) or sparse.issparse(instances)):
        raise ValueError("its bags hold no matrix")
    return Bags(instances, offsets, ids)
