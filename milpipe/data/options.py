"""The options that say how to read a dataset: keywords in Python, keys in study files, flags in commands."""

import codecs
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, field_validator

from milpipe.data.formats import FORMATS, TABLE_SUFFIXES
from milpipe.errors import InputError, option
from milpipe.sections import Section


def _as_sequence(value: Any) -> Any:
    if isinstance(value, str | int | PathLike):
        return (value,)
    return tuple(value) if hasattr(value, "tolist") else value  # a frame's `columns`, an array of names


Columns = Annotated[tuple[str, ...], BeforeValidator(_as_sequence)]
TargetKind = Literal["binary", "multiclass", "multilabel", "regression", "survival"]
WITHOUT_CLASSES = ("regression", "survival")
"""The kinds of target that have one number for each bag, and no probabilities, thresholds or class weights."""


def _optional(description: str) -> Any:
    """Return an option that is no part of a stored result's key unless it is given."""
    return Field(default=None, exclude_if=lambda value: value is None, description=description)


def _names_split_files(text: str, base: Path) -> bool:
    """Return whether `split` is a path. A column may be called `train/test`, or have the name of a folder."""
    if text.lower().endswith((*TABLE_SUFFIXES, "/")) or text.startswith(("/", "./", "../", "~/")):
        return True
    path = base / text
    return any(path.glob("*.csv")) or ("/" in text and path.parent.is_dir())


def _unless_given(description: str, default: Any = None) -> Any:
    """Return a field that is no part of a key unless it is given."""
    return Field(default=default, exclude_if=lambda value: value == default, description=description)


class ReadOptions(Section):
    """How to read a dataset. A column is given by its name, in any letter case, or by its number from 1."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)
    subject = "dataset"

    bag: str | None = Field(default=None, description="Column that names each row's bag.")
    label: Columns = Field(default=(), description="Column of bag labels; several for a multi-label task.")
    positive: bool | int | float | str | None = Field(default=None, description="The label of the positive class.")
    target: TargetKind | None = _unless_given(
        "binary, multiclass, multilabel or regression, where the labels do not tell."
    )
    time: str | None = _unless_given("Column of survival times. It takes the place of the label.")
    event: str | None = _unless_given("Column that is 1 where a survival time ended in the event, and 0 if censored.")
    censored: str | None = _unless_given("The reverse of 'event': 1 where the time is censored, and 0 for an event.")
    covariates: Columns = _unless_given("Columns known once per bag, such as age or sex, to learn from too.", ())
    group: Literal[False] | str | None = Field(
        default=None, description="Column whose bags must share a fold, or 'none'. Default: the subject column, if any."
    )
    split: str | Path | None = Field(
        default=None,
        description="Column of train/val/test marks or fold names, a glob of such columns, or CLAM's split files.",
    )
    instance: str | None = Field(default=None, description="Column of instance ids.")
    instance_label: Columns = Field(default=(), description="Column of true instance labels.")
    coordinates: Columns = Field(default=(), description="Columns, or the HDF5 array, of instance positions.")
    features: Columns = Field(default=(), description="Use only these columns as features: names or globs.")
    ignore: Columns = Field(default=(), description="Columns that are not features: names or globs.")
    labels: Annotated[tuple[Path, ...], BeforeValidator(_as_sequence)] = Field(
        default=(), description="A separate table of labels, keyed by bag. Two are joined on the column they share."
    )
    combine_labels: Literal["any"] | None = Field(
        default=None, description="'any': a bag whose rows differ in their labels is positive if one of them is."
    )
    file: str | None = Field(default=None, description="Column of the label table that names each file of a folder.")
    key: str | None = Field(
        default=None,
        description="The array in each HDF5 or .pt file, a MATLAB variable, or an AnnData layer or obsm embedding.",
    )
    normalise: Literal["counts", "arcsinh", "none"] | None = _optional(
        "The scale of cells: counts, arcsinh or none. Default: counts for raw counts, arcsinh for FCS files."
    )
    cofactor: PositiveFloat | None = _optional("The divisor under arcsinh. Default: 150, or 5 for mass cytometry.")
    missing: Literal["median"] | None = _optional("'median': fill gaps in a table's features from the training bags.")
    smiles: str | None = _optional("Column of SMILES. Each molecule becomes a bag of conformers.")
    conformers: PositiveInt | None = _optional("How many conformers of each molecule are generated. Default: 8.")
    image: str | None = _optional("Column of paths to pictures. Each becomes a bag of regions.")
    regions: Literal["patches", "blobs", "segments"] | None = _optional("patches (the default), blobs or segments.")
    regions_across: PositiveInt | None = _optional("Regions along a picture's longer side. Default: 12.")
    text: str | None = _optional("Column of texts. Each becomes a bag of overlapping passages.")
    passage_words: PositiveInt | None = _optional("The most words in a passage. Default: 50.")
    skip_unmatched: bool = Field(
        default=False, description="Go on without bags, files or label rows that have no partner."
    )
    format: str | None = Field(default=None, description="The format, where the file's suffix does not tell.")
    sheet: str | None = Field(default=None, description="The worksheet of an Excel file.")
    separator: str | None = Field(default=None, description="The character between cells, or 'tab'.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    encoding: str = Field(default="utf-8", description="Text encoding, such as cp1252 or utf-16. Default: utf-8.")

    def given(self) -> dict[str, Any]:
        """Return the reading options that differ from their defaults."""
        fields = ReadOptions.model_fields
        return {name: getattr(self, name) for name in fields if getattr(self, name) != fields[name].default}

    def only(self, *names: str) -> "ReadOptions":
        """Return the named options, with the others at their defaults."""
        return ReadOptions(**{name: getattr(self, name) for name in names})

    def without(self, *names: str) -> "ReadOptions":
        """Return the reading options, with the named ones at their defaults."""
        return self.only(*(name for name in self.given() if name not in names))

    def located(self, base: Path) -> Self:
        """Return the options with their paths taken from `base`. A `split` that names files becomes a `Path`."""
        found: dict[str, Any] = {"labels": tuple(base / path.expanduser() for path in self.labels)}
        if self.split is not None and (isinstance(self.split, Path) or _names_split_files(self.split, base)):
            found["split"] = base / Path(self.split).expanduser()
        return self.model_copy(update=found)

    def with_time_as_label(self) -> Self:
        """Return the options with `time` moved to `label`, as which its column is read."""
        if self.label:
            raise InputError(f"{option('time')} takes the place of {option('label')}. Give one of them.")
        return self.model_copy(update={"label": (self.time,), "time": None, "target": self.target or "survival"})

    def patterns(self, role: str) -> tuple[str, ...]:
        """Return the names, numbers or globs that are given for a role's columns."""
        value = getattr(self, role)
        if isinstance(value, Path):
            return ()
        return (value,) if isinstance(value, str) else value or ()

    @field_validator("split", mode="before")
    @classmethod
    def _one_pattern(cls, split: Any) -> Any:
        return ",".join(map(str, split)) if isinstance(split, list | tuple) else split

    @field_validator("group", mode="before")
    @classmethod
    def _no_groups(cls, group: Any) -> Any:
        return False if isinstance(group, str) and group.lower() == "none" else group

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is not None and name not in FORMATS:
            raise ValueError(f"choose from {', '.join(FORMATS)}")
        return name

    @field_validator("positive", mode="before")
    @classmethod
    def _plain_label(cls, label: Any) -> Any:
        return label.item() if getattr(label, "ndim", None) == 0 else label  # as taken from an array of labels

    @field_validator("target", mode="before")
    @classmethod
    def _known_target(cls, kind: Any) -> Any:
        spelt = kind and "".join(filter(str.isalpha, str(kind).lower()))
        if kind is not None and spelt not in get_args(TargetKind):
            raise ValueError(f"choose from {', '.join(get_args(TargetKind))}. To name a column, use 'label'")
        return spelt

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
            raise ValueError("give one ASCII character, or 'tab'")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a text encoding") from None
        return codecs.lookup(encoding).name.removesuffix("-sig")
