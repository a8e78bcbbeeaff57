"""Fitting today gives the scores that commit a6361ae gave, for every method and kind of target."""

import pytest
from numpy.testing import assert_allclose

from milpipe import fit_model, make_method

pytestmark = pytest.mark.filterwarnings("ignore")

# The SVMs stop within 1e-3 of the optimum, so another order of rounding can move a score by about that much.
TOLERANCE = {"rtol": 2e-3, "atol": 2e-3}

# The parameters that restore the defaults of a6361ae, as CHANGELOG.md lists them.
FORMER_DEFAULTS = {"auto": {"instance_views": "all"}, "auto+Bagging3": {"instance_views": "all"}}
FORMER_DEFAULTS |= {"Box": {"padding": 0}} | {
    name: {"tune_threshold": False}
    for name in ("SIL", "SIL+Bagging3", "mi-SVM", "MissSVM", "sMIL", "stMIL", "I-KI-SVM", "B-KI-SVM")
}


def test_tuned_models(release, case):
    method = case["method"]
    method = method | {"params": FORMER_DEFAULTS.get(method["name"], {}) | method.get("params", {})}
    model = fit_model(release.training(case["target"], case["is_sparse"]), method, **case["options"])
    new_bags = release.new_bags(case["is_sparse"])

    found = model.bag_table(new_bags).to_pydict()
    for column in (name for name in case["bags"] if name.startswith("score")):
        assert_allclose(found[column], case["bags"][column], **TOLERANCE)
    if case["instances"]:
        found = model.instance_table(new_bags[:2]).to_pydict()
        for column in (name for name in case["instances"] if name.startswith("score")):
            assert_allclose(found[column], case["instances"][column], **TOLERANCE)
    for metric, value in case["estimate"].items():
        assert model.estimate[metric].value == pytest.approx(value)


def test_default_estimators(release, method_name):
    training = release.training("binary", False)
    estimator = make_method(method_name, **FORMER_DEFAULTS.get(method_name, {})).fit(training.bags, training.y)
    expected = release.figures["default_scores"][method_name]
    assert_allclose(estimator.decision_function(release.new_bags(False)), expected, **TOLERANCE)
