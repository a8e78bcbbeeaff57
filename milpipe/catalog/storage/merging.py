"""Adding another catalog's results and studies to one's own. The other catalog is only read."""

from typing import Any

import pyarrow as pa

from milpipe.catalog.storage import compaction, parts
from milpipe.catalog.storage.files import CatalogFiles, newest_runs
from milpipe.catalog.storage.runs import Run, StudyRecord, relative_path
from milpipe.catalog.storage.schema import RESULTS, planned
from milpipe.keys import digest


def merge(source: CatalogFiles, target: CatalogFiles) -> int:
    """Add `source` to `target`, and return how many results were new. Repeating it adds only what is missing."""
    their_studies = source.studies()
    n_added = _add_results(source, target)
    their_runs, our_runs = source.runs(), target.runs()
    known = {(run.study.stem, run.time_ns) for run in our_runs}
    for theirs in their_studies.values():
        ours = next((run for run in newest_runs(our_runs).values() if _is_same_study(run.study, theirs.study)), None)
        home = ours.study if ours else _as_new_study(theirs.study, source, target, our_runs)
        path = home.path or theirs.study.path
        identity: dict[str, Any] = {"id": home.id, "path": path, "relative_path": home.relative_path}
        if ours:
            both = [(ours, target.cells(ours)), (theirs, source.cells(theirs))]
            (older, older_cells), (newer, newer_cells) = sorted(both, key=lambda one: one[0].time_ns)
            cells = _united(newer_cells, older_cells, _differing_datasets(older.study, newer.study))
            if cells is not newer_cells:
                datasets = older.study.datasets | newer.study.datasets
                target.add_run(newer.study._replace(**identity, datasets=datasets), cells, newer.time_ns + 1)
        for run in their_runs:
            if run.name == theirs.name and (run.study.stem, run.time_ns) not in known:
                target.add_run(run.study._replace(**identity), source.cells(run), run.time_ns)
    return n_added


def _is_same_study(ours: StudyRecord, theirs: StudyRecord) -> bool:
    """Return whether two catalogs mean one study: by a common history, or by equal files and no differing data."""
    if ours.id == theirs.id and (ours.path == theirs.path or None in (ours.text_key, theirs.text_key)):
        return True
    return (ours.stem, ours.text_key) == (theirs.stem, theirs.text_key) and not _differing_datasets(ours, theirs)


def _differing_datasets(one: StudyRecord, other: StudyRecord) -> list[str]:
    shared = one.datasets.keys() & other.datasets.keys()
    return [title for title in shared if one.datasets[title].files.contents != other.datasets[title].files.contents]


def _as_new_study(study: StudyRecord, source: CatalogFiles, target: CatalogFiles, runs: list[Run]) -> StudyRecord:
    """Give a study an id that no other in `target` has, and the way to its file if `source` has not left its side."""
    is_taken = any(run.study.id == study.id for run in runs)
    is_in_place = study.relative_path == relative_path(study.path, source.root)
    return study._replace(
        id=digest(study.id, study.path) if is_taken else study.id,
        relative_path=relative_path(study.path, target.root) if is_in_place else None,
    )


def _united(newer: pa.Table, older: pa.Table, on_other_data: list[str]) -> pa.Table:
    """Return the newer run's cells, with the older run's for what the newer left out and has not changed."""
    pairs = set(parts.rows(planned(newer), "dataset", "method"))
    definitions = {(title, label): key for title, label, key in parts.rows(newer, "dataset", "method", "definition")}
    protocols, older = newer["protocol"].unique().to_pylist(), planned(older)
    wanted = [
        (title, label) not in pairs
        and definitions.get((title, label), definition) == definition
        and protocol in protocols
        and title not in on_other_data
        for title, label, definition, protocol in parts.rows(older, "dataset", "method", "definition", "protocol")
    ]
    if not any(wanted):
        return newer
    filled = set(parts.rows(older.filter(wanted), "dataset", "method"))
    unfilled = [pair not in filled for pair in parts.rows(newer, "dataset", "method")]
    return pa.concat_tables([newer.filter(unfilled), older.filter(wanted)])


def _add_results(source: CatalogFiles, target: CatalogFiles) -> int:
    """Copy the results that `target` lacks. A success beats a failure, whatever the clocks say; else the newer wins."""
    held, offered = _outcomes(target), _outcomes(source)
    wanted = {
        key: written
        for key, (written, succeeded) in offered.items()
        if key not in held or (succeeded, written) > held[key][::-1]
    }
    n_wanted = len(wanted)
    for _, table in parts.in_batches(parts.read_all(source.root / "results", RESULTS)):
        times = {}
        for position, (key, written) in enumerate(parts.rows(table, "key", "written_ns")):
            if wanted.get(key) == written:
                del wanted[key]
                times[position] = max(written, held[key][0] + 1) if key in held else written
        if times:
            copied = table.take(list(times)).drop("written_ns").append_column("written_ns", [list(times.values())])
            parts.write(target.root / "results", copied)
    compaction.tidy(target.root / "results")
    return n_wanted - len(wanted)


def _outcomes(catalog: CatalogFiles) -> dict[str, tuple[int, bool]]:
    """Return when the newest result of each key was written, and whether it succeeded."""
    schema = pa.schema([RESULTS.field(name) for name in ("key", "written_ns", "error")])
    found: dict[str, tuple[int, bool]] = {}
    for _, table in parts.read_all(catalog.root / "results", schema):
        for key, written, error in parts.rows(table, *schema.names):
            found[key] = max(found.get(key, (-1, False)), (written, error is None))
    return found
