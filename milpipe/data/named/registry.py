"""The datasets that load by name, as catalogs/datasets/registry.yaml lists them."""

from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from milpipe.data.named.download import RemoteFile
from milpipe.data.named.generators import GENERATORS
from milpipe.errors import InputError, Unavailable, unknown_name

_FOLDER = Path(str(resources.files("milpipe.catalogs"))) / "datasets"


@dataclass(frozen=True)
class Entry:
    """A dataset of the registry, with the counts it must have when loaded."""

    name: str
    title: str
    family: str
    domain: str
    citation: str
    counts: dict[str, int]
    recipe: str = "file"
    parameters: dict[str, Any] = field(default_factory=dict)
    bundled: str | None = None
    files: tuple[RemoteFile, ...] = ()

    @property
    def status(self) -> str:
        """Where the dataset is to be had, as `milpipe data list` shows it."""
        if self.bundled:
            return "bundled"
        if not self.files:
            return "no known source"
        return "on disk" if all(file.local() for file in self.files) else "download"

    def fetch(self) -> list[Path]:
        """Return the dataset's files on this computer, downloaded if need be and checked against their checksums."""
        if self.bundled:
            return [_FOLDER / self.bundled]
        if not self.files:
            raise Unavailable(f"Dataset '{self.name}' has no known source. If you have a copy, give its path.")
        return [file.fetch() for file in self.files]


def takes_no_params(name: str) -> InputError:
    """Return the error for parameters given to a dataset that is not generated."""
    return InputError(f"'{name}' takes no parameters. Only the generators do: {', '.join(GENERATORS)}.")


@cache
def _document() -> dict[str, Any]:
    from ruamel.yaml import YAML  # takes 11 ms, and every command imports this module

    return YAML(typ="safe").load(_FOLDER / "registry.yaml")


@cache
def entries() -> dict[str, Entry]:
    """Return the registry's datasets by name."""
    found = {}
    for family, shared in _document()["families"].items():
        for name, own in shared["datasets"].items():
            keys = {key: value for key, value in shared.items() if key != "datasets"} | own
            files = tuple(RemoteFile(file, **_document()["files"][file]) for file in keys.pop("files", ()))
            counts = {key: keys.pop(key) for key in ("bags", "instances", "features", "positives") if key in keys}
            found[name] = Entry(name=name, family=family, counts=counts, files=files, **keys)
    return found


def groups() -> dict[str, list[str]]:
    """Return the names that stand for several datasets, each with its members."""
    families = _document()["families"]
    return {family: list(shared["datasets"]) for family, shared in families.items() if family not in entries()}


def knows(name: str) -> bool:
    """Return whether a name is that of a dataset, a group of datasets or a generator."""
    return name.lower() in entries() or name.lower() in groups() or name.lower() in GENERATORS


def expand(name: str) -> list[str]:
    """Return the datasets that a dataset's or a group's name stands for."""
    if not knows(name):
        raise unknown_name("dataset", name, [*groups(), *entries(), *GENERATORS])
    return groups().get(name.lower(), [name.lower()])


def one_dataset(name: str) -> str:
    """Return the name as the registry spells it. A group is refused."""
    members = expand(name)
    if len(members) > 1:
        raise InputError(f"'{name}' is a group of datasets. Name one of them, {members[0]} to {members[-1]}.")
    return members[0]


def entry(name: str) -> Entry:
    """Return the registry's entry for one dataset."""
    if name.lower() in GENERATORS:
        raise InputError(f"'{name}' is generated when it is loaded, so it has no files.")
    return entries()[one_dataset(name)]
