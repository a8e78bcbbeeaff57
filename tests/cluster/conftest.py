import json

import pytest

from .slurm_node import slurm_node

# Holds each fold up until a file called `open` appears beside the study, and leaves a mark that it has begun.
GATED_MODULE = """
import os, pathlib, time
from milpipe.learners import MISVM

class Gated(MISVM):
    def train(self, context, split):
        gate = pathlib.Path({folder!r})
        (gate / f"entered-{{os.getpid()}}").touch()
        while not (gate / "open").exists():
            time.sleep(0.2)
        return super().train(context, split)

class Broken(MISVM):
    def train(self, context, split):
        raise ArithmeticError("out of order")
"""


@pytest.fixture
def write_study(tmp_path):
    """Writes a small study of musk1 with these methods; `mine.Gated` and `mine.Broken` may be among them."""
    (tmp_path / "mine.py").write_text(GATED_MODULE.format(folder=str(tmp_path)))

    def write(*methods, name="study"):
        entries = [{"name": method, "trials": 2} for method in methods]
        keys = {"datasets": ["musk1"], "methods": entries, "folds": {"outer": 4, "inner": 2}, "metrics": ["auc"]}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(keys))
        return tmp_path / f"{name}.yaml"

    return write


@pytest.fixture(scope="module")
def slurm():
    with slurm_node() as node:
        yield node
