"""The many ways to give a model its data."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from milpipe.bags import as_bags
from milpipe.data.dataset import Dataset
from milpipe.data.layout import Layout
from milpipe.data.named.registry import knows, one_dataset
from milpipe.data.options import ReadOptions
from milpipe.data.readers.read import read_bags, read_quietly, read_source
from milpipe.data.source import DataSource, name_or_path, parse_sources
from milpipe.errors import InputError


def is_source(data: Any) -> bool:
    """As opposed to bare bags."""
    return isinstance(data, Dataset | DataSource | str | PathLike) or hasattr(data, "columns")


def training_data(data: Any, reading: dict[str, Any]) -> Dataset:
    if not is_source(data):
        raise InputError("Bags need their labels: give milpipe.Dataset(milpipe.Bags.from_list(bags), y).")
    source = _source(data, reading)
    if source is not None:
        return read_source(source)
    return data if isinstance(data, Dataset) and not reading else read_bags(data, **reading)


def new_data(data: Any, reading: dict[str, Any], layout: Layout, labelled: bool) -> Dataset:
    """With the features that `layout` names, in its order."""
    if not is_source(data):
        return replace(layout, features=None).lined_up(Dataset(as_bags(data)))
    layout, source = replace(layout, labelled=labelled), _source(data, reading)
    if source is not None and source.test is not None:
        raise InputError("--test is for fitting. Give that file as the data.")
    if source is not None:
        return layout.lined_up(read_source(source, layout))
    reading = dict(reading)
    label_frame = None if isinstance(reading.get("labels"), str | PathLike) else reading.pop("labels", None)
    return layout.lined_up(read_quietly(data, ReadOptions.parse(reading), label_frame, layout))


def _source(data: Any, reading: dict[str, Any]) -> DataSource | None:
    """None where part of the data is in memory."""
    if isinstance(data, DataSource):
        return data
    if not isinstance(data, str | PathLike) or not isinstance(reading.get("labels"), str | PathLike | None):
        return None
    if isinstance(data, str) and knows(data):
        one_dataset(data)
    place = name_or_path(data, Path()) if isinstance(data, str) else {"path": data}
    return parse_sources(place | reading, Path())[0]
