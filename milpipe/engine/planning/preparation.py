"""Parsing a dataset once, and storing what every task needs of it."""

import hashlib
import json
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.data.scaling import BagScaler, scaled_on_reading
from milpipe.data.source import DataSource
from milpipe.data.targets import Target, check_class_weight, instance_truth
from milpipe.engine.store.prepared import VERSION, FoldFacts, Prepared
from milpipe.engine.store.snapshots import fingerprint, snapshot
from milpipe.errors import InputError, interface
from milpipe.kernels.compute.points import origin_of
from milpipe.keys import digest
from milpipe.locations import replacing
from milpipe.selection.folds import Fold, nested_folds, refuse_lone_classes
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import outer_split


def prepare(source: DataSource, protocol: Protocol, prepared: Prepared) -> None:
    with interface("study"):
        dataset = source.load()
    bags = dataset.bags
    dataset.require_labels()
    try:
        with interface("study"):
            target = Target.of_dataset(dataset)
        truth = target.encode(dataset.y, len(bags))
        refuse_lone_classes(target, truth)
        check_class_weight(target, protocol.class_weight)
        instance_positive = instance_truth(target, dataset.instance_y)
        folds = nested_folds(source.title, truth, dataset.groups, dataset.split, protocol, target.kind)
    except InputError as error:
        raise InputError(f"Dataset {source.title}: {error}") from error

    features, filled = fingerprint(bags)
    class_names = target.classes.tolist()
    arrays: dict[str, Any] = {"truth": truth, "sizes": bags.sizes, "ids": bags.ids.astype(str)}
    if instance_positive is not None:
        arrays["instance_positive"] = instance_positive
    if dataset.groups is not None:
        arrays["groups"] = np.unique(dataset.groups, return_inverse=True)[1]
    facts = _fit_views(bags, features, folds, protocol.scale, arrays)
    labels = (target.kind, _hash(truth), _hash(arrays.get("instance_positive", [])))
    about = {
        "version": VERSION,
        "features": features,
        "fingerprint": digest(features, class_names, *labels),
        "target": target.kind,
        "classes": class_names,
        "n_outputs": len(np.atleast_2d(truth)),
        "class_weight": protocol.class_weight,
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


def _hash(values: Any) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, dtype=np.float64).data).hexdigest()
