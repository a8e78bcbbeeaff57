"""From a table with a molecule, a picture or a text in each row to a `Dataset` of their bags."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.data.dataset import Dataset
from milpipe.data.formats import MAKERS
from milpipe.data.options import ReadOptions
from milpipe.data.roles import ROLES, named_like, plain
from milpipe.data.tables.cell_values import Cells, Table, as_text
from milpipe.data.tables.columns import match
from milpipe.errors import InputError, listing, option

if TYPE_CHECKING:
    from milpipe.data.makers.base import MadeBag, Maker

logger = logging.getLogger(__name__)

_ID_NAME = r"(.* )?id|name|title|(molecule|compound|document|image|file) ?name"
_MOST_LISTED = 20
_LONGEST_ID = 500


@dataclass(frozen=True)
class Inputs:
    """A table's raw inputs.

    Attributes
    ----------
    kind : {"smiles", "image", "text"}
    column : str
        The column that they are from.
    cells : Cells
        The whole table.
    values : sequence
        What the maker takes, for each row.
    """

    kind: str
    column: str
    cells: Cells
    values: Sequence[Any]

    @classmethod
    def in_table(cls, table: Table, options: ReadOptions, folder: Path) -> Self | None:
        """Return the inputs that the options name, if any. Paths are taken from `folder`."""
        asked = options.only(*MAKERS).given()
        for kind, about in MAKERS.items():
            if kind not in asked and (stray := options.only(*about.parameters).given()):
                raise InputError(f"{option(next(iter(stray)))} goes with {option(kind)}.")
        if len(asked) > 1:
            raise InputError(f"Bags are made from one column. Choose among {', '.join(map(option, asked))}.")
        if not asked:
            return None
        ((kind, pattern),) = asked.items()
        column, *more = match([pattern], table.names, kind)
        if more:
            raise InputError(f"{option(kind)} takes one column, but matches {listing([column, *more])}.")
        cells = table.read(list(table.names), []).without_blank_rows(column)
        if not len(cells.table):
            raise InputError("The table has no rows of data.")
        values = as_text(cells.table[column]).to_pylist()
        if kind == "image":
            values = [folder / Path(value).expanduser() for value in values]
        return cls(kind, column, cells, values)

    def table(self, options: ReadOptions) -> Table:
        """Return the table with the row's position as its only feature. Without a column of bags, each row is one."""
        table = self.cells.table
        if options.bag is None and not any(plain(name) in _BAG_NAMES for name in table.column_names):
            table = table.append_column("bag", self._row_names())
        if self.column != options.bag:
            table = table.drop_columns(self.column)
        positions = np.arange(len(table), dtype=float)[:, None]
        return Table.of(replace(self.cells, table=table), {"left_out": tuple(table.column_names)}, positions)

    def _row_names(self) -> pa.Array:
        """Return a column of distinct ids, or else the distinct SMILES or paths, or else the rows' numbers from 1."""
        names = [name for name in self.cells.table.column_names if named_like(name, _ID_NAME) and name != self.column]
        for name in names + ([] if self.kind == "text" else [self.column]):
            texts = as_text(self.cells.table[name]).to_pylist()
            if len(set(texts)) == len(texts) and all(
                0 < len(text) < _LONGEST_ID and text.isprintable() for text in texts
            ):
                return pa.array(texts, pa.string())
        return pa.array(map(str, range(1, len(self.values) + 1)), pa.string())

    def maker(self, options: ReadOptions, trained: "Maker | None") -> "Maker":
        """Return the maker of the training data, or else a new one that the options set up."""
        kind = MAKERS[self.kind]
        made_by = resolve_name(f"milpipe.data.makers.{kind.maker}")
        settings = options.only(*kind.parameters).given()
        if trained is None:
            parameters = {kind.parameters[name]: value for name, value in settings.items()}
            if self.kind == "text":
                parameters["use_idf"] = False  # `Preprocessing` weighs the words within each fold
            return made_by(**parameters).fit(self.values)
        if not isinstance(trained, made_by):
            raise InputError(f"The model was not trained with {option(self.kind)}.")
        for name, value in settings.items():
            if value != (own := getattr(trained, kind.parameters[name])):
                raise InputError(f"The model makes its bags with {option(name, own)}.")
        return trained

    def made(self, rows: Dataset, maker: "Maker") -> Dataset:
        """Return the dataset of `table`, with each row replaced by its instances. Rows that give none are listed."""
        positions = rows.bags.instances[:, 0].astype(int).tolist()
        outcomes = maker.make([self.values[position] for position in positions])
        parts = [outcome for outcome in outcomes if not isinstance(outcome, InputError)]
        if failures := [
            self._failure(at, why) for at, why in zip(positions, outcomes, strict=True) if isinstance(why, InputError)
        ]:
            listed = "; ".join(failures[:_MOST_LISTED]) + ("; …" if failures[_MOST_LISTED:] else ".")
            if not parts:
                raise InputError(f"No row gives a bag: {listed}")
            logger.warning(
                "No bag can be made of %s of %s rows: %s", f"{len(failures):,}", f"{len(positions):,}", listed
            )
        counts = np.array([0 if isinstance(one, InputError) else one.instances.shape[0] for one in outcomes])
        sizes = np.add.reduceat(counts, rows.bags.offsets[:-1])
        kept = rows.select(np.flatnonzero(sizes))
        repeats = counts[rows.bags.rows_of(np.flatnonzero(sizes))]
        instances = Bags.from_list([part.instances for part in parts]).instances
        fields: dict[str, Any] = {
            name: np.repeat(values, repeats, axis=0) for name, values in kept.arrays().items() if name in _PER_ROW
        }
        fields |= _instance_fields(parts)
        if parts[0].slide is not None:
            kept = replace(kept, columns=kept.columns | {"coordinates": ("x", "y")})
            fields |= self._pictures(parts, kept.bags.ids, np.compress(counts > 0, positions))
        made_up = {"bag"}.difference(self.cells.table.column_names)  # new data need not have that column
        roles = {role: names for role, names in kept.columns.items() if not made_up.intersection(names)}
        return replace(
            kept,
            bags=Bags(instances, offsets_from_sizes(sizes[sizes > 0]), kept.bags.ids),
            feature_names=tuple(maker.get_feature_names_out()),
            columns=roles | {self.kind: (self.column,)},
            instance_columns={name: np.repeat(values, repeats) for name, values in kept.instance_columns.items()},
            reading={self.kind: self.column, "needs_idf": self.kind == "text"},
            maker=maker,
            failed={str(rows.bags.ids[at]): at for at in np.flatnonzero(sizes == 0).tolist()},
            **fields,
        )

    def _failure(self, position: int, why: Exception) -> str:
        text = as_text(self.cells.table[self.column][position : position + 1])[0].as_py()
        return (
            f"{self.cells.unit.lower()} {self.cells.rows[position]} ({listing([text])}), since {str(why).rstrip('.')}"
        )

    def _pictures(self, parts: list["MadeBag"], ids: np.ndarray, positions: np.ndarray) -> dict[str, Any]:
        """Return the fields that heatmaps need. In a bag of several pictures, a region is named after its own."""
        if len(parts) == len(ids):
            return {"slides": dict(zip(ids.tolist(), (part.slide for part in parts), strict=True))}
        names = np.array(as_text(self.cells.table[self.column]).to_pylist(), object)[positions]
        slides = dict(zip(names, (part.slide for part in parts), strict=True))
        return {"slides": slides, "instance_ids": np.repeat(names, [len(part.instances) for part in parts])}


_BAG_NAMES = " ".join(ROLES["bag"].usual_names).split()
_PER_ROW = [role.field for role in ROLES.values() if role.per == "instance"]


def _instance_fields(parts: list["MadeBag"]) -> dict[str, Any]:
    """Return the fields of a `Dataset` that the maker fills for each instance."""
    fields: dict[str, Any] = {}
    if parts[0].ids is not None:
        fields["instance_ids"] = np.fromiter((one for part in parts for one in part.ids or ()), object)
    if parts[0].origins is not None:
        fields["origins"] = np.fromiter((one for part in parts for one in part.origins or ()), object)
    if parts[0].coordinates is not None:
        fields["coordinates"] = np.concatenate([np.asarray(part.coordinates, float).round(1) for part in parts])
    return fields
