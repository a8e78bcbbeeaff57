"""Study files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from milpipe.catalog.filters import matching
from milpipe.data.named import registry
from milpipe.data.source import DataSource, parse_sources
from milpipe.engine.planning.yaml_file import read_yaml
from milpipe.errors import InputError, unknown_name
from milpipe.experiments.active_settings import Active
from milpipe.experiments.method import MethodEntry, Repetitions, StudyMethod, Trials
from milpipe.sections import Section
from milpipe.selection.protocol import Protocol

SHIPPED = Path(str(resources.files("milpipe.catalogs"))) / "studies"

Entries = Annotated[
    list[Any], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]


class _Conduct(Section):
    """Keys of a method's entry that the study's own stand in for."""

    subject = "method"

    active: Any = None
    time_limit: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    repetitions: Repetitions = 1


class _StudyFile(Protocol, _Conduct):
    datasets: Entries
    methods: Entries
    trials: Trials = None
    mmd_test: bool = False
    skip_unavailable: bool = False


@dataclass(frozen=True)
class Entry:
    """A method with how the study runs it. `only` holds the titles of its datasets, if it is not for all."""

    method: StudyMethod
    kind: Literal["cv", "active", "mmd"] = "cv"
    only: frozenset[str] | None = None
    active: Active | None = None
    time_limit: float | None = None

    def covers(self, source: DataSource) -> bool:
        return self.only is None or source.title in self.only


@dataclass(frozen=True)
class Study:
    """Datasets × methods under one protocol. `name` is the file's, without its suffix."""

    name: str
    datasets: tuple[DataSource, ...]
    entries: tuple[Entry, ...]
    protocol: Protocol
    skip_unavailable: bool = False

    @classmethod
    def load(cls, file_or_name: str | Path) -> Self:
        path = locate(file_or_name)
        if not isinstance(written := read_yaml(path), dict):
            raise InputError(
                f"{path.name} is not a study, which is a YAML file with `datasets` and `methods`. "
                "To train on a table, use `milpipe fit`."
            )
        keys = _StudyFile.parse(written)
        root = path.absolute().parent
        datasets = tuple(source for entry in keys.datasets for source in parse_sources(entry, root))
        titles = [source.title for source in datasets]
        _refuse_twins("dataset", titles, "name")
        entries = [_entry(values, keys, root, titles) for values in keys.methods]
        entries += [Entry(StudyMethod("NSK", "MMD test", {}, {}), "mmd")] * keys.mmd_test
        for source in datasets:
            _refuse_twins("method", [entry.method.label for entry in entries if entry.covers(source)], "label")
        protocol = Protocol(**{key: getattr(keys, key) for key in keys.model_fields_set & set(Protocol.model_fields)})
        return cls(path.stem, datasets, tuple(entries), protocol, keys.skip_unavailable)

    @property
    def methods(self) -> tuple[StudyMethod, ...]:
        return tuple(entry.method for entry in self.entries)

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(method.label for method in self.methods))

    def narrowed(self, datasets: Sequence[str], methods: Sequence[str]) -> Self:
        """Only the named datasets and methods; all of a kind where none is named."""
        titles = _titles(datasets, [source.title for source in self.datasets])
        labels = matching("method", methods, self.labels)
        entries = tuple(entry for entry in self.entries if not labels or entry.method.label in labels)
        chosen = (source for source in self.datasets if not titles or source.title in titles)
        sources = tuple(source for source in chosen if any(entry.covers(source) for entry in entries))
        if not sources:
            raise InputError("The study runs none of these methods on any of these datasets.")
        return replace(self, datasets=sources, entries=entries)

    def on_device(self, device: str) -> Self:
        """With `device` given to each method that takes one."""
        if device == "cpu":
            return self
        from milpipe.kernels.cuda.device import check_device

        check_device(device)
        entries = tuple(replace(entry, method=on_device(entry.method, device)) for entry in self.entries)
        return replace(self, entries=entries)


def on_device(method: StudyMethod, device: str) -> StudyMethod:
    takes_one = any(name.rpartition("__")[2] == "device" for name in method.learner().get_params())
    return replace(method, params={"device": device} | method.params) if takes_one else method


def time_limit_error(seconds: float) -> str:
    return f"TimeLimit: not done within {seconds:g} s"


def _entry(values: Any, study: _StudyFile, root: Path, titles: list[str]) -> Entry:
    values = {"name": values} if isinstance(values, str) else values
    if not isinstance(values, dict):
        raise InputError(f"A method is a name or a mapping of keys; got {values!r}.")
    known = [*MethodEntry.model_fields, "datasets", "active", "time_limit"]
    for key in values.keys() - known:
        raise unknown_name("method key", key, known)
    values = {key: value for key, value in values.items() if value is not None}
    conduct = _Conduct.parse({key: values.pop(key, getattr(study, key)) for key in _Conduct.model_fields})
    named = values.pop("datasets", None)
    only = None if named is None else frozenset(_titles(named if isinstance(named, list) else [named], titles))
    method = StudyMethod.parse(values | {"repetitions": conduct.repetitions}, root, study.trials)
    if conduct.active is None or conduct.active is False:
        return Entry(method, "cv", only, None, conduct.time_limit)
    if method.search:
        raise InputError(f"Active learning has too few labels to search. Give {method.label} `params:` instead.")
    keys = {} if conduct.active is True else conduct.active
    active = Active.parse(study.active | keys if isinstance(study.active, dict) and isinstance(keys, dict) else keys)
    return Entry(method, "active", only, active, conduct.time_limit)


def _titles(asked: Sequence[Any], titles: list[str]) -> set[str]:
    """The study's datasets that `asked` names, singly or by a group of the registry."""
    groups = {} if set(map(str, asked)) <= set(titles) else registry.groups()
    members = ([title for title in titles if title in groups.get(str(name).lower(), ())] or [name] for name in asked)
    return matching("dataset", [str(name) for names in members for name in names], titles)


def locate(file_or_name: str | Path) -> Path:
    """A study's file. A path wins over a shipped study of the same name."""
    path = Path(file_or_name)
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.yaml"))}
    if path.is_file():
        return path
    if str(path).lower() in shipped:
        return shipped[str(path).lower()]
    nearby = [str(file) for file in sorted(path.parent.glob("*.y*ml"))]
    raise unknown_name("study", str(path), [*nearby, *shipped])


def _refuse_twins(kind: str, names: list[str], key: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The study has {count} {kind}s called {name!r}. Give each its own `{key}:`.")
