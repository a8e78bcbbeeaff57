"""Adding another catalog's results and studies to one's own. The other catalog is only read."""

import pyarrow as pa

from milpipe.catalog.storage import compaction, parts
from milpipe.catalog.storage.files import CatalogFiles, Run
from milpipe.catalog.storage.schema import RESULTS


def merge(source: CatalogFiles, target: CatalogFiles) -> int:
    """Returns how many results were new to `target`. Doing it again, or after a kill, adds only what is missing."""
    theirs = source.studies()
    if not theirs:
        raise source.missing_study(None)
    n_added = _add_results(source, target)
    ours, known = target.studies(), {(run.study, run.time_ns) for run in target.all_runs()}
    for study in theirs.keys() & ours.keys():
        older, newer = sorted((ours[study], theirs[study]), key=lambda run: run.time_ns)
        cells = _united(newer, older)
        if len(cells) > len(newer.cells):
            parts.write(target.root / "runs", cells, at_ns=newer.time_ns + 1)
    for run in source.all_runs():
        if (run.study, run.time_ns) not in known:
            parts.write(target.root / "runs", run.cells, at_ns=run.time_ns)
    return n_added


def _add_results(source: CatalogFiles, target: CatalogFiles) -> int:
    """Between machines a success beats a failure, whatever their clocks say; otherwise the newer result wins."""
    held, offered = _newest(target), _newest(source)
    wanted = {
        key: written
        for key, (written, succeeded) in offered.items()
        if key not in held or (succeeded, written) > held[key][::-1]
    }
    n_wanted = len(wanted)
    for _, table in parts.in_batches(parts.read_all(source.root / "results", RESULTS)):
        positions, times = [], []
        for at, (key, written) in enumerate(
            zip(table["key"].to_pylist(), table["written_ns"].to_pylist(), strict=True)
        ):
            if wanted.get(key) == written:
                del wanted[key]
                positions.append(at)
                times.append(max(written, held[key][0] + 1) if key in held else written)
        if positions:
            column = RESULTS.get_field_index("written_ns")
            parts.write(target.root / "results", table.take(positions).set_column(column, "written_ns", [times]))
    compaction.tidy(target.root / "results")
    return n_wanted - len(wanted)


def _newest(catalog: CatalogFiles) -> dict[str, tuple[int, bool]]:
    """When each result was written, and whether it succeeded."""
    schema = pa.schema([RESULTS.field(name) for name in ("key", "written_ns", "error")])
    found: dict[str, tuple[int, bool]] = {}
    for _, table in parts.read_all(catalog.root / "results", schema):
        for key, written, error in zip(*table.to_pydict().values(), strict=True):
            found[key] = max(found.get(key, (-1, False)), (written, error is None))
    return found


def _united(newer: Run, older: Run) -> pa.Table:
    """The newer run's cells, and the older's for other datasets or methods under the same protocol."""

    def described(run: Run) -> list[tuple[str, str, str]]:
        return list(zip(*run.cells.select(["dataset", "method", "protocol"]).to_pydict().values(), strict=True))

    pairs = {(dataset, method) for dataset, method, _ in described(newer)}
    protocols = set(newer.cells["protocol"].unique().to_pylist())
    added = [(dataset, method) not in pairs and protocol in protocols for dataset, method, protocol in described(older)]
    return pa.concat_tables([newer.cells, older.cells.filter(added)])
