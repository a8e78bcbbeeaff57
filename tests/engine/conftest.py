import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from milpipe.catalog.storage.schema import RESULTS
from milpipe.engine.clusters.connect import local_cluster
from milpipe.engine.planning.plan import Plan
from milpipe.engine.sweep import run_directly


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as started:
        yield started()


class Lab:
    """A user's folder: tables, study files and catalogs."""

    def __init__(self, root, request):
        self.root, self.request = root, request
        random = np.random.default_rng(0)
        self.y = np.arange(36) % 2
        self.bags = [random.normal(size=(random.integers(1, 7), 3)) * [1, 10, 100] for _ in self.y]
        for bag, label in zip(self.bags, self.y, strict=True):
            bag[0, 0] += 2.5 * label
        self.save()

    def save(self):
        lines = ["bag,label,part,witness,a,b,c"]
        for i, (bag, label) in enumerate(zip(self.bags, self.y, strict=True)):
            for j, row in enumerate(bag.tolist()):
                lines.append(f"{i:03},{label},{i // 12},{label * (j == 0)}," + ",".join(map(repr, row)))
        (self.root / "toy.csv").write_text("\n".join(lines))

    def study(self, methods=("NSK",), dataset=None, **keys):
        source = {"path": "toy.csv", "features": ["a", "b", "c"]} | (dataset or {})
        keys = {"datasets": [source], "methods": methods, "folds": {"outer": 3, "inner": 2}} | keys
        (self.root / "study.yaml").write_text(json.dumps(keys))
        return self.root / "study.yaml"

    def plan(self, catalog="catalog", study="study.yaml", **options):
        return Plan(self.root / study, self.root / catalog, **options)

    def run(self, catalog="catalog", **options):
        plan = self.plan(catalog, **options)
        run_directly(plan, self.request.getfixturevalue("cluster"))
        return self.results(plan)

    def results(self, plan):
        found = plan.catalog.results({cell["key"] for cell in plan.cells}, RESULTS.names)
        return [found[cell["key"]] for cell in plan.cells]

    def outcomes(self, rows):
        return [(row["key"], row["params"], row["scores"], row["inner_scores"], row["error"]) for row in rows]

    def start(self, *arguments):
        command = [Path(sys.executable).with_name("milpipe"), *arguments]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        home = {"PREFECT_HOME": str(self.root / "prefect")}
        return subprocess.Popen(command, cwd=self.root, env=environment | home, start_new_session=True, **pipes)

    def command(self, *arguments):
        process = self.start(*arguments)
        out, err = process.communicate(timeout=400)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)


@pytest.fixture
def lab(tmp_path, request):
    return Lab(tmp_path, request)
