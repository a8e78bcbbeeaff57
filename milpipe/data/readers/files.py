"""Which files make up a dataset and which format they are in, found without parsing them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from milpipe.data.options import ReadOptions
from milpipe.errors import InputError

TABLE_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"}
BAG_SUFFIXES = (".npy", ".h5", ".hdf5")
_FORMATS = TABLE_SUFFIXES | {".xlsm": "xlsx", ".arff": "arff", ".mat": "mat", ".npz": "npz", ".svm": "sparse"}
_SIDE_FILES = {".data": ".names", ".arff": ".xml"}
PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
_ADVICE = {
    **dict.fromkeys(PICKLE_SUFFIXES, "is a pickle, which can run code when read. Save it as .npz, .npy or Parquet"),
    **dict.fromkeys(BAG_SUFFIXES, "holds one bag at most. Give the folder that has one such file per bag"),
    **dict.fromkeys((".xls", ".ods", ".numbers"), "is in a spreadsheet format that is not read. Save it as .xlsx"),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zip", ".zst"), "is compressed. Unpack it first"),
    **dict.fromkeys((".json", ".jsonl"), "is JSON. Save it as CSV or Parquet, one row per instance"),
    ".names": "only describes a C4.5 dataset. Give the .data file",
}


def format_of(path: Path, options: ReadOptions) -> str:
    """The format that the option or the name gives; "text" where only the content can tell."""
    require(path)
    if path.is_dir():
        found = "zarr" if (path / "zarr.json").exists() or path.suffix == ".zarr" else "folder"
        if options.format not in (None, found):
            raise InputError(f"{path} is a folder, not a {options.format} file.")
        return found
    if options.format is None and path.suffix.lower() in _ADVICE:
        raise InputError(f"{path} {_ADVICE[path.suffix.lower()]}.")
    return options.format or _FORMATS.get(path.suffix.lower(), "text")


def files_of(path: Path, options: ReadOptions) -> list[Path]:
    """Every file that reading `path` depends on."""
    kind = format_of(path, options)
    if kind == "zarr":
        found = sorted(file for file in path.rglob("*") if file.is_file())
    elif kind == "folder":
        found = files_in(path, BAG_SUFFIXES)
    else:
        found = [path]
    extras = [side_file(path), label_table_of(path, options) if kind == "folder" else options.labels]
    return found + [require(file) for file in extras if file is not None]


def require(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    return path


def side_file(path: Path) -> Path | None:
    """The .names of a C4.5 file, or the .xml of a multi-label ARFF file."""
    suffix = _SIDE_FILES.get(path.suffix.lower())
    candidates = [path.with_suffix(suffix), path.with_suffix(suffix.upper())] if suffix else []
    return next((file for file in candidates if file.is_file()), None)


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Files with these suffixes, less the hidden ones and lock files that desktops leave."""
    visible = (file for file in folder.iterdir() if not file.name.startswith((".", "~$")))
    return sorted(file for file in visible if file.suffix.lower() in suffixes)


def label_table_of(folder: Path, options: ReadOptions) -> Path | None:
    """The table named by `labels`, else the only table in the folder."""
    if options.labels is not None:
        return options.labels
    tables = files_in(folder, tuple(TABLE_SUFFIXES))
    if len(tables) > 1 and files_in(folder, BAG_SUFFIXES):
        raise InputError(f"{folder} holds several tables. Pass --labels with the one that has the labels.")
    return tables[0] if tables else None


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        raise wrong_encoding(encoding) from None


def wrong_encoding(encoding: str) -> InputError:
    return InputError(
        f"The file is not {encoding.upper()} text. Save it as UTF-8, or pass --encoding "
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
        raise InputError(f"{source}: {error}") from error.__cause__
