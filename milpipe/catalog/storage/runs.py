"""A run of a study, and what it records of the study's file and data."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import NamedTuple, Self

from milpipe.experiments.data_files import DataFiles
from milpipe.experiments.study import SHIPPED, Study
from milpipe.keys import digest
from milpipe.locations import is_remote


class DatasetRecord(NamedTuple):
    """A dataset's kind of target, and the state of its files when it was run."""

    target: str
    files: DataFiles


class StudyRecord(NamedTuple):
    """The study to which a run belongs. For a run of format 1, only `id` and `stem` are known.

    Attributes
    ----------
    id : str
        The same for all runs of one study, even if its file was edited or moved.
    stem : str
        The name of the study's file, without its suffix.
    path, relative_path : str or None
        The file's absolute path, and its path from the catalog. A shipped study has neither.
    text_key : str or None
        A key for what the file said.
    datasets : dict of DatasetRecord
        The datasets that have been run, by title.
    skipped : list of str
        The datasets that were skipped because they could not be had.
    """

    id: str
    stem: str
    path: str | None = None
    relative_path: str | None = None
    text_key: str | None = None
    datasets: dict[str, DatasetRecord] = {}  # noqa: RUF012
    skipped: list[str] = []  # noqa: RUF012

    @classmethod
    def of(cls, study: Study, catalog: Path) -> Self:
        """Describe a study that is new to the catalog at this path, with no dataset run yet."""
        path = None if study.file.parent == SHIPPED else str(study.file)
        relative = relative_path(path, catalog)
        return cls(digest(path, study.name, study.text_key), study.name, path, relative, study.text_key)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields = json.loads(text)
        datasets = {
            title: DatasetRecord(kind, DataFiles(*files)) for title, (kind, files) in fields["datasets"].items()
        }
        return cls(**fields | {"datasets": datasets})

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    @property
    def parts(self) -> tuple[str, ...]:
        """The folders above the study's file, and then its stem."""
        return (*PurePath(self.path or "").parent.parts[1:], self.stem)

    def places(self, catalog: Path) -> list[Path]:
        """Return where the file may be. Its path from the catalog comes first, since the two often move together."""
        if self.path is None:
            return [SHIPPED / f"{self.stem}.yaml"] if self.text_key else []
        if self.relative_path is None or is_remote(catalog):
            return [Path(self.path)]
        return [Path(os.path.normpath(catalog.resolve() / self.relative_path)), Path(self.path)]

    def file(self, catalog: Path) -> Path | None:
        """Return the study's file, or None if it is not on this computer."""
        return next(filter(os.path.isfile, self.places(catalog)), None)


class Run(NamedTuple):
    """A run of the study that results call `name`. The Parquet `file` lists its cells."""

    name: str
    study: StudyRecord
    time_ns: int
    file: Path


def relative_path(path: str | None, catalog: Path) -> str | None:
    """Return the way from a local catalog to `path`, if there is one."""
    if path is None or is_remote(catalog) or PurePath(path).drive != catalog.drive:
        return None
    return PurePath(os.path.relpath(path, catalog.resolve())).as_posix()


def unique_names(studies: Iterable[StudyRecord]) -> dict[str, str]:
    """Return a name for each study's id: its stem, after as many folders as tell it from its namesakes.

    Examples
    --------
    >>> paths = ["/lab/liver/study.yaml", "/lab/lung/study.yaml", "/lab/pilot.yaml"]
    >>> list(unique_names(StudyRecord(path, PurePath(path).stem, path) for path in paths).values())
    ['liver/study', 'lung/study', 'pilot']
    """
    by_stem, names = defaultdict(list), {}
    for study in studies:
        by_stem[study.stem].append(study)
    for namesakes in by_stem.values():
        for study in namesakes:
            others = [other.parts for other in namesakes if other is not study]
            endings = (study.parts[-depth:] for depth in range(1, len(study.parts) + 2))
            depths = (d for d, ending in enumerate(endings, 1) if all(other[-d:] != ending for other in others))
            depth = next(depths, None)
            names[study.id] = "/".join(study.parts[-depth:]) if depth else f"{study.stem}@{study.id[:6]}"
    return names
