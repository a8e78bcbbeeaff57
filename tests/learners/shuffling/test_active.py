import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from milpipe import InputError, make_method
from milpipe.experiments.active import learning_steps
from milpipe.experiments.active_settings import Active
from milpipe.experiments.method import StudyMethod
from milpipe.kernels.tables.means import MeanTable
from milpipe.learners import ActiveLearner
from milpipe.selection.split import Split

SPLIT = Split(np.arange(6, 40), np.arange(6))
SETTINGS = Active(initial=3, batch=2, queries=7)
FIXED = {"C": 20.0, "gamma": 0.25, "tol": 1e-9}


def steps_of(name, context, params=FIXED, settings=SETTINGS, seed=0):
    method = StudyMethod.parse(name, Path())
    return list(learning_steps(method, params, context, SPLIT, settings, seed, score_instances=True))


@pytest.mark.filterwarnings("ignore:The model gives")
@pytest.mark.parametrize("name", ["NSK", "NSK+SMILe50%", "MI-SVM_I+SMILe100%", "SMILeSVM"])
def test_steps_follow_algorithm_4(name, task, context_of):
    bags, y = task(n_bags=40)
    steps = steps_of(name, context_of(bags, y, SPLIT.train))
    assert [step.n_queried for step in steps] == [0, 2, 4, 6, 7]
    assert y[steps[0].labelled].tolist() == [1, 1, 1, 0, 0, 0]
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        train = np.sort(step.labelled)
        model = make_method(name, **step.params).fit(bags[train], y[train])
        scores = model.decision_function(bags)
        assert_allclose(step.decisions.scores, scores[SPLIT.test], atol=1e-6)
        assert_allclose(step.instance_scores, np.concatenate(model.instance_scores(bags[SPLIT.test])), atol=1e-6)
        if following:
            pool, asked = np.setdiff1d(SPLIT.train, train), following.labelled[len(train) :]
            assert_array_equal(following.labelled[: len(train)], step.labelled)
            assert_array_equal(asked, pool[np.argsort(np.abs(scores[pool]))][: len(asked)])


@pytest.mark.parametrize("name", ["NSK+SMILe50%", "CC-NSK", "MI-SVM_I", "Level-2", "MILES"])
def test_the_learner_sees_only_the_labels_that_were_asked_for(name, task, context_of, monkeypatch):
    bags, y = task(n_bags=40)
    kind, seen = type(make_method(name)), []
    for hook, unwatched in (("resolve", kind.resolve), ("train", kind.train)):

        def spy(learner, context, other, real=unwatched):
            assert (context.sample_weight[context.signs == 0] == 1).all()
            assert_array_equal(context.geometry.train, np.flatnonzero(context.signs))
            seen.append(np.flatnonzero(context.signs).tolist())
            return real(learner, context, other)

        monkeypatch.setattr(kind, hook, spy)
    steps = steps_of(name, replace(context_of(bags, y, SPLIT.train), sample_weight=2.0 + y), params={})
    assert seen == [sorted(step.labelled) for step in steps for _ in range(2)]
    assert not any(isinstance(value, str) for step in steps for value in step.params.values())


def test_methods_share_their_start_and_their_random_queries(task, context_of):
    context, at_random = context_of(*task(n_bags=40), SPLIT.train), Active(initial=3, queries=6, strategy="random")
    one, other = (steps_of(name, context, settings=at_random)[-1].labelled for name in ("NSK", "MI-SVM_I+SMILe50%"))
    assert_array_equal(one, other)
    assert len(set(one)) == 12
    assert_array_equal(steps_of("NSK", context)[0].labelled, one[:6])
    assert set(steps_of("NSK", context, seed=1)[0].labelled) != set(one[:6])


def test_steps_reuse_the_folds_table_and_keep_the_methods_own_values(task, context_of, monkeypatch):
    context = context_of(*task(n_bags=40), SPLIT.train)
    context.geometry.prefetch(MeanTable(dtype="auto"), [0.25])
    monkeypatch.setattr(MeanTable, "compute", None)
    last = steps_of("NSK+SMILe100%", context, params=FIXED | {"random_state": 1})[-1]
    assert last.params["random_state"] != 1
    method = StudyMethod.parse({"name": "NSK", "params": {"C": 3.0}}, Path())
    assert next(learning_steps(method, FIXED, context, SPLIT, SETTINGS, 0, False)).params["C"] == 3.0


def test_settings_that_cannot_work(task, context_of):
    context = context_of(*task(n_bags=40), SPLIT.train)
    for settings, message in ((Active(initial=18), "17 positive bags"), (Active(), "24 bags to ask about")):
        with pytest.raises(InputError, match=message):
            steps_of("NSK", context, settings=settings)
    for keys in ({"batch": 0}, {"strategy": "best"}, {"parameters_of": "NSK"}, {"querys": 3}):
        with pytest.raises(InputError, match=next(iter(keys))):
            Active.parse(keys)


@pytest.mark.filterwarnings("ignore:The model gives")
def test_a_person_labels_every_bag(task):
    bags, y = task()
    answers, learner = np.array(["no", "yes"])[y], ActiveLearner("NSK+SMILe50%", bags, batch=5)
    with pytest.raises(InputError, match="no model yet"):
        learner.model  # noqa: B018
    learner.skip(0)
    while len(asked := learner.ask()):
        assert_array_equal(asked, learner.ask())
        if len(set(learner.labels.values())) == 2:
            pool = np.setdiff1d(np.arange(1, 24), list(learner.labels))
            assert_array_equal(asked, pool[np.argsort(np.abs(learner.model.decision_function(bags[pool])))][:5])
        learner.tell(asked, answers[asked])
        learner = pickle.loads(pickle.dumps(learner))
    assert sorted(learner.labels) == list(range(1, 24))
    expected = make_method("NSK+SMILe50%").fit(bags[1:], answers[1:]).decision_function(bags)
    assert_allclose(learner.model.decision_function(bags), expected)


def test_a_mistaken_answer_loses_nothing(task):
    learner = ActiveLearner("NSK", task()[0])
    learner.tell([0, 1], ["no", "yes"])
    for positions, labels, message in (
        (2, "Yes", "two texts"),
        (0, 1, "two texts"),
        ([2, 3], ["no"], "one label for each"),
        (24, "no", "from 0 to 23"),
        ("b7", "no", "positions"),
        (2, None, "skip"),
    ):
        with pytest.raises(InputError, match=message):
            learner.tell(positions, labels)
    assert learner.labels == {0: "no", 1: "yes"}
    learner.tell(0, "yes")
    assert learner.labels == {0: "yes", 1: "yes"}
