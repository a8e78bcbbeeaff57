"""Bags together with what is known about them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.data.tables.columns import listing
from milpipe.errors import InputError

BAG_FIELDS = ("y", "groups", "split")
INSTANCE_FIELDS = ("instance_y", "instance_ids", "coordinates")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Bags and their labels. Whatever the source lacks is None.

    Attributes
    ----------
    bags : Bags
    y : array of shape (n_bags,) or (n_bags, n_labels)
        Bag labels, as the source spells them.
    instance_y : array of shape (n_instances,) or (n_instances, n_labels)
        True instance labels, in the row order of `bags.instances`. Used for scoring only.
    groups : array of shape (n_bags,)
        Bags of one group (a patient, a scaffold) always share a fold.
    split : array of shape (n_bags,)
        The user's own partition: "train" and "test", or a fold's name for each bag.
    positive : label
        The positive class, where it was named.
    target : {"binary", "multiclass", "multilabel", "regression"}
        What the labels are, where that was named.
    feature_names, label_names : tuple of str
        The names of the features, and of the columns of a 2-D `y`.
    instance_ids : array of shape (n_instances,)
        The instances' names; for a folder, the file that each came from.
    coordinates : array of shape (n_instances, n_axes)
        Where each instance lies, such as a tile's position on its slide.
    columns : dict
        The source's columns by the role they were given: "bag", "label", "ignored", "left_out", ….
    """

    bags: Bags
    y: np.ndarray | None = None
    instance_y: np.ndarray | None = None
    groups: np.ndarray | None = None
    split: np.ndarray | None = None
    positive: Any = None
    name: str | None = None
    feature_names: tuple[str, ...] | None = None
    label_names: tuple[str, ...] | None = None
    instance_ids: np.ndarray | None = None
    coordinates: np.ndarray | None = None
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    target: str | None = None

    def __post_init__(self) -> None:
        for name, values in self.arrays().items():
            count, unit = (len(self.bags), "bag") if name in BAG_FIELDS else (self.bags.n_instances, "instance")
            if np.shape(values)[:1] != (count,):
                raise InputError(
                    f"'{name}' needs one entry per {unit}, {count} in all; its shape is {np.shape(values)}."
                )

    def __repr__(self) -> str:
        sizes = f"{len(self.bags):,} bags, {self.bags.n_instances:,} instances, {self.bags.n_features:,} features"
        known = f"; {', '.join(self.arrays())}" * bool(self.arrays())
        return f"Dataset({f'{self.name!r}, ' * bool(self.name)}{sizes}{known})"

    def arrays(self) -> dict[str, np.ndarray]:
        """The per-bag and per-instance fields that are present."""
        return {name: getattr(self, name) for name in BAG_FIELDS + INSTANCE_FIELDS if getattr(self, name) is not None}

    def require_labels(self) -> np.ndarray:
        """`y`, or an error that lists the columns that could hold it."""
        if self.y is None:
            names = [*(self.feature_names or ()), *self.columns.get("left_out", ())]
            choice = f" The columns are {listing(names, most=30)}." if names else ""
            raise InputError(
                f"{self.name or 'The dataset'} has no labels.{choice} Pass --label with the column that holds them, or "
                "--labels with a table of them (in Python and in study files: label, labels)."
            )
        return self.y

    def take(self, positions: np.ndarray) -> Dataset:
        """The bags at `positions`, in memory, with all that is known about them."""
        rows = self.bags.rows_of(positions)
        fields: dict[str, Any] = {
            name: values[positions if name in BAG_FIELDS else rows] for name, values in self.arrays().items()
        }
        return replace(self, bags=self.bags[positions], **fields)
