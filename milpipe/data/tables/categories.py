"""Columns of categories, which become a 0/1 feature for each value: `cell_type` gives `cell_type=B`, `cell_type=T`."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from milpipe.data import limits
from milpipe.data.tables.cell_values import Cells
from milpipe.errors import InputError, listing, option

logger = logging.getLogger(__name__)

Categories: TypeAlias = Mapping[str, tuple[str, ...]]
"""The values of each column of categories, by the column's name."""

MOST_CATEGORIES = 1000


def values_in(cells: Cells, name: str) -> tuple[str, ...]:
    """Return the sorted values of a column, less those that say that the value is missing."""
    return tuple(sorted(set(cells.optional_ids(name)[0].tolist()) - {""}))


def categories_among(features: Sequence[str], columns: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Return the categories that features are named after, for those of them that are not `columns` themselves."""
    found: dict[str, tuple[str, ...]] = {}
    for feature in features:
        sources = [feature[:at] for at, mark in enumerate(feature) if mark == "=" and feature[:at] in columns]
        if sources and feature not in columns:
            found[sources[-1]] = (*found.get(sources[-1], ()), feature[len(sources[-1]) + 1 :])
    return found


def one_hot(cells: Cells, features: Sequence[str], categories: Categories) -> tuple[Cells, tuple[str, ...]]:
    """Return the cells with a column for each category, and the features with those in their column's place."""
    indicators: dict[str, pa.Array] = {}
    for name, known in categories.items():
        if len(known) > MOST_CATEGORIES:
            raise InputError(
                f"Column {name!r} has {len(known):,} different texts, and a column of categories may have "
                f"{MOST_CATEGORIES:,}. Leave it out of {option('features')}."
            )
        limits.check_memory(len(cells.table) * len(known) * 8)
        values, which = cells.distinct(name)
        texts = values.to_numpy(zero_copy_only=False)
        if unseen := sorted(set(values_in(cells, name)).difference(known)):
            logger.warning("Column %r has categories that are not known, and count as none: %s.", name, listing(unseen))
        indicators |= {f"{name}={value}": pa.array((texts == value).astype(np.float32)[which]) for value in known}
    if taken := indicators.keys() & set(cells.table.column_names):
        raise InputError(f"A category would get the name of the column {listing(sorted(taken))}. Rename that column.")
    table = pa.table([*cells.table.columns, *indicators.values()], names=[*cells.table.column_names, *indicators])
    spread = ([f"{name}={value}" for value in categories[name]] if name in categories else [name] for name in features)
    return replace(cells, table=table), tuple(name for names in spread for name in names)
