"""One Parquet file of a catalog. Its name holds its time, how often its rows were merged, and its checksum."""

import logging
import os
import re
import time
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from milpipe.catalog.storage import format_1
from milpipe.catalog.storage.schema import FORMAT_VERSION
from milpipe.errors import InputError
from milpipe.locations import is_remote, replacing, storage

BATCH_BYTES = 2**27  # of decoded rows held at once
_NAME = re.compile(r"\d{19}-[0-9a-f]{8}-g\d-[0-9a-f]{8}\.parquet")
log = logging.getLogger(__name__)


def listing(folder: Path) -> list[Path]:
    """Return the catalog files in a folder, newest first."""
    with storage(folder.parent):
        files = [file for file in folder.glob("*.parquet") if _NAME.fullmatch(file.name)]
    return sorted(files, key=lambda file: file.name, reverse=True)


def time_ns(file: Path) -> int:
    """Return when a file was written."""
    return int(file.name[:19])


def generation(file: Path) -> int:
    """Return how often a file's rows have been merged."""
    return int(file.name.split("-")[2].removeprefix("g"))


def write(folder: Path, table: pa.Table, generation: int = 0, at_ns: int | None = None) -> None:
    """Write a new file into `folder`. It appears whole or not at all."""
    sink = pa.BufferOutputStream()
    repetitive = [field.name for field in table.schema if field.type == pa.string() and field.name != "key"]
    repetitive += [f"{name}.list.element" for name in ("classes", "bag_ids", "bag_groups", "truth", "estimates")]
    options = {"use_dictionary": repetitive, "dictionary_pagesize_limit": 2**26}
    options["use_byte_stream_split"] = ["instance_scores.list.element"]  # halves the time to decode them
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True, write_statistics=False, **options)
    data = sink.getvalue()
    name = f"{at_ns or time.time_ns()}-{uuid4().hex[:8]}-g{generation}-{zlib.crc32(data):08x}.parquet"
    with storage(folder.parent), replacing(folder / name) as file:
        file.write(data)
        if generation and not is_remote(folder):  # its sources are about to go, so it must survive a power cut
            file.flush()
            os.fsync(file.fileno())


def remove(files: Iterable[Path]) -> None:
    for file in files:
        with storage(file.parent):
            file.unlink(missing_ok=True)


def read(file: Path, schema: pa.Schema) -> pa.Table | None:
    """Return the columns of `schema` in today's format, or None if any part of the file is damaged.

    Columns that the file lacks are null, so adding one needs no new format.
    """
    data = file.read_bytes()
    try:
        if zlib.crc32(data) != int(file.stem[-8:], 16):
            raise ValueError("wrong checksum")
        coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        parquet = pq.ParquetFile(pa.BufferReader(data), read_dictionary=coded)
        metadata = {key: value for key, value in parquet.metadata.metadata.items() if key.startswith(b"milpipe")}
        version = int(metadata[b"milpipe.catalog"])
        if version <= FORMAT_VERSION:
            sources = [old for name in schema.names for old in format_1.SOURCES.get(name, ())] if version == 1 else []
            table = parquet.read(list(dict.fromkeys(schema.names + sources)), use_threads=False)
            columns = dict(zip(table.column_names, table.columns, strict=True))
            if sources:
                columns |= format_1.upgrade(table)
            nulls = {field.name: pa.nulls(len(table), field.type) for field in schema if field.name not in columns}
            return pa.table(columns | nulls, schema=schema.with_metadata(metadata | (schema.metadata or {})))
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        _report_damage(str(file))
        return None
    raise InputError(f"{file} has catalog format {version}; this milpipe reads up to {FORMAT_VERSION}. Upgrade it.")


def rows(table: pa.Table, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Yield each row's values in these columns."""
    return zip(*(table[name].to_pylist() for name in columns), strict=True)


def read_each(files: Iterable[Path], schema: pa.Schema) -> Iterator[tuple[Path, pa.Table]]:
    """Yield each file with its rows, skipping those that are damaged or that a compaction has since removed."""
    for file in files:
        with storage(file):
            try:
                table = read(file, schema)
            except FileNotFoundError:
                continue
        if table is not None:
            yield file, table


def read_all(folder: Path, schema: pa.Schema) -> Iterator[tuple[Path, pa.Table]]:
    """Yield every row that was there at the start. Rows that a compaction moves meanwhile are found in its output."""
    seen: set[str] = set()
    files = listing(folder)
    while files:
        yield from read_each(files, schema)
        seen.update(file.name for file in files)
        files = [file for file in listing(folder) if generation(file) and file.name not in seen]


def in_batches(tables: Iterable[tuple[Path, pa.Table]]) -> Iterator[tuple[Collection[Path], pa.Table]]:
    """Concatenate tables into batches of about `BATCH_BYTES`, and yield each with the files it came from."""
    batch: dict[Path, pa.Table] = {}
    size = 0
    for file, table in tables:
        batch[file] = table
        size += table.get_total_buffer_size()
        if size >= BATCH_BYTES:
            yield batch.keys(), pa.concat_tables(batch.values())
            batch, size = {}, 0
    if batch:
        yield batch.keys(), pa.concat_tables(batch.values())


@cache
def _report_damage(file: str) -> None:
    log.warning("%s is damaged and is ignored. `milpipe run` recomputes what it held; you can delete it.", file)
