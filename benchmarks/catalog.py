"""Summaries and reports of a catalog of made-up results: 42 datasets × 12 methods × 2 metrics × 10 × 10 folds.

python benchmarks/catalog.py [REPEATS]. Times leave out imports, but for the report's, which is the whole command.
A first summary computes pooled figures from the predictions, and later ones find them kept.
"""

import json
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
from timing import header, row, seconds, timed

from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.runs import StudyRecord
from milpipe.catalog.storage.schema import CELLS
from milpipe.catalog.studies import open_study
from milpipe.catalog.summary import study_summary
from milpipe.data.named.registry import entries
from milpipe.keys import digest

METHODS = [
    "NSK",
    "Level-2",
    "miGraph",
    "EMD",
    "YARDS",
    "Box",
    "SIL",
    "MI-SVM",
    "mi-SVM",
    "NSK+SMILe25",
    "NSK+SMILe50",
    "CC-NSK",
]
BAGS, INSTANCES = 20, 10  # per fold, and per bag
GRID = [{"C": 10.0**c, "gamma": 2.0**g} for c in range(-2, 5) for g in range(-10, 0)]


def fill(catalog, aggregate, repeats, with_instances):
    """Writes as a run does, in some five hundred batches, and is not compacted afterwards."""
    random, cells = np.random.default_rng(0), []
    protocol = json.dumps({"folds": {"outer": 10, "inner": 5, "repeats": repeats}, "aggregate": aggregate})
    shared = {"target": "binary", "candidates": json.dumps(GRID), "converged": True, "predicts_one_class": False}
    shared["classes"] = ["0", "1"]
    skill, cost = random.uniform(0.9, 1.5, len(METHODS)), 10 ** random.uniform(-1, 1.5, len(METHODS))
    for dataset in list(entries())[:42]:
        labels = random.permuted(np.tile(np.arange(BAGS) % 2 == 0, (repeats, 10, 1)), axis=-1)
        for at, method in enumerate(METHODS):
            rows, gap = [], skill[at] + random.normal(0, 0.2)
            hill = 0.85 - ((np.indices((7, 10)).T - random.uniform(0, 7, 2)) ** 2).sum(axis=-1).T.ravel() / 400
            for repeat, fold, metric in product(range(repeats), range(10), ("accuracy", "auc")):
                cell = {"dataset": dataset, "method": method, "metric": metric, "repeat": repeat, "fold": fold}
                cell |= {"key": digest(*cell.values()), "repetition": 0, "study": "made-up", "kind": "cv"}
                cells.append(cell | {"method_name": method, "definition": dataset + method, "protocol": protocol})
                truth = labels[repeat, fold]
                scores = random.normal(gap * (truth - 0.5) * 1.5)
                right = (scores > 0) == truth if metric == "accuracy" else scores[truth, None] > scores[~truth]
                result = {
                    "truth": truth * 1.0,
                    "scores": scores,
                    "estimates": (scores > 0) * 1.0,
                    "value": right.mean(),
                }
                result |= {"bag_ids": [str(fold * BAGS + bag) for bag in range(BAGS)], "data_fingerprint": dataset}
                result |= {
                    "inner_scores": (hill + random.normal(0, 0.02, len(GRID))).round(2),
                    "params": json.dumps(GRID[0]),
                }
                if with_instances:
                    own = np.repeat(truth, INSTANCES)
                    result |= {"instance_is_positive": own, "instance_scores": random.normal(own - 0.5)}
                    result["instance_value"] = right.mean()
                rows.append(cell | shared | result | {"search_seconds": cost[at], "fit_seconds": 0.01})
            catalog.add_results(rows)
    catalog.add_run(StudyRecord("made-up", "made-up"), pa.Table.from_pylist(cells, CELLS))
    return {cell["key"] for cell in cells}


def measure(folder, aggregate, repeats, with_instances):
    catalog = CatalogFiles(folder)
    keys = fill(catalog, aggregate, repeats, with_instances)
    command = [sys.executable, "-m", "milpipe", "report", "--catalog", folder, "-o", folder / "report.html"]
    times = (
        timed(lambda: catalog.results(keys, ()), most=3)[1],
        timed(lambda: study_summary(open_study(catalog)), most=1)[1],
        timed(lambda: study_summary(open_study(catalog)), most=3)[1],
        timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), most=1)[1],
    )
    files = list(folder.glob("results/*"))
    size = f"{len(files)} ({sum(file.stat().st_size for file in files) / 1e6:.0f} MB)"
    row(aggregate + ", with instance scores" * with_instances, f"{len(keys):,}", size, *map(seconds, times))


if __name__ == "__main__":
    header("Aggregate", "Fold results", "Files", "Finding what is done", "First summary", "Later ones", "Report")
    for aggregate, with_instances in (("folds", False), ("pooled", False), ("pooled", True)):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), aggregate, int(sys.argv[1]) if sys.argv[1:] else 10, with_instances)
