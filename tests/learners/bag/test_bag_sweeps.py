"""The bag-level methods in studies, and their bag × instance table in the store."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet
from scipy.spatial.distance import cdist

from milpipe import BagScaler, make_method
from milpipe.engine.planning.plan import Plan
from milpipe.engine.store import tiles

FOREST = {"estimator": "sklearn.ensemble.ExtraTreesClassifier", "estimator__n_estimators": 5}
METHODS = [
    *({"name": name} for name in ("Minimax", "MIGraph", "MILES", "MILES-L1", "YARDS", "Box", "Pooled")),
    {"name": "MInD", "search": {"dissimilarity": ["meanmin", "minmin", "hausdorff"]}},
    {"name": "NSK", "params": {"p": 3}},
    {"name": "Pooled", "label": "forest", "params": FOREST, "search": {"statistics": ["mean", ["min", "max"]]}},
]


@pytest.fixture
def study(tmp_path, random_bags):
    def write(methods, **keys):
        bags, y = random_bags(0, 30)
        lines = [
            ",".join(map(str, [at, y[at], "train" if at < 22 else "test", *row]))
            for at, bag in enumerate(bags)
            for row in bag.tolist()
        ]
        (tmp_path / "toy.csv").write_text("\n".join(["bag,label,part,a,b,c", *lines]))
        dataset = {"path": "toy.csv", "bag": "bag", "label": "label", "split": "part"}
        (tmp_path / "study.yaml").write_text(json.dumps({"datasets": [dataset], "methods": methods} | keys))
        return tmp_path / "study.yaml", bags, y

    return write


def test_a_sweep_scores_as_the_estimator_fitted_by_hand(study, tmp_path):
    path, bags, y = study(METHODS, metrics=["auc"], folds={"inner": 2})
    command = [
        sys.executable,
        "-m",
        "milpipe",
        "run",
        path,
        "--direct",
        "--workers",
        "1",
        "--catalog",
        tmp_path / "out",
    ]
    subprocess.run(command, check=True, capture_output=True)
    rows = [
        row for file in (tmp_path / "out/results").rglob("*.parquet") for row in parquet.read_table(file).to_pylist()
    ]
    assert [row["error"] for row in rows] == [None] * len(METHODS)
    scaled = BagScaler().fit(bags[:22]).transform(bags)
    for method in METHODS:
        (row,) = (row for row in rows if row["method"] == method.get("label", method["name"]))
        model = make_method(method["name"], **method.get("params", {}) | json.loads(row["params"]))
        assert_allclose(row["scores"], model.fit(scaled[:22], y[:22]).decision_function(scaled[22:]), atol=1e-6)


def test_miles_and_mind_share_one_table_that_is_stored_in_strips(study, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_BYTES", 6000)
    path, bags, _ = study(["MILES", "MILES-L1", "MInD", "YARDS"], scale="none")
    work = Plan(path, tmp_path / "out").work
    strips = [task for task in work.tasks if task.stage == "kernels" and task.call]
    assert len(work.tables) == 1 and len(strips) > 2
    for task in strips[1:]:
        task.call()
    assert Plan(path, tmp_path / "out").work.n_tiles == 1
    table = strips[0].call.args[0]
    values = table.read(table.gammas)
    assert_allclose(values[0], [cdist(bag, np.concatenate(bags), "sqeuclidean").min(axis=0) for bag in bags])
    (table.array.path / "c/0/1/0").write_bytes(b"damaged")
    assert_array_equal(table.read(table.gammas), values)
