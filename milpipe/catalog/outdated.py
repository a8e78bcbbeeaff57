"""Comparing a run with its study as it is now: which cells are outdated, and which have not been run."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog.arrays import group_numbers
from milpipe.catalog.storage.runs import Run, StudyRecord
from milpipe.catalog.storage.schema import CELLS, planned
from milpipe.errors import InputError, option
from milpipe.experiments.measures import Row
from milpipe.experiments.study import Study
from milpipe.experiments.user_code import MissingModule

log = logging.getLogger(__name__)


def compared_with_file(run: Run, cells: pa.Table, file: Path) -> pa.Table:
    """Return a run's cells with the reason why each is `outdated`, and with placeholders for all that it lacks."""
    record = run.study
    if record.text_key is None:
        return _marked(run, cells, "an earlier milpipe computed it, and kept no record of the study's file or data")
    try:
        study = Study.load(file)
    except (MissingModule, OSError) as error:
        log.warning("%s is shown as it was run, and may have changed since. %s", run.name, error)
        return cells
    except InputError as error:
        return _marked(run, cells, f"the study cannot be read any more ({str(error).rstrip('.')})")
    recorded = (source for source in study.datasets if source.title in record.datasets)
    changed = {source.title for source in recorded if record.datasets[source.title].files.has_changed(source)}

    def reason(title: str, label: str, definition: str) -> str | None:
        if (title, label) not in study.definitions:
            return "it is no longer in the study"
        if title in changed:
            return "the data has changed"
        return None if study.definitions[title, label].key == definition else "the settings or the code have changed"

    cells = with_placeholders(planned(cells), study, record)
    pairs, numbers = _distinct(cells, ("dataset", "method", "definition"))
    reasons = pa.array([reason(*pair) for pair in pairs], pa.string())
    return _marked(run, cells, reasons.take(numbers)) if reasons.null_count < len(reasons) else cells


def with_placeholders(cells: pa.Table, study: Study, record: StudyRecord) -> pa.Table:
    """Add a cell without a key for each figure of `study` that `cells` lack, and put all in the study's order."""
    figures, numbers = _distinct(cells, ("dataset", "method", "metric"))
    present, usual_target = set(figures), next((dataset.target for dataset in record.datasets.values()), "binary")
    placeholders = []
    for (title, label), (entry, _) in study.definitions.items():
        target = record.datasets[title].target if title in record.datasets else usual_target
        for metric in () if title in record.skipped else entry.metrics(study.protocol, target):
            if (title, label, metric) not in present:
                placeholders.append(shared_columns(study, title, label) | {"metric": metric})
    order = {pair: position for position, pair in enumerate(study.definitions)}
    ranks = np.array([order.get((title, label), len(order)) for title, label, _ in figures])[numbers]
    ranks = np.append(ranks, [order[cell["dataset"], cell["method"]] for cell in placeholders])
    named = [cell | {"study": cells["study"][0].as_py()} for cell in placeholders]  # by its name in the catalog
    cells = pa.concat_tables([cells, pa.Table.from_pylist(named, CELLS)])
    return cells.take(np.argsort(ranks, kind="stable")) if (np.diff(ranks) < 0).any() else cells


def shared_columns(study: Study, title: str, label: str) -> Row:
    """Return the columns that all cells of one method on one dataset share."""
    entry, definition = study.definitions[title, label]
    return {
        "dataset": title,
        "method": label,
        "study": study.name,
        "kind": entry.kind,
        "method_name": entry.method.name,
        "definition": definition,
        "protocol": study.protocol_json,
        "active": entry.active and entry.active.model_dump_json(exclude_none=True),
    }


def _distinct(cells: pa.Table, columns: tuple[str, ...]) -> tuple[list[tuple[str, ...]], np.ndarray]:
    """Return the distinct rows of `columns`, and the position among them of each cell's."""
    numbers = group_numbers(cells, columns)
    firsts = cells.select(columns).take(np.unique(numbers, return_index=True)[1])
    return list(zip(*firsts.to_pydict().values(), strict=True)), numbers


def _marked(run: Run, cells: pa.Table, reasons: str | pa.Array) -> pa.Table:
    """Return `cells` with `reasons` in the column `outdated`, placeholders aside, and warn of any."""
    column = pc.if_else(cells["key"].is_valid(), reasons, pa.scalar(None, pa.string()))
    if n_outdated := len(column) - column.null_count:
        advice = f"Run the study again, or pass {option('as_run', True)} to take them as they were run."
        log.warning("%s: %d of %d results are outdated. %s", run.name, n_outdated, len(planned(cells)), advice)
    return cells.set_column(CELLS.get_field_index("outdated"), "outdated", column)
