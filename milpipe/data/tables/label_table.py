"""Labels, groups and splits kept in a table of their own, keyed by bag or by file."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.options import ReadOptions
from milpipe.data.tables.assemble import bag_fields, read_cells
from milpipe.data.tables.cell_values import Cells, Table, same_text
from milpipe.data.tables.columns import Roles, find_roles, listing, looks_like_group, lookup, patterns_for
from milpipe.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelTable:
    """The table's bags in order of first appearance, each row's position among them, and what is known of each."""

    cells: Cells
    roles: Roles
    ids: np.ndarray
    codes: np.ndarray
    fields: dict[str, Any]

    @classmethod
    def read(cls, table: Table, options: ReadOptions, by_file: bool) -> "LabelTable":
        """With `by_file`, every option is this table's. Otherwise a column that it lacks is the main table's."""
        wanted = ["bag", *["file"] * by_file, "label", "group", "split"]
        mine = {
            role: getattr(options, role)
            for role in wanted
            if by_file or role == "label" or any(lookup(name, table.names) for name in patterns_for(role, options))
        }
        wanted = [role for role in wanted if role in mine or role == "bag" or not getattr(options, role)]
        roles = find_roles(table.names, ReadOptions.parse(mine), wanted, {})
        blank = table.defaults.get("left_out", ())
        taken = {name for names in roles.values() for name in names}
        free = [name for name in table.names if name not in taken and name not in blank]
        if "bag" not in roles:
            roles["bag"] = roles.get("file") or tuple(free[:1])
        free = [name for name in free if name not in roles["bag"]]
        if "label" not in roles and len(free) == 1 and not looks_like_group(free[0]):
            roles["label"] = (free.pop(),)
        if not roles["bag"] or ("label" not in roles and (not by_file or not all(map(looks_like_group, free)))):
            raise InputError(f"Pass --label and --bag with their columns, among {listing(table.names, most=30)}.")
        roles["left_out"] = tuple(free)
        cells = read_cells(table, roles, key=roles["bag"][0])
        ids, codes = cells.ids(roles["bag"][0])
        return cls(cells, roles, ids.astype(str), codes, bag_fields(cells, roles, codes))

    def describe(self, dataset: Dataset, positions: np.ndarray) -> Dataset:
        """The dataset with the facts of this table's bags at `positions`."""
        fields = {name: value if name == "label_names" else value[positions] for name, value in self.fields.items()}
        left_out = dataset.columns.get("left_out", ()) + self.roles["left_out"]
        return replace(
            dataset, columns=self.roles | dataset.columns | self._own_roles() | {"left_out": left_out}, **fields
        )

    def _own_roles(self) -> Roles:
        return {role: self.roles[role] for role in ("label", "group", "split") if role in self.roles}

    def attach(self, dataset: Dataset, skip_unmatched: bool) -> Dataset:
        """Join on the bags' ids. A label without a bag loses no data, so it is only listed."""
        known = {name: position for position, name in enumerate(self.ids.tolist())}
        positions = np.array([known.get(same_text(str(name)), -1) for name in dataset.bags.ids.tolist()])
        matched = positions >= 0
        spare = np.delete(self.ids, positions[matched])
        unmatched = {
            "Bags without a row in the label table": dataset.bags.ids[~matched],
            "Rows without a bag": spare,
        }
        report_unmatched(unmatched, go_on=bool(matched.any() if skip_unmatched else matched.all()))
        if not matched.all():
            dataset = dataset.take(np.flatnonzero(matched))
        return self.describe(dataset, positions[matched])


def report_unmatched(unmatched: Mapping[str, Any], go_on: bool) -> None:
    message = " ".join(f"{what}: {listing(names, most=20)}." for what, names in unmatched.items() if len(names))
    if message and not go_on:
        raise InputError(
            f"{message} Names must match as text (007 is not 7). Pass --skip-unmatched to go on with those that do."
        )
    if message:
        logger.warning("%s They are left out.", message)
