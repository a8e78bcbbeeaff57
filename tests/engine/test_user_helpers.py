"""A user's module that extends sys.path to import a helper."""

import shutil
import sys

import numpy as np
import pytest

from milpipe.engine.sweep import run_directly
from milpipe.models import fit_model

MODULE = """
import os, sys
from pathlib import Path

{extension}
from far_helper import SIGN

class Scorer:
    def fit(self, bags, y):
        return self
    def decision_function(self, bags):
        return [SIGN * bag[:, 0].max() for bag in bags]
    def predict(self, bags):
        return [int(score > 0) for score in self.decision_function(bags)]
"""
PLAIN = [
    'sys.path.insert(0, str(Path(__file__).resolve().parent / "lib"))',
    'LIB = os.path.join(os.path.dirname(__file__), "lib")\nif LIB not in sys.path:\n    sys.path.append(LIB)',
    'sys.path += [f"{Path(__file__).parents[0]}/lib"]',
]
COMPUTED = 'def folder():\n    return str(next(Path(__file__).parent.glob("li?")))\nsys.path.insert(0, folder())'


@pytest.fixture
def write(lab, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(extension, sign=1):
        (lab.root / "lib").mkdir(exist_ok=True)
        (lab.root / "lib/far_helper.py").write_text(f"SIGN = {sign}")
        (lab.root / "extending.py").write_text(MODULE.format(extension=extension))
        lab.study(["extending.Scorer"], metrics=["auc"])

    yield write
    sys.modules.pop("far_helper", None)


def scores(rows):
    assert not [row["error"] for row in rows if row["error"]]
    return np.concatenate([row["scores"] for row in rows])


@pytest.mark.parametrize("extension", PLAIN)
def test_the_helper_is_found_and_its_edits_count(lab, write, extension):
    write(extension)
    before = scores(lab.run())
    write(extension, sign=-1)
    assert scores(lab.run()) == pytest.approx(-before)


def test_the_helper_reaches_workers_that_cannot_see_it(lab, write, cluster):
    write(PLAIN[0])
    plan = lab.plan()
    assert plan.work.shipments
    shutil.rmtree(lab.root / "lib")
    (lab.root / "extending.py").unlink()
    run_directly(plan, cluster)
    assert len(scores(lab.results(plan))) == len(lab.bags)


@pytest.mark.parametrize("extension", [PLAIN[0], COMPUTED])
def test_studies_and_fit_work_however_the_folder_is_found(lab, write, monkeypatch, extension):
    write(extension)
    assert len(scores(lab.run())) == len(lab.bags)
    monkeypatch.chdir(lab.root)
    model = fit_model("toy.csv", "extending.Scorer", features=["a", "b"], folds=2, trust=["extending.Scorer"])
    assert model.estimate["auc"].value > 0.7
