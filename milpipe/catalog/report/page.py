"""The report put together, as a page or as files."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from milpipe.catalog.filters import Filter
from milpipe.catalog.grid import Grid
from milpipe.catalog.report.blocks import MARK, SHADES, Block, Chart, Heatmap, Section, Table, choice, leaves
from milpipe.catalog.report.curves import gain_blocks, learning_blocks, mmd_blocks
from milpipe.catalog.report.predictions import prediction_blocks
from milpipe.catalog.report.provenance import problem_blocks, provenance_blocks
from milpipe.catalog.report.ranking import domain_blocks, ranking_blocks
from milpipe.catalog.report.searches import search_blocks
from milpipe.catalog.report.study import StudyResults
from milpipe.catalog.sheets import counted, printable
from milpipe.catalog.studies import StudyCells
from milpipe.errors import InputError
from milpipe.locations import location, replacing, storage


class Report:
    """The report on a study: its sections, which can be written as one page or as a file per figure."""

    def __init__(
        self, study: StudyCells, only: Filter, alpha: float = 0.05, published: bool = False, chapter: int | None = None
    ) -> None:
        self.study = StudyResults(study, only, published, chapter)
        self.sections = [section for section in _sections(self.study, alpha) if section.blocks]

    def write(self, path: str | Path) -> None:
        """Write the page."""
        _save({location(path): self.html().encode()})

    def html(self) -> str:
        """Return the page."""
        study, salts = self.study, count()
        options: dict[str, Any] = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
        environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, **options)
        environment.filters |= {
            "kind": lambda block: type(block).__name__,
            "svg": lambda chart: chart.inline(next(salts)),
            "printable": printable,
        }
        script = Path(__file__).with_name("page.js").read_text(encoding="utf-8")
        n_planned, n_written, n_failed, n_outdated = (
            len(study.folds) - study.folds[name].null_count for name in ("key", "written_ns", "error", "outdated")
        )
        missing = {"failed": n_failed, "pending": n_planned - n_written, "outdated": n_outdated}
        alerts = [f"{number:,} {state}" for state, number in missing.items() if number]
        if n_planned < len(study.folds):
            alerts.append("incomplete")
        aggregate = "pooled over folds" if study.protocol["aggregate"] == "pooled" else "averaged over folds"
        sizes = {"dataset": len(study.datasets), "method": len(study.colours), "fold result": n_planned}
        return environment.get_template("page.html").render(
            study=study.run.name,
            facts=[*(counted(size, noun) for noun, size in sizes.items()), aggregate],
            alerts=alerts,
            sections=self.sections,
            shades=SHADES,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def export(self, folder: Path, format: str) -> int:
        """Save each figure as SVG or PDF and each table as LaTeX, and return how many there are."""
        used: Counter[str] = Counter()
        files = {}
        for block in leaves([block for section in self.sections for block in section.blocks]):
            if isinstance(block, Chart | Heatmap | Table):
                stem = re.sub(r"[^a-z0-9]+", "-", block.name.lower()).strip("-")[:120]
                used[stem] += 1
                stem += f"_{used[stem]}" if used[stem] > 1 else ""  # MI-SVM and mi-SVM, say
                if isinstance(block, Table):
                    files[folder / f"{stem}.tex"] = f"% Written by {MARK}\n{block.sheet.latex()}".encode()
                else:
                    files[folder / f"{stem}.{format}"] = block.file(format)
        _save(files)
        return len(files)


def _save(files: dict[Path, bytes]) -> None:
    """Write files, replacing only those that a report wrote: a paper may well have a datasets.tex of its own."""
    for path in files:
        with storage(path):
            if path.exists() and MARK.encode() not in path.read_bytes():
                raise InputError(f"{path} exists, and no report wrote it. Move it, or write elsewhere.")
    for path, content in files.items():
        with storage(path), replacing(path) as file:
            file.write(content)


def _sections(study: StudyResults, alpha: float) -> list[Section]:
    def by_metric(blocks: Callable[[Grid], list[Block]]) -> list[Block]:
        return choice("Metric", {grid.name: blocks(grid) for grid in study.grids})

    spread = "repeats and repetitions, where there are several" if study.protocol["aggregate"] == "pooled" else "folds"
    results = f"Means, with the standard deviation over {spread}. The best of each row is marked. Any heading sorts."
    domains = "Means over each family's datasets on which every method has a figure."
    searches = "Mean inner scores. A dot marks the best; where it lies at an edge, a wider range may do better."
    predictions = {name: prediction_blocks(study, name) for name in study.datasets}
    return [
        Section("Ranking", "", by_metric(lambda grid: ranking_blocks(study, grid, alpha))),
        Section("Results", results, by_metric(lambda grid: [Table(f"results {grid.name}", "", grid.sheet())])),
        Section("Domains", domains, by_metric(domain_blocks)),
        Section(
            "Resampling", "What shuffled bags and bagging add to a method.", by_metric(partial(gain_blocks, study))
        ),
        Section("MMD test", "Whether shuffled bags can be told from a dataset's own.", mmd_blocks(study)),
        Section("Active learning", "The test metric as labels are asked for.", learning_blocks(study)),
        Section("Predictions", "", choice("Dataset", predictions)),
        Section("Searches", searches, search_blocks(study)),
        Section("Problems", "", problem_blocks(study)),
        Section("Provenance", "", provenance_blocks(study)),
    ]
