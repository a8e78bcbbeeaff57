"""The report put together, as a page or as files."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable
from itertools import count
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from milpipe.catalog.filters import Filter
from milpipe.catalog.grid import Grid
from milpipe.catalog.report.blocks import MARK, SHADES, Block, Chart, Heatmap, Section, Table, choice, leaves
from milpipe.catalog.report.curves import gain_blocks, learning_blocks, mmd_blocks
from milpipe.catalog.report.predictions import prediction_blocks
from milpipe.catalog.report.provenance import provenance_blocks, trouble_blocks
from milpipe.catalog.report.ranking import domain_blocks, ranking_blocks
from milpipe.catalog.report.searches import search_blocks
from milpipe.catalog.report.study import StudyResults
from milpipe.catalog.sheets import counted, printable
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.errors import InputError
from milpipe.locations import replacing, storage


class Report:
    def __init__(
        self,
        catalog: CatalogFiles,
        study: str | None,
        only: Filter,
        alpha: float = 0.05,
        published: bool = False,
        chapter: int | None = None,
    ) -> None:
        self.study = StudyResults(catalog, study, only, published, chapter)
        self.sections = [section for section in _sections(self.study, alpha) if section.blocks]

    def write(self, path: Path) -> None:
        _save({path: self.html().encode()})

    def html(self) -> str:
        study, salts = self.study, count()
        environment = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {
            "kind": lambda block: type(block).__name__,
            "svg": lambda chart: chart.inline(next(salts)),
        }
        environment.filters["printable"] = printable
        script = Path(__file__).with_name("page.js").read_text(encoding="utf-8")
        n_failed = len(study.folds) - study.folds["error"].null_count
        missing = {"failed": n_failed, "pending": study.folds["written_ns"].null_count}
        aggregate = "pooled over folds" if study.protocol["aggregate"] == "pooled" else "averaged over folds"
        sizes = {"dataset": len(study.datasets), "method": len(study.colours), "fold result": len(study.folds)}
        return environment.get_template("page.html").render(
            study=study.run.study,
            facts=[*(counted(size, noun) for noun, size in sizes.items()), aggregate],
            alerts=[f"{number:,} {state}" for state, number in missing.items() if number],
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
    """Replaces only what a report wrote: the folder of a paper may well have a datasets.tex of its own."""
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
    return [
        Section("Ranking", "", by_metric(lambda grid: ranking_blocks(study, grid, alpha))),
        Section(
            "Results",
            f"Means, with the standard deviation over {spread}. The best of each row is marked. Any heading sorts.",
            by_metric(lambda grid: [Table(f"results {grid.name}", "", grid.sheet())]),
        ),
        Section(
            "Domains", "Means over each family's datasets on which every method has a figure.", by_metric(domain_blocks)
        ),
        Section(
            "Resampling",
            "What shuffled bags and bagging add to a method.",
            by_metric(lambda grid: gain_blocks(study, grid)),
        ),
        Section("MMD test", "Whether shuffled bags can be told from a dataset's own.", mmd_blocks(study)),
        Section("Active learning", "The test metric as labels are asked for.", learning_blocks(study)),
        Section(
            "Predictions", "", choice("Dataset", {name: prediction_blocks(study, name) for name in study.datasets})
        ),
        Section(
            "Searches",
            "Mean inner scores. A dot marks the best; where it lies at an edge, a wider range may do better.",
            search_blocks(study),
        ),
        Section("Problems", "", trouble_blocks(study)),
        Section("Provenance", "", provenance_blocks(study)),
    ]
