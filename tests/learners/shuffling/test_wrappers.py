"""Names, parameters and searches reach the base, whoever wrote it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from milpipe import BagScaler, InputError, make_method
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import refit_fold, search_fold
from milpipe.kernels import EMDKernel
from milpipe.learners import MISVMI, Bagging, SMILe, registry
from milpipe.learners.registry import canonical_name
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import HELD_OUT, outer_split

INNER = np.where(np.arange(24) < 18, np.arange(24) // 2 % 3, HELD_OUT)
LAB = """
import numpy as np

class Mean:
    def __init__(self, shift=0.0, random_state=None):
        self.offset, self.random_state = {sign}shift, random_state

    def fit(self, bags, y):
        assert self.random_state is not None
        return self

    def decision_function(self, bags):
        return np.array([bag.max() + self.offset for bag in bags])

    def predict(self, bags):
        return (self.decision_function(bags) > 0).astype(int)
"""


def method(name, root=Path(), **keys):
    return StudyMethod.parse({"name": name} | keys, root)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("nsk + smile 25", "NSK+SMILe25"),
        ("mi-svm_i+SMILE50%", "MI-SVM_I+SMILe50%"),
        ("my.Own+bagging010", "my.Own+Bagging10"),
        ("NSK+SMILe5+Bagging3", "NSK+SMILe5+Bagging3"),
    ],
)
def test_spellings(typed, name):
    assert canonical_name(typed) == name


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("NSK+SMILe", {}, "NSK\\+SMILe25"),
        ("NSK+Bagging50%", {}, "NSK\\+Bagging10"),
        ("NKS+SMILe5", {}, "Did you mean 'NSK'"),
        ("NSK+SMILe99999", {}, "from 0 to 10,000"),
        ("NSK+Bagging0", {}, "n_members"),
        ("NSK+SMILe5", {"gama": 1}, "Did you mean 'gamma'"),
        ("NSK+SMILe5", {"C": -1}, "C must be"),
        ("NSK+SMILe5", {"noise": 1}, "noise must be"),
        ("NSK+SMILe5", {"base": "EMD"}, "gives the base"),
        ("SMILeSVM", {"positive_share": 20}, "at most 1"),
        ("MI-Ensemble", {"base": 3}, "base must be"),
    ],
)
def test_mistakes(name, params, message):
    with pytest.raises(InputError, match=message):
        method(name, params=params).check()


def test_the_defaults_are_those_of_the_thesis(task, context_of):
    def counts(name, n_bags=24, **params):
        signs = make_method(name, **params).draw(context_of(*task(n_bags=n_bags)), np.arange(n_bags)).signs
        return (signs > 0).sum(), (signs < 0).sum()

    assert counts("NSK+SMILe25") == counts("Level-2+SMILe25") == (25, 25)
    assert counts("MI-SVM_I+SMILe25") == counts("NSK+SMILe25", n_negative=0) == (25, 0)
    assert counts("NSK+SMILe50%", 23) == (6, 6)
    assert counts("NSK+SMILe100%", 100) == (40, 40)
    assert counts("NSK+SMILe100%", 100, share_cap=None) == (50, 50)


def test_flat_parameters_reach_the_base(task):
    bags, y = task()
    model = make_method("NSK+SMILe5", C=3, gamma=0.5, noise=0.2)
    assert (model.base.C, model.base.kernel.gamma, model.noise, model.n_positive) == (3, 0.5, 0.2, 5)
    assert make_method("sbMIL+SMILe5", eta=0.3, base__tol=0.01).base.get_params().items() > {"eta": 0.3}.items()
    search = GridSearchCV(SMILe(), {"C": [10.0], "gamma": [0.5], "n_positive": [2, 4]}, cv=2).fit(bags, y)
    assert search.best_estimator_.base.kernel.gamma == 0.5
    assert_array_equal(*(made.fit(bags, y).decision_function(bags) for made in (SMILe("EMD"), SMILe(EMDKernel()))))
    assert_array_equal(*(make_method(name).fit(bags, y).decision_function(bags) for name in ("NSK+SMILe0", "NSK")))


def test_the_positive_class_may_be_named_by_the_base(task):
    bags, y = task()
    names = np.array(["inactive", "active"])[y]
    for wrapper in (SMILe, Bagging):
        assert wrapper(MISVMI(pos_label="active"), 3).fit(bags, names).pos_label_ == "active"
        with pytest.raises(InputError, match="pos_label"):
            wrapper(MISVMI(), 3).fit(bags, names)


def test_a_pipeline_as_the_base(task, context_of):
    bags, y = task()
    pipeline = make_pipeline(BagScaler(), make_method("NSK"))
    smile = SMILe(pipeline, 4).fit(bags, y)
    added = smile.draw(context_of(bags, y), np.arange(24))
    copies = np.split(bags.instances[added.rows], added.offsets[1:-1])
    pipeline.fit([*bags, *copies], np.append(y, added.signs > 0))
    assert_allclose(smile.decision_function(bags), pipeline.decision_function(bags))


def test_a_wrapped_method_searches_what_its_base_does():
    keys = {"trials": 5, "search": {"C": {"log": [1e-3, 1e5]}, "gamma": {"log": [1e-6, 10]}}}
    methods = [method(name, **keys) for name in ("NSK", "NSK+SMILe25", "NSK+Bagging3", "MI-Ensemble")]
    candidates = [each.candidates(each.learner(), 0, "data") for each in methods]
    assert candidates[1:] == candidates[:1] * 3
    assert [each.base_name for each in methods] == ["NSK"] * 4
    assert method("MI-SVM_I+SMILe5").seed_parameters({}) == ["random_state", "base__random_state"]


def test_a_key_covers_the_version_of_the_base(monkeypatch):
    def keys():
        return {method("EMD+SMILe5").key, method("MI-Ensemble", params={"base": "emd"}).key}

    before = keys()
    monkeypatch.setitem(registry.METHODS, "EMD", registry.METHODS["EMD"]._replace(version=99))
    assert not keys() & before


@pytest.mark.parametrize(
    ("name", "params"),
    [("wrapped_lab.Mean+SMILe3", {}), ("MI-Ensemble", {"base": "wrapped_lab.Mean", "n_members": 2})],
)
def test_a_users_class_in_a_study(name, params, task, context_of, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "wrapped_lab.py").write_text(LAB.format(sign="-"))
    own = method(name, tmp_path, params=params, search={"shift": [100.0, 2.0]})
    own.check()
    context = context_of(*task(), outer_split(INNER).train)
    choice = search_fold(own, "data", Protocol(), context, INNER, seed=0).choices["accuracy"]
    refit = refit_fold(own, choice, context, outer_split(INNER), seed=7, score_instances=True)
    assert refit.params == {"shift": 2.0, "random_state": 7, "base__random_state": 7}
    (tmp_path / "wrapped_lab.py").write_text(LAB.format(sign="+"))
    assert method(name, tmp_path, params=params, search=own.search).key != own.key


def test_repetitions_differ_by_their_seeds_alone(task, context_of):
    own, context = method("NSK+SMILe5", params={"gamma": 0.25}), context_of(*task(), outer_split(INNER).train)
    choice = search_fold(own, "data", Protocol(), context, INNER, seed=0).choices["auc"]
    first, other, again = (refit_fold(own, choice, context, outer_split(INNER), seed, False) for seed in (1, 2, 1))
    assert_array_equal(first.decisions.scores, again.decisions.scores)
    assert not np.allclose(first.decisions.scores, other.decisions.scores)


def test_many_classes(task):
    bags, y = task(n_bags=30)
    y = np.where(np.arange(30) % 4 == 0, 2, y)
    for name in ("NSK+SMILe3", "CC-NSK", "SIL+Bagging2"):
        assert make_method(name).fit(bags, y).decision_function(bags).shape == (30, 3)


def test_planning_a_wrapped_method_imports_nothing_heavy():
    program = (
        "import pathlib, sys, milpipe.experiments.active_settings\n"
        "from milpipe.experiments.method import StudyMethod\n"
        "StudyMethod.parse('NSK+SMILe25', pathlib.Path()).key\n"
        "assert not {'sklearn', 'scipy', 'numba'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
