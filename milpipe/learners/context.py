"""What a learner is given to work on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.data.labels import class_position
from milpipe.errors import InputError
from milpipe.kernels.geometry import Geometry
from milpipe.parameters import check_positive


@dataclass(frozen=True)
class Context:
    """Bags with their tables and training labels. `fit` builds one in memory; a sweep builds one per fold.

    `signs` is +1 or −1 for the training bags and 0 for held-out ones, whose labels no learner ever sees.
    `classes` holds the user's negative and positive label.
    """

    geometry: Geometry
    signs: np.ndarray
    classes: np.ndarray
    sample_weight: np.ndarray

    def weights(self, train: np.ndarray, class_weight: Any) -> np.ndarray:
        """Each training bag's sample weight times the weight of its class."""
        weights, is_positive = self.sample_weight[train], (self.signs[train] > 0).astype(np.intp)
        by_class = np.ones(2)
        if class_weight == "balanced":
            by_class = weights.sum() / (2 * np.bincount(is_positive, weights))
        elif isinstance(class_weight, dict):
            for label, weight in class_weight.items():
                check_positive(f"The weight of class {label!r}", weight)
                by_class[class_position(self.classes, label)] = weight
        elif class_weight is not None:
            raise InputError(
                f"class_weight must be 'balanced' or a mapping of labels to weights; got {class_weight!r}."
            )
        return weights * by_class[is_positive]
