"""The columns that a model was trained on, and finding them again in new data."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from milpipe.bags import Bags, as_bags
from milpipe.data.dataset import Dataset
from milpipe.data.options import ReadOptions
from milpipe.data.stacked import StackedRows
from milpipe.data.tables.cell_values import Table
from milpipe.data.tables.columns import Roles, find_roles, listing, same_columns
from milpipe.errors import InputError

logger = logging.getLogger(__name__)

_NAMING_ROLES = ("bag", "file", "instance", "coordinates")
_LABEL_ROLES = ("label", "group", "instance_label")


@dataclass(frozen=True)
class Layout:
    """`columns` are used where new data has them and the user names no others. Labels are read if it is `labelled`."""

    n_features: int
    features: tuple[str, ...] | None
    columns: Roles
    labelled: bool = True

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        columns = {role: names for role, names in dataset.columns.items() if role in _NAMING_ROLES + _LABEL_ROLES}
        return cls(dataset.bags.n_features, dataset.feature_names, columns)

    def filled(self, options: ReadOptions, names: Sequence[str], but: Collection[str] = ()) -> ReadOptions:
        """`options` with the roles that they leave open, and that a table with these `names` can fill."""
        found: dict[str, Any] = {}
        for role, wanted in self.columns.items():
            same = same_columns(wanted, names)
            if same and None not in same and role not in but and not getattr(options, role):
                found[role] = tuple(same) if isinstance(getattr(options, role), tuple) else same[0]
        return options.model_copy(update=found)

    def options_for(self, table: Table, options: ReadOptions, in_label_table: Collection[str]) -> ReadOptions:
        """How to read a table with a row per instance. Columns that are not needed are not even parsed."""
        options = self.filled(options, table.names, {"file", *in_label_table} - {"bag"})
        if table.matrix is None and self.features is None:
            return options
        if table.matrix is None:
            features = tuple(self._features_among(table.names))
            if needed := [name for pattern in options.ignore for name in features if name == pattern]:
                raise InputError(f"{listing(needed)} cannot be ignored, since the model was trained on it.")
            options = options.model_copy(update={"features": features, "ignore": ()})
        if self.labelled:
            return options
        options = options.without(*_LABEL_ROLES, "split")
        naming = find_roles(table.names, options, ["bag", "instance", "coordinates"], table.defaults)
        used = {name for names in (*naming.values(), options.features) for name in names}
        return options.model_copy(update={"ignore": tuple(name for name in table.names if name not in used)})

    def lined_up(self, dataset: Dataset) -> Dataset:
        """With the model's features in its order: by name if both sides have names, and else by position."""
        bags, positions = dataset.bags, None
        if self.features and dataset.feature_names:
            place = {name: position for position, name in enumerate(dataset.feature_names)}
            positions = np.array([place[name] for name in self._features_among(dataset.feature_names)])
        elif self.features and all(re.fullmatch(r"f[1-9][0-9]{0,8}", name) for name in self.features):
            numbers = np.array([int(name[1:]) for name in self.features])  # as chosen from a file without names
            if bags.is_sparse or bags.n_features >= numbers.max():
                bags, positions = as_bags(bags, max(bags.n_features, int(numbers.max()))), numbers - 1
        elif bags.is_sparse and bags.n_features > self.n_features:
            logger.warning("Features past number %s were not in the training data, and are left out.", self.n_features)
            positions = np.arange(self.n_features)
        if positions is not None and not np.array_equal(positions, np.arange(bags.n_features)):
            instances = StackedRows([bags.instances], positions) if bags.on_disk else bags.instances[:, positions]
            bags = Bags(instances, bags.offsets, bags.ids)
        return replace(dataset, bags=as_bags(bags, self.n_features), feature_names=self.features)

    def _features_among(self, names: Sequence[str]) -> list[Any]:
        wanted = self.features or ()
        found = same_columns(wanted, names)
        if missing := [name for name, same in zip(wanted, found, strict=True) if same is None]:
            spare = [name for name in names if name not in set(found)] if len(names) < 1000 else []
            raise InputError(
                f"The model needs the feature{'s' * (len(missing) > 1)} {listing(missing)}, which the data lacks."
                + f" Its other columns are {listing(spare)}." * bool(spare)
            )
        return found
