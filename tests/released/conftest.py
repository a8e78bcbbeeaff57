import json
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from .write_files import N_TRAINING_BAGS, make_dataset

ARCHIVE = Path(__file__).with_name("a6361ae.tar.xz")
with tarfile.open(ARCHIVE) as archive:
    FIGURES = json.load(archive.extractfile("./figures.json"))


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = FIGURES["models"]
        names = [f"{case['method']['name']}-{case['target']}-{case['file'].partition('.')[0]}" for case in cases]
        metafunc.parametrize("case", cases, ids=names)
    if "method_name" in metafunc.fixturenames:
        metafunc.parametrize("method_name", FIGURES["default_scores"])


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The files that commit a6361ae wrote, the figures that it gave, and the bags behind them."""
    folder = tmp_path_factory.mktemp("a6361ae")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    table = pd.read_csv(folder / "table.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield SimpleNamespace(
            folder=folder,
            figures=FIGURES,
            table=table,
            training=lambda target, is_sparse: make_dataset(table, target, is_sparse, slice(N_TRAINING_BAGS)),
            new_bags=lambda is_sparse: make_dataset(table, "binary", is_sparse, slice(N_TRAINING_BAGS, None)).bags,
        )
    sys.modules.pop("released_lab", None)
