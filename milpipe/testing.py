"""The contract that every milpipe estimator keeps. Run it on your own with `check_estimator`.

Each check takes an unfitted classifier or regressor of bags and raises `AssertionError` if it fails. A classifier whose
threshold cannot follow `class_weight` says so with the class attribute `class_weight_moves_threshold = False`.
"""

import pickle
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal, assert_raises, assert_raises_regex
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import has_fit_parameter

from milpipe.bags import Bags
from milpipe.data.scaling import BagScaler
from milpipe.data.targets import Target
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.base import BaseLearner, Learner
from milpipe.learners.context import Context
from milpipe.learners.meta.external import ExternalModel
from milpipe.models.file.archive import from_bytes, to_bytes
from milpipe.selection.split import Split

Check = Callable[[Any], None]
CHECKS: list[Check] = []
_SOLVER_NOISE = 0.02  # scores of two fits that differ only in rounding, as a share of the scores' range


def check_estimator(estimator: Any) -> None:
    """Run every check in `CHECKS` on seeded clones of an estimator. The first to fail raises `AssertionError`."""
    for check in CHECKS:
        check(estimator)


def _check(function: Check) -> Check:
    @wraps(function)
    def on_seeded_clone(estimator: Any) -> None:
        seeds = {name: 0 for name in estimator.get_params() if name.endswith("random_state")}
        function(clone(estimator).set_params(**seeds))

    CHECKS.append(on_seeded_clone)
    return on_seeded_clone


def _task(seed: int = 0, n_positive: int = 15, n_negative: int = 15, shift: float = 3) -> tuple[list[Any], np.ndarray]:
    """Bags of noise, where half of each positive bag is shifted."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.repeat([1, 0], [n_positive, n_negative]))
    bags = [random.normal(size=(random.integers(2, 7), 4)) for _ in y]
    for bag, label in zip(bags, y, strict=True):
        bag[: (len(bag) + 1) // 2, :2] += shift * label
    return bags, y


def _scores(estimator: Any, bags: Any) -> np.ndarray:
    """Return a classifier's scores, or a regressor's estimates."""
    return estimator.predict(bags) if is_regressor(estimator) else estimator.decision_function(bags)


def _assert_same_scores(found: np.ndarray, expected: np.ndarray) -> None:
    assert_allclose(found, expected, rtol=0, atol=_SOLVER_NOISE * np.ptp(expected))


@_check
def check_conventions(estimator: Any) -> None:
    """`fit` changes neither parameters nor input, and refitting or pickling changes no score."""
    bags, y = _task()
    before, originals = repr(estimator.get_params()), [bag.copy() for bag in bags]
    assert is_classifier(estimator) or is_regressor(estimator)
    assert_raises(NotFittedError, estimator.predict, bags)
    assert estimator.fit(bags, y) is estimator
    assert repr(estimator.get_params()) == before, "fit changed a parameter"
    assert_array_equal(np.concatenate(bags), np.concatenate(originals), "fit changed its input")
    scores = _scores(estimator, bags)
    if is_classifier(estimator):
        assert_array_equal(estimator.predict(bags), scores > 0)
    assert_array_equal(_scores(pickle.loads(pickle.dumps(estimator)), bags), scores)
    assert_array_equal(_scores(estimator.fit(*_task(1)).fit(bags, y), bags), scores, "a refit differs")


@_check
def check_learns(estimator: Any) -> None:
    """It ranks new bags of an easy task well."""
    bags, y = _task(1)
    assert roc_auc_score(y, _scores(estimator.fit(*_task()), bags)) > 0.85


@_check
def check_pipeline_and_search(estimator: Any) -> None:
    """It works in `Pipeline`, `GridSearchCV` and `cross_val_score`."""
    bags, y = _task()
    search = GridSearchCV(make_pipeline(BagScaler(), estimator), {"bagscaler": [BagScaler(), "passthrough"]}, cv=2)
    assert search.set_params(error_score="raise").fit(bags, y).predict(bags).shape == y.shape
    scoring, least = ("r2", 0.3) if is_regressor(estimator) else ("roc_auc", 0.7)
    assert cross_val_score(estimator, Bags.from_list(bags), y, cv=2, scoring=scoring).mean() > least


@_check
def check_bags_are_scored_alone(estimator: Any) -> None:
    """A bag's score does not depend on the bags scored with it."""
    bags, _ = _task(1)
    scores = _scores(estimator.fit(*_task()), bags)
    assert_allclose([_scores(estimator, [bag])[0] for bag in bags[:4]], scores[:4], atol=1e-8)


@_check
def check_labels(estimator: Any) -> None:
    """Labels come back as given, and `pos_label` picks the positive class."""
    if is_regressor(estimator):
        return
    bags, y = _task()
    predicted = estimator.fit(bags, y).predict(bags)
    for pair in ([-1, 1], [1, 2], [False, True], ["no", "yes"], [0.0, 1.0]):
        found = estimator.fit(bags, np.array(pair)[y].tolist()).predict(bags)
        assert_array_equal(found, np.array(pair)[predicted])
        assert found.dtype == np.array(pair).dtype
    if "pos_label" in estimator.get_params():
        names = np.array(["inactive", "active"])
        estimator.set_params(pos_label="active").fit(bags, names[y])
        assert_array_equal(estimator.predict(bags), names[predicted])
        assert estimator.classes_[1] == "inactive"
        assert_array_equal(estimator.decision_function(bags) >= 0, predicted == 0)


@_check
def check_real_targets(estimator: Any) -> None:
    """A regressor estimates a quantity of new bags well, in the units that it was given."""
    if not is_regressor(estimator):
        return
    training, tested = _task(0, 30, 30)[0], _task(1)[0]
    known, wanted = (np.array([1000 + 50 * bag[:, 0].mean() for bag in bags]) for bags in (training, tested))
    assert r2_score(wanted, estimator.fit(training, known).predict(tested)) > 0.5


@_check
def check_feature_names(estimator: Any) -> None:
    """A `Learner` or `Regressor` that was fitted on data frames refuses their columns in another order."""
    if not isinstance(estimator, BaseLearner):
        return
    bags, y = _task()
    frames = [pd.DataFrame(bag, columns=list("abcd")) for bag in bags]
    assert estimator.fit(frames, y).feature_names_in_.tolist() == list("abcd")
    assert estimator.predict(frames).shape == y.shape
    assert_raises_regex(ValueError, "same order", estimator.predict, [frame[list("bacd")] for frame in frames])


@_check
def check_containers(estimator: Any) -> None:
    """`Bags`, lists, float32 and sparse bags give the same scores."""
    bags, y = _task()
    bags = [np.round(bag * 8) / 8 * (np.abs(bag) > 0.3) for bag in bags]  # exact in float32, with some zeros
    bags[-1][:, -1] = 0
    scores = _scores(estimator.fit(bags, y), bags)
    in_csr = [sparse.csr_matrix(bag) for bag in bags]
    for same in (
        Bags.from_list(bags),
        [bag.astype(np.float32) for bag in bags],
        [bag.tolist() for bag in bags],
        in_csr,
    ):
        _assert_same_scores(_scores(estimator.fit(same, y), same), scores)
    _assert_same_scores(_scores(estimator, bags), scores)
    assert_allclose(_scores(estimator, [in_csr[-1][:, :-1]]), _scores(estimator, in_csr[-1:]))


@_check
def check_degenerate_data(estimator: Any) -> None:
    """Constant features, repeated instances, bags of one and identical bags give finite scores."""
    bags, y = _task()
    padded = [np.column_stack([np.repeat(bag, 2, axis=0), np.full(2 * len(bag), 7.0)]) for bag in bags]
    with warnings.catch_warnings(action="ignore"):  # nothing can be learnt from identical bags
        for odd in (
            padded,
            [bag[:1] for bag in bags],
            [bags[i % 3] for i in range(len(y))],
            [np.ones((2, 3))] * len(y),
        ):
            assert np.isfinite(_scores(estimator.fit(odd, y), odd)).all()


@_check
def check_bad_input(estimator: Any) -> None:
    """An empty, non-finite or too wide bag raises a `ValueError` that names it."""
    bags, y = _task()
    estimator.fit(bags, y)
    for bad in (np.empty((0, 4)), np.full((2, 4), np.nan), np.full((2, 4), np.inf), np.ones((2, 5))):
        spoiled = [*bags[:7], bad, *bags[8:]]
        assert_raises_regex(ValueError, "Bag '7'", estimator.predict, spoiled)
        assert_raises_regex(ValueError, "Bag '7'", clone(estimator).fit, spoiled, y)
    assert_raises_regex(ValueError, "features", estimator.predict, [np.ones((2, 3))])
    if is_classifier(estimator):
        assert_raises_regex(ValueError, "single class", estimator.fit, bags, np.ones_like(y))
    assert_raises(ValueError, estimator.fit, bags, y[1:])


@_check
def check_weights(estimator: Any) -> None:
    """A weight of zero leaves a bag out, and class weights favour the heavier class."""
    bags, y = _task(n_positive=6, n_negative=48, shift=1)
    with warnings.catch_warnings(action="ignore"):  # without weights, it may well predict one class
        if has_fit_parameter(estimator, "sample_weight"):
            kept = np.arange(len(y)) % 5 > 0
            expected = _scores(estimator.fit(Bags.from_list(bags)[kept], y[kept]), bags)
            _assert_same_scores(_scores(estimator.fit(bags, y, sample_weight=kept), bags), expected)
        if "class_weight" in estimator.get_params():
            shy, keen, balanced = (
                _scores(estimator.set_params(class_weight=weights).fit(bags, y), bags)
                for weights in ({1: 1e-3}, {0: 1e-3}, "balanced")
            )
            assert not np.allclose(shy, keen), "class_weight has no effect"
            if getattr(estimator, "class_weight_moves_threshold", True):
                assert (shy > 0).sum() < (keen > 0).sum(), "class_weight does not favour the heavier class"
                assert (balanced > 0).any()


@_check
def check_instance_scores(estimator: Any) -> None:
    """If it scores instances, it gives one array per bag and ranks the witnesses high."""
    if not hasattr(estimator, "instance_scores"):
        return
    bags, y = _task(1)
    estimator.fit(*_task())
    if isinstance(estimator, BaseLearner) and estimator.model_.instance_scores(Bags.from_list(bags[:1])) is None:
        return
    scores = estimator.instance_scores(bags)
    assert [len(found) for found in scores] == [len(bag) for bag in bags]
    if hasattr(estimator, "key_instances"):
        assert_array_equal(estimator.key_instances(bags), [np.argmax(found) for found in scores])
    shifted = [(np.arange(len(bag)) < (len(bag) + 1) // 2) & (label == 1) for bag, label in zip(bags, y, strict=True)]
    assert roc_auc_score(np.concatenate(shifted), np.concatenate(scores)) > 0.8


@_check
def check_many_classes_and_labels(estimator: Any) -> None:
    """A `Learner` takes three classes, and a 2-D `y`."""
    if not isinstance(estimator, Learner):
        return
    bags, y = _task(n_positive=14, n_negative=7)
    kinds = y * (1 + np.cumsum(y) % 2)  # half of the positive bags have their other two features shifted
    bags = [bag[:, ::-1] if kind == 2 else bag for bag, kind in zip(bags, kinds, strict=True)]
    names = np.array(["none", "b", "a"])[kinds]
    scores = _scores(estimator.fit(bags, names), bags)
    assert_array_equal(estimator.predict(bags), estimator.classes_[scores.argmax(axis=1)])
    assert roc_auc_score(names == "a", scores[:, 0]) > 0.8
    labels = np.column_stack([kinds == 1, np.zeros(len(y))]).astype(int)
    predicted = estimator.fit(bags, labels).predict(bags)
    assert predicted.shape == labels.shape and not predicted[:, 1].any()


@_check
def check_saving(estimator: Any) -> None:
    """What `milpipe fit` saves of it loads again, without pickle, and gives the same scores."""
    (bags, y), other = _task(), Bags.from_list(_task(1)[0])
    estimator.fit(bags, y)
    model = (
        estimator.model_ if isinstance(estimator, BaseLearner) else ExternalModel(estimator, is_regressor(estimator))
    )
    parts = (estimator, model, *estimator.get_params().values())
    own = [f"{type(part).__module__}.{type(part).__name__}" for part in parts]
    trust = [path for path in own if not path.startswith(("milpipe.", "sklearn.", "builtins."))]
    loaded = from_bytes(to_bytes(model, trust), trust)
    assert_array_equal(loaded.bag_scores(other), model.bag_scores(other))
    assert_array_equal(loaded.instance_scores(other), model.instance_scores(other))


@_check
def check_search_matches_single_fits(estimator: Any) -> None:
    """A learner's shortcuts through many candidates must give what separate fits on the training bags give."""
    if not isinstance(estimator, BaseLearner):
        return
    bags, y = Bags.from_list(_task()[0]), _task()[1]
    split = Split(np.arange(20), np.arange(20, 30))
    target = Target("regression" if is_regressor(estimator) else "binary", np.array([0, 1]))
    context = Context.of(Geometry(bags, split.train), target, target.encode(y, len(y)))
    space = {name: values for name, values in estimator.search_space().items() if isinstance(values, list)}
    middle = {name: values[len(values) // 2] for name, values in space.items()}
    nearby = [middle | {name: values[(len(values) - 1) // 3]} for name, values in space.items()]
    candidates = estimator.resolve(context, [middle, *nearby])
    for candidate, scores in zip(
        candidates, estimator.cross_validate(context, candidates, [split]).scores, strict=True
    ):
        with warnings.catch_warnings(action="ignore"):
            by_hand = estimator._configured(candidate).fit(bags[split.train], y[split.train])
        _assert_same_scores(scores[split.test], by_hand.model_.bag_scores(bags[split.test]))
