"""How far a study has come."""

import time

import numpy as np

from milpipe.catalog.arrays import groups
from milpipe.catalog.sheets import Sheet, counted
from milpipe.catalog.storage import parts
from milpipe.catalog.storage.files import CatalogFiles, utc
from milpipe.catalog.storage.schema import Row

_MOST_LINES = 40


def progress(catalog: CatalogFiles, study: str | None) -> list[Row]:
    """A row per dataset and method, counting its results."""
    folds = catalog.joined(catalog.current(study).cells, ())
    written, failed = folds["written_ns"].fill_null(0).to_numpy(), folds["error"].is_valid().to_numpy()
    pairs = groups(folds, ("dataset", "method"))
    names = folds.select(["study", "dataset", "method"]).take([own[0] for own in pairs]).to_pylist()
    return [
        place
        | {
            "done": int(np.count_nonzero(written[own]) - failed[own].sum()),
            "failed": int(failed[own].sum()),
            "pending": int((written[own] == 0).sum()),
            "last_result": utc(int(written[own].max())) if written[own].any() else None,
        }
        for place, own in zip(names, pairs, strict=True)
    ]


def status_text(catalog: CatalogFiles, study: str | None) -> str:
    rows = progress(catalog, study)
    name, counts = rows[0]["study"], ("done", "failed", "pending")
    done, failed, pending = (sum(row[count] for row in rows) for count in counts)
    total = done + failed + pending
    lines = [
        f"{name}: {done:,} of {total:,} results done ({100 * done // total}%), {failed:,} failed, {pending:,} pending."
    ]
    if last := max(row["last_result"] or "" for row in rows):
        lines.append(f"The last was written at {last}; it is now {utc(time.time_ns())}.")
    lines.append(f"{catalog.root} holds {counted(len(parts.listing(catalog.root / 'results')), 'file')} of results.")
    if others := [other for other in catalog.studies() if other != name]:
        lines.append(f"Other studies: {', '.join(others)}.")
    unfinished = [row for row in rows if row["failed"] or row["pending"]]
    unfinished.sort(key=lambda row: (not row["failed"], not row["done"]))
    if unfinished:
        body = [[row["dataset"], row["method"], *(str(row[count]) for count in counts)] for row in unfinished]
        more = [f"And {len(body) - _MOST_LINES:,} more; --format csv lists all."] * (len(body) > _MOST_LINES)
        lines += ["", Sheet(["dataset", "method", *counts], body[:_MOST_LINES], 2, notes=more).text().rstrip()]
    return "\n".join(lines) + "\n"
