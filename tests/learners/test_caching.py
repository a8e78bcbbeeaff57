"""What learners keep in the cache: who shares it, that it changes no result, and that it ends with the fit."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from milpipe import Bags, Dataset, InputError, make_method
from milpipe.cache import Cache, Section, using
from milpipe.kernels.boxes import BoxCounter
from milpipe.kernels.feature_maps import FeatureMap, FourierMap, NystroemMap
from milpipe.kernels.tables.base import gammas_by_table
from milpipe.kernels.tables.geometry import Geometry
from milpipe.kernels.tables.means import MeanTable
from milpipe.kernels.tables.per_instance import MeanSimilarityTable
from milpipe.learners.context import Context
from milpipe.learners.shuffling.weight_rows import Basis
from milpipe.memory import limited_to
from milpipe.models import fit_model
from milpipe.selection.candidates import candidates_from
from milpipe.selection.split import Split, inner_splits

N_BAGS, ROOMY = 24, 10**10
Y = np.where(np.arange(N_BAGS) % 2, 1.0, -1.0)
CACHING = [
    *((name, {}) for name in ("NSK", "Level-2", "Sliced-EMD", "MILES", "YARDS", "MInD", "Pooled", "CCCP-SVM")),
    *((name, {}) for name in ("NSK+SMILe4", "YARDS+SMILe4", "MInD+Bagging2", "MITI", "RELIC", "PPMM", "CCE")),
    ("NSK-Nystroem", {"n_components": 16}),
    ("NSK-RFF", {"n_components": 16}),
    ("Box", {"grid": "train"}),
    ("Box", {"grid": "all"}),
]


def some_bags(stored_as=np.asarray):
    random = np.random.default_rng(0)
    return Bags.from_list([stored_as(random.normal(size=(random.integers(2, 6), 3)) + 0.5 * sign) for sign in Y])


def fold_scores(learner, bags, y, first_tested, shared):
    """The scores of a search over two values of each parameter, and of a refit, with four bags held out."""
    test = np.arange(first_tested, first_tested + 4)
    train, inner, signs = np.setdiff1d(np.arange(N_BAGS), test), np.arange(N_BAGS) // 2 % 2, y.copy()
    inner[test], signs[test] = -1, 0
    with using(shared.cache):
        context = Context(Geometry.of_fold(bags, train, None, shared), signs, np.arange(2), np.ones(N_BAGS))
        space = {name: values[len(values) // 2 - 1 :][:2] for name, values in learner.search_space().items()}
        candidates = candidates_from(space, (), None, 0)
        if shared.cache.capacity:
            for table, gammas in gammas_by_table(learner.layers(context.geometry, candidates)).items():
                context.geometry.prefetch(table, gammas)
        candidates = learner.resolve(context, candidates)
        searched = learner.cross_validate(context, candidates, inner_splits(inner))
        return np.append(
            searched.scores, learner._configured(candidates[0]).train(context, Split(train, test))[1].scores
        )


@pytest.mark.parametrize(("name", "params"), CACHING)
def test_neither_eviction_nor_an_earlier_fold_changes_a_bit(name, params):
    learner, bags, shared = make_method(name, **params), some_bags(), Cache(ROOMY).section()
    fold_scores(learner, bags, -Y, 0, shared)
    assert_array_equal(fold_scores(learner, bags, Y, 8, shared), fold_scores(learner, bags, Y, 8, Cache(0).section()))


@pytest.mark.parametrize("stored_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("maker", [MeanTable, MeanSimilarityTable, NystroemMap, FourierMap])
def test_a_layer_does_not_depend_on_the_others_of_its_pass(maker, stored_as):
    random = np.random.default_rng(0)
    bags = Bags.from_list([stored_as(random.normal(size=(size, 9))) for size in random.integers(1, 60, size=30)])
    if issubclass(maker, FeatureMap):
        layers = partial(maker.drawn(bags, np.arange(30), 64, 0).means, bags)
    else:
        layers = partial(maker().between, bags, bags, None)
    gammas = sorted([0.3, *2.0 ** np.arange(-10, 3)])
    for step in (1, 3):
        apart = [layers(gammas[start : start + step]) for start in range(0, len(gammas), step)]
        assert_array_equal(np.concatenate(apart), layers(gammas))


@pytest.mark.parametrize("stored_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "params", "owner", "work"),
    [
        ("YARDS", {"gamma": 0.5}, MeanSimilarityTable, "compute"),
        ("Box", {"grid": "all"}, BoxCounter, "place"),
        ("NSK+SMILe4", {}, Basis, "__init__"),
    ],
)
def test_folds_and_labellings_share_the_work(name, params, owner, work, stored_as, monkeypatch):
    learner, bags, shared = make_method(name, **params), some_bags(stored_as), Cache(ROOMY).section()
    fold_scores(learner, bags, Y, 0, shared)
    monkeypatch.setattr(owner, work, None)
    assert np.isfinite(fold_scores(learner, bags, -Y, 4, shared)).all()


@pytest.mark.parametrize("name", ["YARDS", "NSK+SMILe4", "CCCP-SVM", "Pooled"])
@pytest.mark.parametrize("scale", ["train", "dataset", "none"])
def test_nothing_of_the_data_outlives_a_fit(name, scale, monkeypatch):
    bags, original = some_bags(), Section.__init__
    watched = [weakref.ref(bags.instances)]
    monkeypatch.setattr(Section, "__init__", lambda *args: watched.append(weakref.ref(args[0])) or original(*args))
    kept = (
        make_method(name).fit(bags, Y),
        fit_model(Dataset(bags, Y), {"name": name, "trials": 2}, folds=2, scale=scale),
    )
    del bags
    gc.collect()
    assert all(kept) and len(watched) > 3
    assert not any(reference() is not None for reference in watched)


def test_a_fit_that_cannot_fit_is_refused_before_any_work():
    bags = Bags(np.arange(20_000.0)[:, None], np.arange(20_001))
    with limited_to(10**9), pytest.raises(InputError, match=r"needs about \d+\.\d GB.*limit here is 1.0 GB"):
        fit_model(Dataset(bags, np.arange(20_000) % 2), "NSK")
