"""Which files make up a dataset and which format they are in, found without parsing them."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from milpipe.data.formats import (
    ARRAY_SUFFIXES,
    BAG_SUFFIXES,
    FCS_SUFFIXES,
    FORMAT_OF_SUFFIX,
    FORMATS,
    TABLE_SUFFIXES,
    TENSOR_SUFFIXES,
    TEXT_FORMATS,
)
from milpipe.data.options import ReadOptions
from milpipe.errors import InputError, Question, listing, option

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
PARQUET_METADATA_KEY = b"milpipe"
_CONTROL_BYTES = rb"[\x01-\x08\x0e-\x19]"  # in no text of single bytes
_SIDE_FILES = {".data": ".names", ".arff": ".xml"}
_ADVICE = {
    **dict.fromkeys(PICKLE_SUFFIXES, "is a pickle, which can run code when read. Save it as .npz, .npy or Parquet"),
    **dict.fromkeys(BAG_SUFFIXES, "holds one bag at most. Give the folder that has one such file per bag"),
    **dict.fromkeys((".xls", ".ods", ".numbers"), "is in a spreadsheet format that is not read. Save it as .xlsx"),
    **dict.fromkeys(
        (".gz", ".bz2", ".xz", ".zip", ".zst"), "is compressed. Unpack it first: only text is read from .gz"
    ),
    **dict.fromkeys((".json", ".jsonl"), "is JSON. Save it as CSV or Parquet, one row per instance"),
    ".names": "only describes a C4.5 dataset. Give the .data file",
}


def format_of(path: Path, options: ReadOptions) -> str | None:
    """Return the format that the option or the name gives, or None for a text file whose content must tell."""
    if require(path).is_dir():
        found = "zarr" if (path / "zarr.json").exists() or path.suffix == ".zarr" else "folder"
        if options.format not in (None, found):
            raise InputError(f"{path} is a folder, not a {options.format} file.")
        return found
    suffix = unzipped_name(path).suffix.lower()
    if options.format is None and suffix in _ADVICE:
        raise InputError(f"{path} {_ADVICE[suffix]}.")
    kind = options.format or FORMAT_OF_SUFFIX.get(suffix)
    if is_gzipped(path) and kind is not None and kind not in TEXT_FORMATS:
        raise InputError(f"{path} {_ADVICE['.gz']}.")
    return kind


def is_gzipped(path: Path) -> bool:
    """Return whether a file is named as one that gzip has compressed."""
    return path.suffix.lower() == ".gz"


def unzipped_name(path: Path) -> Path:
    """Return the path without any `.gz`, so that its suffix tells the format."""
    return path.with_suffix("") if is_gzipped(path) else path


def files_of(path: Path, options: ReadOptions) -> list[Path]:
    """Return every file that reading `path` depends on."""
    kind = format_of(path, options)
    if kind == "zarr":
        found = sorted(file for file in path.rglob("*") if file.is_file())
    elif kind == "folder":
        found = bag_files(path)
        found += [*filter(None, map(index_file, found)), *([] if options.labels else tables_in(path))]
    else:
        found = [path]
    return [*found, *filter(None, [side_file(path)]), *tables_of(options)]


def tables_of(options: ReadOptions) -> list[Path]:
    """Return the label tables and split files that the options name."""
    return [*map(require, options.labels), *(split_files(options.split) if isinstance(options.split, Path) else ())]


def split_files(path: Path) -> list[Path]:
    """Return a split file, or those of a folder in the order of their numbers. CLAM's summaries are passed over."""
    if not require(path).is_dir():
        return [path]
    found = [file for file in files_in(path, TABLE_SUFFIXES) if not re.search("_(bool|descriptor)$", file.stem)]
    if not found:
        raise InputError(f"{path} holds no split files, such as splits_0.csv.")
    return sorted(found, key=lambda file: (len(file.stem), file.stem))


def bag_files(folder: Path) -> list[Path]:
    """Return the files of a folder that each hold a bag. Beside arrays, PyTorch files are copies or checkpoints."""
    return files_in(folder, ARRAY_SUFFIXES) or files_in(folder, TENSOR_SUFFIXES) or files_in(folder, FCS_SUFFIXES)


def index_file(bag_file: Path) -> Path | None:
    """Return the file of coordinates that slideflow writes beside a bag, if it is there."""
    index = bag_file.with_suffix(".index.npz")
    return index if index.is_file() else None


def require(path: Path) -> Path:
    """Return `path`, which must exist."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    return path


def side_file(path: Path) -> Path | None:
    """Return the .names of a C4.5 file, or the .xml of a multi-label ARFF file, if it is there."""
    path = unzipped_name(path)
    suffix = _SIDE_FILES.get(path.suffix.lower())
    candidates = [path.with_suffix(suffix), path.with_suffix(suffix.upper())] if suffix else []
    return next((file for file in candidates if file.is_file()), None)


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files with these suffixes, less the hidden files and lock files that desktops leave."""
    visible = (file for file in folder.iterdir() if not file.name.startswith((".", "~$")))
    return sorted(file for file in visible if file.suffix.lower() in suffixes)


def tables_in(folder: Path) -> list[Path]:
    """Return the files of a folder that could be its label table: all tables but milpipe's own outputs."""
    return [path for path in files_in(folder, TABLE_SUFFIXES) if not _is_output(path)]


def label_table_in(folder: Path) -> Path | None:
    """Return the only table in a folder, or None if it has none."""
    tables = tables_in(folder)
    if len(tables) > 1 and bag_files(folder):
        names = listing(table.name for table in tables)
        raise InputError(
            f"{folder} holds the tables {names}. Pass {option('labels')} with the one that has the labels, or with "
            "two to join them."
        )
    return tables[0] if tables else None


def _is_output(table: Path) -> bool:
    """Return whether a table is a converted dataset, or begins with the columns that `milpipe predict` writes."""
    names: list[str] = []
    kind = FORMAT_OF_SUFFIX[table.suffix.lower()]
    # Each library is imported only for its format, since every command imports this module.
    with suppress(InputError), parsing(kind):  # a damaged table is reported when it is read
        if kind == "parquet":
            from pyarrow import parquet

            schema = parquet.read_schema(table)
            if PARQUET_METADATA_KEY in (schema.metadata or {}):
                return True
            names = schema.names
        elif kind == "xlsx":
            import openpyxl

            with table.open("rb") as book:
                names = list(map(str, next(openpyxl.load_workbook(book, read_only=True).worksheets[0].values)))
        else:
            with open_text(table, "utf-8") as file:
                names = next(csv.reader([file.readline(10_000).replace("\t", ",")]))
    has_scores = any(name.partition("_")[0] == "score" for name in names)
    of_groups = names[1:2] == ["prediction"] and "n_bags" in names[-2:]
    return has_scores and (of_groups or names[:2] in (["bag", "prediction"], ["bag", "instance"]))


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file, plain or gzipped, with a clear error if it is in another encoding."""
    try:
        with _opener(path)(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        raise not_text(path, encoding) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The file is damaged, cut short or not gzip ({error}).") from None


def _opener(path: Path) -> Any:
    return gzip.open if is_gzipped(path) else open


def not_text(path: Path, encoding: str) -> InputError:
    """Return the error for a file that is not text in `encoding`: it is binary, or text in another one."""
    with parsing("gzip"), _opener(path)(path, "rb") as file:
        head = file.read(2**16)
    if re.search(_CONTROL_BYTES, head) and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        suffixes = ", ".join(format.suffixes[0] for format in FORMATS.values() if format.suffixes)
        return InputError(
            f"The file is binary, and not named as one of the formats that are read: {suffixes}, C4.5 (.data) and "
            f"KEEL (.dat), text files also as .gz; or a folder with a .npy, .h5, .pt or .fcs file for each bag. If "
            f"it is one of those, rename it or pass {option('format')}."
        )
    return InputError(
        f"The file is not {encoding.upper()} text. Save it as UTF-8, or pass {option('encoding')} "
        "(Windows programs write cp1252 or utf-16)."
    )


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Report a library's failure as a damaged file: on bad bytes, binary parsers raise nearly every error type."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"The file is damaged, cut short or not {kind} ({reason}).") from error


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name in front of the errors raised while reading it."""
    try:
        yield
    except InputError as error:
        raise (Question if isinstance(error, Question) else InputError)(f"{source}: {error}") from error.__cause__
