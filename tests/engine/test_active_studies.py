import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from milpipe import Bags, BagScaler, InputError, make_method

pytestmark = pytest.mark.filterwarnings("ignore:The model gives every")
ACTIVE = {"initial": 2, "batch": 3, "queries": 6}


@pytest.mark.parametrize("weights", [None, "balanced"])
def test_a_learning_curve_matches_fits_by_hand_on_the_bags_asked_for(lab, weights):
    params = {"gamma": 0.25, "C": 3, "tol": 1e-7}
    methods = [{"name": "NSK", "params": params}, {"name": "NSK+SMILe50%", "active": {"strategy": "random"}}]
    lab.study(
        methods,
        {"instance_label": "witness"},
        active=ACTIVE,
        repetitions=2,
        scale="dataset",
        metrics="accuracy",
        class_weight=weights,
    )
    rows, bags = lab.run(), BagScaler().fit_transform(Bags.from_list(lab.bags))
    asked = [{name: list(map(int, ids)) for name, ids in json.loads(row["details"]).items()} for row in rows]
    assert [one["initial"] for one in asked[:6]] == [one["initial"] for one in asked[6:]], "methods start alike"
    assert asked[0]["initial"] != asked[1]["initial"]
    for row, one in zip(rows[:6], asked, strict=False):
        test, order = list(map(int, row["bag_ids"])), np.array(one["initial"] + one["queried"])
        assert row["curve_queries"] == [0, 3, 6] and len(row["curve_instance_values"]) == 3
        assert len(set(order) - set(test)) == 10
        models = [
            make_method("NSK", class_weight=weights, **params).fit(bags[order[:n]], lab.y[order[:n]])
            for n in (4, 7, 10)
        ]
        assert_allclose(row["curve_values"], [model.score(bags[test], lab.y[test]) for model in models])
        assert_allclose(row["scores"], models[-1].decision_function(bags[test]), atol=1e-4)


def test_parameters_come_from_the_same_fold_of_an_earlier_study(lab):
    active = ACTIVE | {"parameters_from": "tuned"}
    lab.study(["NSK+SMILe100%"], active=active)
    with pytest.raises(InputError, match="run that into this catalog first"):
        lab.plan()
    lab.study(["NSK"]).rename(lab.root / "tuned.yaml")
    tuned = {row["fold"]: json.loads(row["params"]) for row in lab.run(study="tuned.yaml") if row["metric"] == "auc"}
    lab.study(["NSK+SMILe100%"], active=active, metrics="auc")
    for row in lab.run():
        assert tuned[row["fold"]].items() <= json.loads(row["params"]).items()
    lab.study(["NSK+SMILe100%"], active=active, seed=1)
    with pytest.raises(InputError, match="may have seen our test bags"):
        lab.plan()


def test_the_mmd_test_is_one_cell_for_each_dataset(lab):
    lab.study(["NSK"], mmd_test=True, metrics="auc")
    *_, row = rows = lab.run()
    details = json.loads(row["details"])
    assert (len(rows), row["method"], row["error"]) == (4, "MMD test", None)
    assert 0 <= row["value"] <= 1 and sum(details["shuffled"]) == 36 == len(details["x"]) / 2
    assert lab.plan().n_pending_folds == 0
