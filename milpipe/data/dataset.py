"""Bags together with what is known about them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.bags import Bags


@dataclass(frozen=True, eq=False)
class Dataset:
    """Bags and their labels. Whatever the source lacks is None.

    Attributes
    ----------
    bags : Bags
    y : array of shape (n_bags,)
        Bag labels, as the source spells them.
    instance_y : array of shape (n_instances,)
        True instance labels, in the row order of `bags.instances`. Used for scoring only.
    groups : array of shape (n_bags,)
        Bags of one group (a patient, a scaffold) always share a fold.
    split : array of shape (n_bags,)
        The user's own partition: "train" and "test", or a fold's name for each bag.
    positive : label
        The positive class, where it was named.
    """

    bags: Bags
    y: np.ndarray | None = None
    instance_y: np.ndarray | None = None
    groups: np.ndarray | None = None
    split: np.ndarray | None = None
    positive: Any = None
    name: str | None = None
    feature_names: tuple[str, ...] | None = None
