import json
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.runs import StudyRecord
from milpipe.catalog.storage.schema import CELLS
from milpipe.cli.app import app
from milpipe.experiments.measures import measure_result
from milpipe.keys import digest

GRID = [{"C": C, "gamma": gamma} for C in (0.1, 1.0, 10.0) for gamma in (0.25, 0.5, 1.0, 2.0)]


class Shelf:
    """A catalog of made-up results."""

    def __init__(self, root):
        self.root, self.files = root, CatalogFiles(root)

    def rows(self, datasets=("musk1",), methods=("NSK",), metrics=("auc",), target="binary", kind="cv", **protocol):
        """Three folds of eight bags, twice. Each row is both a cell and its result."""
        protocol, rows = json.dumps({"aggregate": "folds", "seed": 0} | protocol), []
        for dataset, method, repeat, fold, metric in product(datasets, methods, range(2), range(3), metrics):
            row = {"dataset": dataset, "method": method, "metric": metric, "repeat": repeat, "fold": fold}
            row["key"] = digest(row, protocol)
            random = np.random.default_rng(int(row["key"][:8], 16))
            row |= {"repetition": 0, "study": "study", "kind": kind, "method_name": method, "protocol": protocol}
            row |= {"target": target, "bag_ids": [f"{fold}{bag:02}" for bag in range(8)], "bag_sizes": [1, 2] * 4}
            row |= {"candidates": json.dumps(GRID), "params": json.dumps(GRID[9]), "data_fingerprint": "abc"}
            row |= {"inner_scores": [0.8 + grid["C"] / 100 - abs(grid["gamma"] - 0.5) / 9 for grid in GRID]}
            row |= {"search_seconds": random.uniform() * len(method), "fit_seconds": 0.1, "converged": True}
            row |= self._predictions(target, random, fold)
            row["value"] = measure_result(row, "bag")
            row["instance_value"] = measure_result(row, "instance") if target == "binary" else None
            if kind == "active":
                steps = {"curve_values": [0.5, 0.6 + fold / 10, row["value"]], "curve_instance_values": [np.nan] * 3}
                row |= steps | {"curve_queries": [0, 2, 4]}
            rows.append(row)
        return rows

    def mmd_rows(self, datasets, like):
        details = {"statistic": 0.1, "advice": "Shuffle.", "x": [0, 1, 2, 3], "y": [1, 0, 2, 1]}
        details |= {"shuffled": [False, False, True, True], "positive": [False, True] * 2}
        shared = {name: like[name] for name in ("study", "protocol")} | {"repeat": 0, "fold": 0, "repetition": 0}
        shared |= {"kind": "mmd", "method": "MMD test", "metric": "p_value", "details": json.dumps(details)}
        return [shared | {"key": name, "dataset": name, "value": 0.3 / 10**at} for at, name in enumerate(datasets)]

    def record(self, cells):
        self.files.add_run(StudyRecord("study", "study"), pa.Table.from_pylist(cells, CELLS))

    def add(self, rows, cells=None):
        self.record(cells or rows)
        self.files.add_results(rows)
        return rows

    def command(self, *arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--catalog", str(self.root)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.command(*arguments, "--format", "json"))

    @staticmethod
    def _predictions(target, random, fold):
        if target == "binary":
            truth, witness = np.arange(8) % 2 == 0, np.arange(12) % 3 == 0
            scores = random.normal(truth - 0.5).round(1)
            instances = {"instance_is_positive": witness, "instance_scores": random.normal(witness - 0.5)}
            return instances | {
                "classes": ["no", "yes"],
                "truth": truth * 1.0,
                "scores": scores,
                "estimates": (scores > fold / 10) * 1.0,
                "thresholds": [fold / 10],
            }
        if target == "regression":
            truth = random.normal(size=8)
            estimates = random.normal(truth, 0.4)
            return {"classes": [], "truth": truth, "estimates": estimates, "scores": estimates}
        member = np.arange(8)[:, None] % 3 == np.arange(3)
        scores = random.normal(member - 0.5)
        columns = (
            (member.argmax(1), scores.argmax(1)) if target == "multiclass" else (member.ravel(), scores.ravel() > 0)
        )
        return {
            "classes": ["a", "b", "c"],
            "scores": scores.ravel(),
            "truth": columns[0] * 1.0,
            "estimates": columns[1] * 1.0,
        }


@pytest.fixture
def shelves():
    return Shelf


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "catalog")
