"""Choosing among datasets, methods and metrics by name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog.storage.schema import Row
from milpipe.errors import InputError, unknown_name

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Filter:
    """Each takes names, comma-separated names or patterns with `*`; `datasets` also takes families, such as `musk`."""

    datasets: Names = None
    methods: Names = None
    metrics: Names = None

    def of_rows(self, rows: list[Row]) -> list[Row]:
        chosen = {column: matching(column, asked, (row[column] for row in rows)) for column, asked in self._asked()}
        kept = [row for row in rows if all(row[column] in names for column, names in chosen.items())]
        if not kept:
            raise InputError("No result meets all of these filters.")
        return kept

    def of_cells(self, cells: pa.Table) -> pa.Table:
        if not self._asked():
            return cells
        places = cells.group_by(["dataset", "method", "metric"], use_threads=False).aggregate([]).to_pylist()
        kept = self.of_rows(places)
        for column, _ in self._asked():
            cells = cells.filter(pc.is_in(cells[column], pa.array({row[column] for row in kept}, pa.string())))
        return cells

    def _asked(self) -> list[tuple[str, Sequence[str]]]:
        given = {"dataset": self.datasets, "method": self.methods, "metric": self.metrics}
        return [(column, [asked] if isinstance(asked, str) else asked) for column, asked in given.items() if asked]


def domain(dataset: str) -> str:
    """A registry dataset's family. Any other dataset is its own domain."""
    from milpipe.data.named.registry import entries

    return entries()[dataset].family if dataset in entries() else dataset


def matching(kind: str, asked: Sequence[str], names: Iterable[str]) -> set[str]:
    """The `names` that `asked` spells: in any letter case unless that is ambiguous, by wildcard, or by domain."""
    known, found = list(dict.fromkeys(names)), set()
    for text in asked:
        for name in [text] if text in known else filter(None, map(str.strip, text.split(","))):
            matches = [name] if name in known else [other for other in known if other.lower() == name.lower()]
            if len(matches) > 1:
                raise InputError(f"{name!r} could be {' or '.join(map(repr, matches))}: case matters here.")
            matches = matches or [other for other in known if fnmatchcase(other.lower(), name.lower())]
            matches = matches or [other for other in known if kind == "dataset" and domain(other) == name.lower()]
            if not matches:
                raise unknown_name(f"{kind} of this study", name, known)
            found.update(matches)
    return found
