"""Tables of predictions as CSV or Parquet."""

import logging
import re
import sys
from collections.abc import Iterator

import pyarrow as pa

from milpipe.catalog.formats import csv_lines, plain_csv, spreadsheet_safe
from milpipe.locations import location, replacing, storage

log = logging.getLogger(__name__)

_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")
_ROWS_PER_WRITE = 2**14


def write_table(table: pa.Table, name: str | None) -> None:
    """As Parquet if the name says so, and else as CSV. None is standard output."""
    if name is None:
        sys.stdout.writelines(_csv_blocks(table))
        return
    place = location(name)
    with storage(place), replacing(place) as file:
        if name.lower().endswith((".parquet", ".pq")):
            from pyarrow import parquet

            parquet.write_table(table, file)
        else:
            file.writelines(block.encode() for block in _csv_blocks(table))
    log.info("Wrote %s rows to %s.", f"{len(table):,}", name)


def _csv_blocks(table: pa.Table) -> Iterator[str]:
    escapes = [_escapes(column) for column in table.columns]
    if changed := next(iter(escapes[0]), None):
        advice = "so that no spreadsheet runs them. A .parquet output keeps them as they are."
        log.warning("Ids such as %r get a leading apostrophe, %s", changed, advice)
    yield csv_lines([table.column_names])
    for batch in table.to_batches(_ROWS_PER_WRITE):
        columns = [column.to_numpy(zero_copy_only=False).tolist() for column in batch.columns]
        written = (map(own.get, cells, cells) if own else cells for own, cells in zip(escapes, columns, strict=True))
        yield plain_csv(zip(*written, strict=True))


def _escapes(column: pa.ChunkedArray) -> dict[str, str]:
    """The texts that must be written otherwise. An id such as -7 is no formula, and stays as it is."""
    texts = column.unique().to_pylist() if pa.types.is_string(column.type) else []
    return {
        text: safe for text in texts if (safe := spreadsheet_safe(text)) != text and not _SIGNED_NUMBER.fullmatch(text)
    }
