"""Study files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field
from ruamel.yaml import YAML, YAMLError

from milpipe.data.source import DataSource, parse_sources
from milpipe.errors import InputError, unknown_name
from milpipe.experiments.method import StudyMethod, Trials
from milpipe.selection.protocol import Protocol

MAX_FILE_BYTES = 2**18
MAX_VALUES = 200_000  # after aliases are expanded
SHIPPED = Path(str(resources.files("milpipe.catalogs"))) / "studies"

Entries = Annotated[
    list[Any], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]


class _StudyFile(Protocol):
    datasets: Entries
    methods: Entries
    trials: Trials = None


@dataclass(frozen=True)
class Study:
    """Datasets × methods under one protocol. `name` is the file's, without its suffix."""

    name: str
    datasets: tuple[DataSource, ...]
    methods: tuple[StudyMethod, ...]
    protocol: Protocol

    @classmethod
    def load(cls, file_or_name: str | Path) -> Self:
        path = locate(file_or_name)
        keys = _StudyFile.parse(_read_yaml(path))
        root = path.absolute().parent
        datasets = tuple(source for entry in keys.datasets for source in parse_sources(entry, root))
        methods = tuple(StudyMethod.parse(entry, root, keys.trials) for entry in keys.methods)
        _refuse_twins("dataset", [source.title for source in datasets], "name")
        _refuse_twins("method", [method.label for method in methods], "label")
        return cls(path.stem, datasets, methods, Protocol(**{key: getattr(keys, key) for key in Protocol.model_fields}))

    def narrowed(self, datasets: Sequence[str], methods: Sequence[str]) -> Self:
        """Only the named datasets and methods; all of a kind where none is named."""
        titles = matching("dataset", datasets, [source.title for source in self.datasets])
        labels = matching("method", methods, [method.label for method in self.methods])
        return replace(
            self,
            datasets=tuple(source for source in self.datasets if not titles or source.title in titles),
            methods=tuple(method for method in self.methods if not labels or method.label in labels),
        )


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


def matching(kind: str, asked: Sequence[str], known: list[str]) -> set[str]:
    """The names in `known` that `asked` spells, in any letter case unless that is ambiguous."""
    found = set()
    for name in asked:
        matches = [name] if name in known else [other for other in known if other.lower() == name.lower()]
        if len(matches) > 1:
            raise InputError(f"{name!r} could be {' or '.join(map(repr, matches))}: case matters here.")
        if not matches:
            raise unknown_name(f"{kind} of this study", name, known)
        found.add(matches[0])
    return found


def _read_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is past the {MAX_FILE_BYTES // 1024} KiB limit of a study file. Is it a dataset?")
    try:
        document = YAML(typ="safe", pure=True).load(path)  # YAML 1.2: 1e-3 is a number, and a repeated key an error
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        problem = " ".join(str(error).partition("To suppress")[0].split())[:400]
        raise InputError(f"{path} is not valid YAML: {problem}") from error
    pending, count = [document], 0
    while pending:
        value = pending.pop()
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        count += len(parts)
        if count > MAX_VALUES:
            raise InputError(f"{path} expands to more than {MAX_VALUES:,} values, the limit of a study file.")
        pending += parts
    return document


def _refuse_twins(kind: str, names: list[str], key: str) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"The study has {count} {kind}s called {name!r}. Give each its own `{key}:`.")
