"""What a table says about whole bags: their labels, groups and split, and other columns that their rows agree on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from milpipe.data.dataset import own_group_if_empty
from milpipe.data.labels import positive_position
from milpipe.data.options import ReadOptions
from milpipe.data.roles import IDENTIFIER, SUBJECT_WORD, Roles, named_like
from milpipe.data.tables.cell_values import Cells, Labels
from milpipe.data.tables.covariates import covariates_by_bag
from milpipe.data.tables.events import event_cells
from milpipe.data.tables.splits import joint_split, report_validation_bags, split_names
from milpipe.errors import InputError, listing, option

_MOST_SPARE_COLUMNS = 50
_SAMPLE_ROWS = 2000
_FEW_KINDS = 20
_MISTYPED_SHARE = 0.05  # of the bags may disagree with themselves in a column that still describes whole bags


def bag_fields(cells: Cells, roles: Roles, ids: np.ndarray, codes: np.ndarray, options: ReadOptions) -> dict[str, Any]:
    """Return the fields of a `Dataset` that all rows of a bag must agree on: labels, covariates, groups and split.

    `codes` gives each row's position in `ids`, which are in order of first appearance.
    """
    first_rows = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(ids), dtype=codes.dtype))

    def per_bag(name: str, what: str, values: np.ndarray, which: np.ndarray, missing: Any = False) -> np.ndarray:
        """Return each bag's position in `values`."""
        same = np.unique(values, return_inverse=True)[1].astype(which.dtype)  # "1" and "1.0" are one label
        by_row = np.where(missing, -1, same)[which]
        if (differs := by_row[first_rows][codes] != by_row).any():
            row = int(np.argmax(differs))
            first_row = first_rows[codes[row]]
            here, first = (
                f"no {what}" if by_row[at] < 0 else f"the {what} {values.item(which[at])!r}" for at in (row, first_row)
            )
            advice = ""
            if what == "label":
                advice = f" If it is positive when any of its rows is, pass {option('combine_labels', 'any')}."
                if "features" in roles:
                    advice += f" If these label the instances, pass {option('instance_label', name)}."
            raise InputError(
                f"{cells.place(row)} has {here} in column {name!r}, but {cells.unit.lower()} "
                f"{cells.rows[first_row]} of the same bag has {first}. A bag has one {what}.{advice}"
            )
        return which[first_rows]

    fields: dict[str, Any] = {}
    labels = {name: found for name in roles.get("label", ()) if (found := cells.labels(name, options.target))}
    if labels:
        fields["y"], unlabelled = side_by_side(
            _any_positive(found, codes, name, options.positive)
            if options.combine_labels
            else found._replace(codes=per_bag(name, "label", *found))
            for name, found in labels.items()
        )
        fields["unlabelled"] = unlabelled if unlabelled.any() else None
        fields["label_names"] = tuple(labels) if len(labels) > 1 else None
    marks = [(name, role) for role in ("event", "censored") for name in roles.get(role, ())]
    if len(marks) > 1:
        raise InputError(f"{option('censored')} is the reverse of {option('event')}. Give one of them.")
    for name, role in marks:
        if np.ndim(fields.get("y", 0)) != 1:
            raise InputError(f"{option(role)} needs {option('time')}, with one column of times in the same table.")
        events, which, missing = event_cells(cells, name, role)
        own = per_bag(name, "event mark", events, which, missing)
        unlabelled = unlabelled | missing[own]
        fields |= {"events": events[own], "unlabelled": unlabelled if unlabelled.any() else None}
    if "covariates" in roles:
        fields["covariates"] = covariates_by_bag(cells, roles, codes)
    for name in roles.get("group", ()):
        values, which = cells.optional_ids(name)
        fields["groups"] = own_group_if_empty(values[per_bag(name, "group", values, which, values == "")], ids)
    splits: dict[str, np.ndarray] = {}
    for name in roles.get("split", ()):
        values, which = cells.ids(name) if len(roles["split"]) == 1 else cells.optional_ids(name)
        if not splits:
            report_validation_bags(values)
        values = split_names(values)
        splits[name] = values[per_bag(name, "split", values, which)]
    if splits:
        fields["split"] = joint_split(splits)
    return fields


def side_by_side(columns: Iterable[Labels]) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels, and where they are missing: as vectors for one column, and as matrices for several."""
    values, missing = zip(*((found.values[found.codes], found.missing[found.codes]) for found in columns), strict=True)
    return (values[0], missing[0]) if len(values) == 1 else (np.column_stack(values), np.column_stack(missing))


def _any_positive(labels: Labels, codes: np.ndarray, name: str, positive: Any) -> Labels:
    """Return each bag's label: positive if one of its rows is, else unknown if one is, and else negative."""
    classes = np.unique(labels.values)
    if len(classes) > 2:
        raise InputError(
            f"{option('combine_labels', 'any')} is for two classes, but column {name!r} has {listing(classes, most=6)}."
        )
    chosen = classes[positive_position(classes, positive, option("positive")) if len(classes) == 2 else 0]
    precedence = np.where(labels.missing, 1, 2 * (labels.values == chosen))
    order = np.argsort(precedence)
    strongest = np.zeros(codes.max() + 1, np.int64)
    np.maximum.at(strongest, codes, np.argsort(order)[labels.codes])
    return labels._replace(codes=order[strongest])


def worth_reading(unused: Iterable[str]) -> list[str]:
    """Choose the unused columns that are searched for subjects: of very many, the first and those named like ids."""
    return [
        name
        for position, name in enumerate(unused)
        if position < _MOST_SPARE_COLUMNS or named_like(name, IDENTIFIER, SUBJECT_WORD)
    ]


def bag_columns(cells: Cells, names: Iterable[str], codes: np.ndarray) -> dict[str, np.ndarray]:
    """Return those of the named columns that are constant within bags, as a text for each bag ("" for none)."""
    names = list(names)
    if not names:
        return {}
    # A column such as a row number is costly to encode, and the rows of the first bags are enough to rule it out.
    rows = np.flatnonzero(codes < np.searchsorted(np.bincount(codes).cumsum(), _SAMPLE_ROWS) + 1)[: 2 * _SAMPLE_ROWS]
    sample = replace(cells, table=cells.table.select(names).take(rows), bag=None)
    found = {}
    for name in names:
        with suppress(InputError):  # lists, free text with line breaks and the like are no ids
            if _one_per_bag(*sample.optional_ids(name), codes[rows])[1] <= 0.5:
                values, disagreeing = _one_per_bag(*cells.optional_ids(name), codes)
                if disagreeing <= _MISTYPED_SHARE:
                    found[name] = values
    return found


def instance_columns(cells: Cells, names: Iterable[str], order: np.ndarray | slice) -> dict[str, np.ndarray]:
    """Return those of the named columns that hold a few different values, as a text for each row in `order`."""
    found = {}
    for name in names:
        with suppress(InputError):
            sample = replace(cells, table=cells.table.select([name])[:_SAMPLE_ROWS], bag=None)
            if len(sample.distinct(name)[0]) <= max(_FEW_KINDS, len(sample.table) / 4):
                values, which = cells.optional_ids(name)
                found[name] = values[which[order]]
    return found


def _one_per_bag(values: np.ndarray, which: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a value of each bag, and the share of bags that hold more than one. Empty cells do not count."""
    filled = (values != "")[which]
    which, filled_codes = which[filled], codes[filled]
    chosen = np.full(codes.max() + 1, len(values))
    chosen[filled_codes] = which
    disagreeing = np.count_nonzero(np.bincount(filled_codes[chosen[filled_codes] != which]))
    return np.append(values, "")[chosen], disagreeing / len(chosen)
