import csv
import logging
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from milpipe import Bags, Dataset
from milpipe.cli.app import app


class Toy:
    """48 bags of three kinds, in 16 groups. The first instance of a bag of kind 1 or 2 is high in that feature."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.kinds = np.arange(48) % 3
        self.list = [random.normal(size=(random.integers(2, 5), 3)) for _ in self.kinds]
        for bag, kind in zip(self.list, self.kinds, strict=True):
            bag[0, kind] += 5 * (kind > 0)
        self.ids = [f"{number:03}" for number in random.permutation(48)]
        self.bags, self.groups = Bags.from_list(self.list, self.ids), np.arange(48) // 3
        self.labels = {
            "binary": np.where(self.kinds == 1, "active", "inactive"),
            "multiclass": np.array(["none", "b", "c"])[self.kinds],
            "multilabel": np.column_stack([self.kinds == 1, self.kinds > 0]).astype(int),
            "regression": np.array([1000 + 50 * bag[:, 0].mean() for bag in self.list]),
        }

    def dataset(self, target):
        return Dataset(self.bags, self.labels[target], positive="active" if target == "binary" else None)

    def rows(self):
        for at, bag in enumerate(self.list):
            outcome, kind, (has_b, has_any), value = (labels[at] for labels in self.labels.values())
            known = {"mol": self.ids[at], "outcome": outcome, "kind": kind, "has_b": has_b, "has_any": has_any}
            known |= {"value": value, "code": self.kinds[at], "series": self.groups[at]}
            for number, (u, v, w) in enumerate(bag):
                yield known | {"pose": f"p{number}", "px": number, "py": at, "u": u, "v": v, "w": w}

    def write(self, path, columns=None, rows=None):
        rows = rows or list(self.rows())
        with open(path, "w", newline="") as file:  # noqa: PTH123
            writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)


@pytest.fixture(scope="session")
def toy():
    return Toy()


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `milpipe …` in this process, in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        result = CliRunner().invoke(app, shlex.split(line) if isinstance(line, str) else line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("milpipe"), "propagate", True)
    caplog.set_level(logging.INFO, "milpipe")
    return caplog
