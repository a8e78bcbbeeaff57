"""Recognising the bags and groups that a model was trained on. The model keeps only hashes of them."""

import hashlib

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.layout import Layout
from milpipe.selection.identical_bags import bag_fingerprints


def training_record(dataset: Dataset, fingerprints: np.ndarray, train: np.ndarray) -> dict[str, np.ndarray]:
    """Return hashes of the contents of the bags at `train`, and of the names of their groups, or else of their ids."""
    kind, names = ("ids", dataset.bags.ids) if dataset.groups is None else ("groups", dataset.groups)
    return {"bags": np.unique(fingerprints[train]), kind: np.unique(_hashes(names[train]))}


def seen_in_training(record: dict[str, np.ndarray], layout: Layout, dataset: Dataset) -> np.ndarray:
    """Return which bags are identical to a training bag, or belong to a group that had one.

    Ids alone prove nothing, since every dataset may have a bag 1. They count only where the column that named the
    bags on one side names the groups on the other, as when slides are joined by patient on only one side.
    """
    seen = np.isin(bag_fingerprints(dataset.bags), record["bags"])
    then, now = layout.columns, dataset.columns
    if "groups" in record and then.get("group") and then["group"] == now.get("bag"):
        seen |= np.isin(_hashes(dataset.bags.ids), record["groups"])
    if dataset.groups is None:
        return seen
    if "groups" in record or (then.get("bag") and then["bag"] == now.get("group")):
        seen |= np.isin(_hashes(dataset.groups), record["groups" if "groups" in record else "ids"])
    return np.isin(dataset.groups, dataset.groups[seen])


def _hashes(names: np.ndarray) -> np.ndarray:
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names.astype(str).tolist())
    return np.frombuffer(b"".join(digests), "<u8")
