"""Parsing a dataset once, and storing what every task needs of it."""

import hashlib
import json
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.data.labels import class_position, positive_position, two_classes
from milpipe.data.scaling import BagScaler, scaled_on_reading
from milpipe.data.source import DataSource
from milpipe.engine.prepared import VERSION, FoldFacts, Prepared
from milpipe.engine.snapshots import fingerprint, snapshot
from milpipe.errors import InputError
from milpipe.kernels.points import origin_of
from milpipe.keys import digest
from milpipe.locations import replacing
from milpipe.selection.folds import Fold, nested_folds
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import outer_split


def prepare(source: DataSource, protocol: Protocol, prepared: Prepared) -> None:
    dataset = source.load()
    bags, labels = dataset.bags, dataset.require_labels()
    try:
        if labels.ndim > 1:
            raise InputError(f"It has {labels.shape[1]} label columns. Pick one with `label:`.")
        classes = two_classes(labels, len(bags))
        position = positive_position(classes, dataset.positive, "`positive:`")
        positive = labels == classes[position]
        instance_positive = _instance_positive(dataset.instance_y, classes, position)
        folds = nested_folds(source.title, positive, dataset.groups, dataset.split, protocol)
    except InputError as error:
        raise InputError(f"Dataset {source.title}: {error}") from error

    features, filled = fingerprint(bags)
    arrays = {"positive": positive, "sizes": bags.sizes, "ids": bags.ids.astype(str)}
    if instance_positive is not None:
        arrays["instance_positive"] = instance_positive
    facts = _fit_views(bags, features, folds, protocol.scale, arrays)
    class_names = classes[[1 - position, position]].tolist()
    about = {
        "version": VERSION,
        "features": features,
        "fingerprint": digest(features, class_names, _hash(positive), _hash(arrays.get("instance_positive", []))),
        "classes": class_names,
        "filled_features": filled,
        "folds": facts,
    }
    snapshot(bags, prepared.store / "bags" / f"{features}.zarr")
    with replacing(prepared.path) as file:
        np.savez_compressed(file, about=np.frombuffer(json.dumps(about, default=str).encode(), np.uint8), **arrays)


def _fit_views(bags: Bags, features: str, folds: list[Fold], scale: str, arrays: dict[str, Any]) -> list[FoldFacts]:
    """Fit each fold's scaling, and add it and the fold to `arrays`. Only `scale: dataset` looks at test bags."""
    everything = np.arange(len(bags))
    shared = {"mean": np.zeros(bags.n_features), "scale": np.ones(bags.n_features)}
    if scale == "dataset":
        whole = BagScaler().fit(bags)
        shared = {"mean": whole.mean_, "scale": whole.scale_}
    facts = []
    for index, fold in enumerate(folds):
        train = outer_split(fold.inner).train
        own = BagScaler().fit_on(bags, train)
        view = {"mean": own.mean_, "scale": own.scale_} if scale == "train" else dict(shared)
        origin = origin_of(scaled_on_reading(bags, **view), train if scale == "train" else everything)
        view |= {} if origin is None else {"origin": origin}
        key = digest(features, {name: _hash(values) for name, values in view.items()})
        arrays |= {f"{key}.{name}": values for name, values in view.items()} | {f"inner.{index}": fold.inner}
        spread = float((own.var_ / view["scale"] ** 2).sum())
        facts.append(FoldFacts(fold.repeat, fold.number, digest(_hash(fold.inner)), key, spread))
    return facts


def _instance_positive(instance_y: np.ndarray | None, classes: np.ndarray, position: int) -> np.ndarray | None:
    """Instance labels are spelt like the bags', or else in an obvious way such as 0 and 1."""
    if instance_y is None:
        return None
    own = np.unique(instance_y)
    try:
        return np.isin(instance_y, [label for label in own if class_position(classes, label) == position])
    except InputError:
        if len(own) != 2:
            raise InputError(f"Instance labels must be binary; they are {own[:5].tolist()}.") from None
        return instance_y == own[positive_position(own, None, "instance labels spelt like the bag labels")]


def _hash(values: Any) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, dtype=np.float64).data).hexdigest()
