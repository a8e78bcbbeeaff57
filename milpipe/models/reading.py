"""Reading a model's data, which may be a path, a dataset's name, a data frame, a `Dataset` or bare bags."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from milpipe.bags import as_bags
from milpipe.data.checks.review import without_unlabelled
from milpipe.data.checks.subjects import with_subjects_as_groups
from milpipe.data.dataset import Dataset
from milpipe.data.layout import Layout
from milpipe.data.readers.read import Reader, read_bags
from milpipe.data.source import DataSource, one_source
from milpipe.errors import InputError, option


def training_data(data: Any, reading: dict[str, Any]) -> Dataset:
    """Return the dataset to train on, read with the keywords `reading`. A `Dataset` without any is used as it is."""
    if _is_bare_bags(data):
        raise InputError("Bags need their labels: give milpipe.Dataset(milpipe.Bags.from_list(bags), y).")
    if (source := _source(data, reading)) is not None:
        return source.load()
    return data if isinstance(data, Dataset) and not reading else read_bags(data, **reading)


def new_data(data: Any, reading: dict[str, Any], layout: Layout, labelled: bool) -> Dataset:
    """Return data to predict or, if `labelled`, to score, with the model's features in its order. Nothing is asked."""
    if _is_bare_bags(data):
        return replace(layout, features=None).lined_up(Dataset(as_bags(data)))
    layout, source = replace(layout, labelled=labelled), _source(data, reading)
    if source is None:
        reader = Reader.of(reading, layout)
        dataset, group = reader.read(data), reader.options.group
    elif source.test is None:
        dataset, group = source.read(layout), source.group
    else:
        raise InputError(f"{option('test')} is for fitting. Give that file as the data.")
    if labelled and group is None and dataset.groups is None and not dataset.reviewed:
        dataset = with_subjects_as_groups(dataset, features={}, confirmed=set(), ask=False)
    return layout.lined_up(without_unlabelled(dataset) if labelled else dataset)


def input_files(data: Any, reading: dict[str, Any]) -> list[Path]:
    """Return the files that the data is read from, which no output may replace."""
    source = _source(data, reading)
    return [] if source is None else list(source.inputs())


def _is_bare_bags(data: Any) -> bool:
    return not isinstance(data, Dataset | DataSource | str | PathLike) and not hasattr(data, "columns")


def _source(data: Any, reading: dict[str, Any]) -> DataSource | None:
    """Return the data as a `DataSource`, or None if part of it is in memory."""
    if isinstance(data, DataSource):
        return data
    on_disk = isinstance(data, str | PathLike) and not Reader.of({"labels": reading.get("labels")}).label_frames
    return one_source(data, reading) if on_disk else None
