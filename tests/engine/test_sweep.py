import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from milpipe import Bags, BagScaler, make_method
from milpipe.engine.store import tiles
from milpipe.kernels import SetKernel

pytestmark = pytest.mark.filterwarnings("ignore:The model gives every")
METHODS = ["NSK", "Level-2", "miGraph", "EMD", "MI-SVM"]


@pytest.fixture(autouse=True)
def several_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_SECONDS", 2e-5)


def held_out(row):
    return np.isin(np.arange(36), list(map(int, row["bag_ids"])))


@pytest.mark.parametrize("scale", ["train", "dataset", "none"])
def test_scores_match_the_estimator_fitted_by_hand(lab, scale):
    lab.study([{"name": name, "params": {"tol": 1e-7}} for name in METHODS], {"instance_label": "witness"}, scale=scale)
    bags = Bags.from_list(lab.bags)
    bags = BagScaler().fit_transform(bags) if scale == "dataset" else bags
    for row in lab.run():
        test = held_out(row)
        scaled = BagScaler().fit(bags[~test]).transform(bags) if scale == "train" else bags
        model = make_method(row["method"], tol=1e-7, **json.loads(row["params"])).fit(scaled[~test], lab.y[~test])
        assert_allclose(row["scores"], model.decision_function(scaled[test]), atol=1e-4)
        assert_allclose(row["instance_scores"], np.concatenate(model.instance_scores(scaled[test])), atol=1e-3)
        oracle, found = (roc_auc_score, "scores") if row["metric"] == "auc" else (accuracy_score, "estimates")
        assert row["value"] == pytest.approx(oracle(lab.y[test], row[found]))


def test_the_inner_search_matches_grid_search(lab):
    costs = [0.3, 3, 30]
    lab.study([{"name": "NSK", "params": {"gamma": 0.2, "tol": 1e-8}, "search": {"C": costs}}])
    for row in lab.run():
        (inner,) = lab.plan().pairs[0].prepared.arrays(f"inner.{row['fold']}")
        train = ~held_out(row)
        gram = SetKernel(0.2)(BagScaler().fit_transform(Bags.from_list(lab.bags)[train]))
        scoring = {"auc": "roc_auc"}.get(row["metric"], row["metric"])
        search = GridSearchCV(SVC(kernel="precomputed", tol=1e-8), {"C": costs}, scoring=scoring)
        search.set_params(cv=PredefinedSplit(inner[train])).fit(gram, lab.y[train])
        assert_allclose(row["inner_scores"], search.cv_results_["mean_test_score"])
        assert json.loads(row["params"]) == search.best_params_


@pytest.mark.parametrize("scale", ["train", "none"])
def test_a_folds_model_ignores_its_test_bags(lab, scale):
    lab.study(METHODS, {"split": "part"}, scale=scale)
    before = [row for row in lab.run() if row["fold"] == 0]
    lab.y[:12] = 1 - lab.y[:12]
    for bag in lab.bags[:6]:
        bag[:] = bag * 40 + 1000
    lab.save()
    for old, new in zip(before, (row for row in lab.run() if row["fold"] == 0), strict=True):
        assert old["key"] != new["key"]
        assert old["params"] == new["params"]
        assert old["inner_scores"] == new["inner_scores"] or scale == "none"  # a shared table shares its rounding
        assert_allclose(old["scores"][6:], new["scores"][6:], atol=1e-12 if scale == "train" else 1e-2)


def test_a_method_that_scales_for_itself_gets_the_raw_features(lab):
    scores = []
    for scale in ("train", "none"):
        lab.study(["auto"], scale=scale, metrics="auc")
        scores.append([row["scores"] for row in lab.run()])
    assert scores[0] == scores[1] and len(scores[0][0]) == 12


def test_only_new_work_is_planned(lab):
    lab.study(["NSK", "EMD"])
    assert len(lab.plan().work.tables) == 6
    lab.run()
    lab.study(["emd", {"name": "NSK", "label": "renamed"}], metrics=["auc", "accuracy"])
    assert lab.plan().n_pending_folds == 0
    lab.study(["EMD", "Level-2", "NSK"])
    plan = lab.plan()
    assert [len(pair.pending) for pair in plan.pairs] == [0, 3, 0]
    assert plan.work.n_tiles == 0, "Level-2 shares the table of NSK"
    redo = lab.plan(redo=["EMD"])
    assert [len(pair.pending) for pair in redo.pairs] == [3, 3, 0]
    assert redo.work.n_tiles > 0


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"scale": "none"}, {"aggregate": "pooled"}, {"trials": 3}, {"dataset": {"positive": 0}}]
    + [{"methods": [{"name": "NSK", key: {"tol": 0.01}}]} for key in ("params", "search")],
    ids=str,
)
def test_whatever_can_change_a_result_changes_its_key(lab, change):
    lab.study()
    before = {cell["key"] for cell in lab.plan().cells}
    lab.study(**change)
    assert before.isdisjoint(cell["key"] for cell in lab.plan().cells)


def test_folds_and_label_columns_share_a_table_when_scaling_is_shared(lab):
    sources = [{"path": "toy.csv", "name": f"task{i}", "features": ["a", "b"], "positive": i} for i in (0, 1)]
    lab.study(["EMD"], datasets=sources, scale="dataset")
    assert len(lab.plan().work.tables) == 1


def test_a_finished_study_parses_nothing_and_starts_nothing(lab):
    lab.study()
    lab.run()
    files = sorted(lab.root.rglob("*"))
    script = (
        "import sys; from milpipe.cli.app import app; app(['run', 'study.yaml', '--catalog', 'catalog'], "
        "standalone_mode=False); "
        "print({'sklearn', 'numba', 'distributed', 'prefect', 'zarr', 'scipy'} & set(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-c", script], cwd=lab.root, text=True)
    assert "NSK" in out and out.endswith("set()\n")
    assert sorted(lab.root.rglob("*")) == files


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


DAMAGE = {"deleted": lambda file: file.unlink(), "flipped": flip_a_bit, "emptied": lambda file: file.write_bytes(b"")}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("files", ["tables/*/c/0/0/1", "tables/*/zarr.json", "bags/*/instances/c/0/0", "prepared/*"])
def test_a_damaged_store_is_repaired(lab, files, damage):
    lab.study(["EMD"], scale="dataset")
    expected = lab.outcomes(lab.run())
    (file,) = (lab.root / "catalog/store").glob(files)
    DAMAGE[damage](file)
    shutil.rmtree(lab.root / "catalog/results")
    assert lab.outcomes(lab.run()) == expected
    assert file.stat().st_size > 0


def test_a_damaged_result_file_is_named_and_recomputed(lab, caplog):
    lab.study()
    expected = lab.outcomes(lab.run())
    file = next((lab.root / "catalog/results").iterdir())
    file.write_bytes(file.read_bytes()[:-100])
    caplog.set_level("WARNING")  # a running LocalCluster mutes pytest's handler
    assert lab.plan().n_pending_folds > 0
    assert file.name in caplog.text
    assert lab.outcomes(lab.run()) == expected


USER_MODULE = """
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from milpipe.kernels import BagKernel
from pooling import pool

class Forest(BaseEstimator):
    def __init__(self, depth, random_state=None):
        self.depth, self.random_state = depth, random_state
    def fit(self, bags, y):
        self.forest_ = RandomForestClassifier(3, max_depth=self.depth, random_state=self.random_state)
        self.forest_.fit([bag.max(axis=0) for bag in bags], y)
        return self
    def predict(self, bags):
        return self.forest_.predict([bag.max(axis=0) for bag in bags])
    def predict_proba(self, bags):
        return self.forest_.predict_proba([bag.max(axis=0) for bag in bags])

class Pooled(BagKernel):
    def __init__(self, power=1):
        self.power = power
    def block(self, bags, other):
        return (pool(bags) @ pool(other).T + 1) ** self.power
"""
USER_METHODS = [
    "NSK",
    {"name": "mylab.Forest", "search": {"depth": [1, 3]}, "repetitions": 2},
    {"name": "mylab.Pooled", "search": {"power": [1, 2], "C": [0.1, 1]}},
]


@pytest.fixture
def user_lab(lab):
    (lab.root / "mylab.py").write_text(USER_MODULE)
    (lab.root / "pooling.py").write_text("import numpy as np\npool = lambda bags: np.array([b.max(0) for b in bags])\n")
    lab.study(USER_METHODS, metrics=["auc"])
    return lab


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def assert_users_methods_match_by_hand(lab, rows):
    bags = Bags.from_list(lab.bags)
    for row in rows[3:]:
        test, model = held_out(row), make_method(row["method"], **json.loads(row["params"]))
        fitted = make_pipeline(BagScaler(), model).fit(bags[~test], lab.y[~test])
        if row["method"] == "mylab.Forest":
            assert_allclose(row["scores"], model.predict_proba(fitted[0].transform(bags[test]))[:, 1] - 0.5)
        else:
            assert_allclose(row["scores"], model.decision_function(fitted[0].transform(bags[test])), atol=0.02)


def test_a_users_estimator_and_kernel_join_a_study_and_edits_recompute_them_alone(user_lab):
    lab, module = user_lab, user_lab.root / "mylab.py"
    rows = lab.run()
    assert_users_methods_match_by_hand(lab, rows)
    assert rows[3]["seed"] != rows[4]["seed"] and rows[3]["inner_scores"] == rows[4]["inner_scores"]
    for old, new, pending in [
        ("import numpy as np", "import numpy as np  # a comment", [0, 0, 0]),
        ("Classifier(3", "Classifier(5", [0, 3, 0]),
        (".T + 1", ".T + 2", [0, 0, 3]),
    ]:
        edit(module, old, new)
        assert [len(pair.pending) for pair in lab.plan().pairs] == pending
        assert_users_methods_match_by_hand(lab, lab.run())
    before = lab.run()
    edit(lab.root / "pooling.py", "max", "min")
    after = lab.run()
    assert after[-1]["scores"] != before[-1]["scores"], "a worker kept the old helper module"
    assert_users_methods_match_by_hand(lab, after)


def test_a_users_classifier_inside_one_of_our_methods_counts_as_their_code(lab):
    module = lab.root / "mine.py"
    module.write_text(
        "from sklearn.linear_model import RidgeClassifier\n"
        "class Ridge(RidgeClassifier):\n"
        "    def decision_function(self, X):\n"
        "        return 1 * super().decision_function(X)\n"
    )
    lab.study([{"name": "SIL", "params": {"estimator": "mine.Ridge"}}], metrics=["auc"])
    before = lab.run()
    edit(module, "1 *", "2 *")
    assert_allclose([row["scores"] for row in lab.run()], [2 * np.array(row["scores"]) for row in before])


def test_a_failure_is_a_row_stops_nothing_else_and_is_retried(user_lab):
    lab = user_lab
    edit(lab.root / "mylab.py", "        return self\n", "        raise RuntimeError('no trees today')\n")
    edit(lab.root / "mylab.py", "return (pool", "return np.nan * (pool")
    lab.run()
    plan = lab.plan()
    assert [(row["status"], row["value"] is None) for row in plan.summary()] == [("ok", False), *[("failed", True)] * 2]
    assert "RuntimeError: no trees today" in plan.summary()[1]["note"]
    assert "mylab.Pooled.block gave nan" in plan.summary()[2]["note"]
    assert [len(pair.pending) for pair in plan.pairs] == [0, 3, 3]


def test_results_record_each_test_bags_group(lab):
    lab.study(dataset={"group": "part"})
    for row in lab.run():
        assert row["bag_groups"] == [str(int(bag) // 12) for bag in row["bag_ids"]]
