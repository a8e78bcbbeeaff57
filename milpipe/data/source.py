"""One entry of a study's `datasets:`. Importing this module and listing files stay cheap: nothing is parsed."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from milpipe.data.named import registry
from milpipe.data.named.generators import GENERATORS, configure
from milpipe.data.options import ReadOptions
from milpipe.data.readers.files import files_of
from milpipe.errors import InputError, unknown_name

if TYPE_CHECKING:
    from milpipe.data.dataset import Dataset

READER_VERSION = 2
"""Raise this whenever the same files, options or generator parameters would load differently."""


class DataSource(ReadOptions):
    """A file with its reading options, a dataset of the registry, or a generator with its parameters."""

    name: str | None = Field(default=None, description="A dataset of the registry; else the name to report.")
    path: Path | None = Field(default=None, description="The file or folder.")
    test: Path | None = Field(default=None, description="A second file, whose bags are the test set.")
    generator: str | None = Field(default=None, description="The generator that makes the bags.")
    params: dict[str, Any] = Field(default={}, description="The generator's parameters.")

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @model_validator(mode="before")
    @classmethod
    def _spell_out_generator(cls, keys: Any) -> Any:
        """With every parameter filled in, so that equal datasets have equal keys and a new default changes them."""
        if not isinstance(keys, dict) or keys.get("path") is not None:
            return keys
        name, generator, params = keys.get("name"), keys.get("generator"), keys.get("params", {})
        if generator is None and isinstance(name, str) and name.lower() in GENERATORS:
            generator = name = name.lower()
        if not isinstance(generator, str) or not isinstance(params, dict):
            return keys
        params = configure(generator, params).model_dump()
        return keys | {"name": name or generator.lower(), "generator": generator.lower(), "params": params}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.name is None and self.path is None:
            raise ValueError("A dataset needs a 'name' or a 'path', or a 'generator'")
        if self.generator is not None and self.path is not None:
            raise ValueError("Give a dataset 'generator' or 'path', not both")
        if self.params and self.generator is None:
            if self.path is None and not registry.knows(self.title):
                unknown = unknown_name("generator", self.title, GENERATORS)
                raise InputError(f"{unknown} For a name of your own, add the key 'generator'.")
            raise registry.takes_no_params(self.title)
        if self.test is not None and self.split is not None:
            raise ValueError("Give a dataset 'test' or 'split', not both")
        return self

    @property
    def title(self) -> str:
        return self.name or (self.path.stem if self.path else "")

    def files(self) -> list[Path]:
        """Every local file whose bytes decide what `load` returns. A registry dataset is downloaded if need be."""
        if self.path is None:
            found = [] if self.generator else registry.entry(self.title).fetch()
            found += files_of(self.labels, ReadOptions()) if self.labels else []
        else:
            found = files_of(self.path, self)
        return list(dict.fromkeys(found + (files_of(self.test, self) if self.test else [])))

    def inputs(self) -> Iterator[Path]:
        """Yield the files that no output may replace."""
        yield from self.files()

    def load(self) -> Dataset:
        from milpipe.data.readers.read import read_source

        return read_source(self)


def parse_sources(entry: str | dict[str, Any], base: Path) -> list[DataSource]:
    """The datasets that a registry name, a registry group, a path or a mapping of keys stands for."""
    if isinstance(entry, str):
        entry = name_or_path(entry, base)
    if not isinstance(entry, dict):
        raise InputError(f"A dataset is a name, a path or a mapping of keys; got {type(entry).__name__}.")
    name = entry.get("generator") or entry.get("name")
    kind = GENERATORS.get(name.lower()) if isinstance(name, str) else None
    if kind and (misplaced := [key for key in entry if key in kind.model_fields]):
        raise InputError(f"A generator's parameters go under 'params', as in params: {{{misplaced[0]}: …}}.")
    source = DataSource.parse(entry)
    paths = {key: base / path.expanduser() for key in ("path", "test", "labels") if (path := getattr(source, key))}
    source = source.model_copy(update=paths)
    if source.path is not None or source.generator is not None:
        return [source]
    return [source.model_copy(update={"name": name}) for name in registry.expand(source.title)]


def name_or_path(text: str, base: Path) -> dict[str, Any]:
    """A registry name wins over a file of the same name, which can be given as `./name`."""
    looks_like_path = any(mark in text for mark in "./\\") or (text.strip() != "" and (base / text).exists())
    return {"path" if looks_like_path and not registry.knows(text) else "name": text}
