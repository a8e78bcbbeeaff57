"""What YARDS and Box keep from one fold to the next."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC

from milpipe import Bags, InputError, make_method
from milpipe.kernels.boxes import BoxCounter
from milpipe.kernels.tables import lasting
from milpipe.kernels.tables.geometry import Geometry
from milpipe.kernels.tables.per_instance import MeanSimilarityTable
from milpipe.learners.context import Context
from milpipe.selection.split import Split


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    monkeypatch.setattr(lasting, "_latest", None)


def fold_scores(learner, bags, y, test):
    train = np.setdiff1d(np.arange(len(y)), test)
    geometry = Geometry(Bags.from_list(bags), train)
    geometry.origin = None
    context = Context(geometry, np.where(np.isin(np.arange(len(y)), test), 0.0, y), np.arange(2), np.ones(len(y)))
    return learner.train(context, Split(train, np.array(test)))[1].scores


@pytest.mark.parametrize("stored_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "params", "owner", "work"),
    [
        ("YARDS", {"gamma": 0.5, "gamma2": 0.25}, MeanSimilarityTable, "compute"),
        ("Box", {"grid": "all"}, BoxCounter, "place"),
    ],
)
def test_folds_share_the_work_until_the_bags_change(name, params, owner, work, stored_as, random_bags, monkeypatch):
    calls, original = [], getattr(owner, work)
    monkeypatch.setattr(owner, work, lambda *args: calls.append(1) or original(*args))
    learner, (bags, y) = make_method(name, C=10, **params), random_bags(0, 12)
    moved = [stored_as(bag) for bag in [*bags[:-1], bags[-1] + 1]]
    bags = [stored_as(bag) for bag in bags]
    alone = fold_scores(learner, moved, y, [2, 3])
    fold_scores(learner, bags, y, [0, 1])
    fold_scores(learner, bags, -y, [2, 3])
    assert len(calls) == 2
    fold_scores(learner, moved, y, [0, 1])
    assert_array_equal(fold_scores(learner, moved, y, [2, 3]), alone)
    assert len(calls) == 3


@pytest.mark.parametrize(("name", "params"), [("YARDS", {}), ("Box", {"grid": "all"})])
def test_fit_keeps_nothing(name, params, random_bags):
    make_method(name, **params).fit(*random_bags(0, 12))
    assert lasting._latest is None


@pytest.mark.parametrize(("grid", "spanned"), [("train", slice(10)), ("all", slice(12))])
def test_held_out_bags_stretch_the_grid_only_on_request(grid, spanned, random_bags):
    bags, y = random_bags(0, 12)
    bags[-1] = 5 * bags[-1]
    counter = BoxCounter.spanning(Bags.from_list(bags[spanned]), None, 0.1, 0.01, 0)
    placed = counter.place(Bags.from_list(bags))
    vectors = np.exp(counter.log_ratios(placed, placed[:10]) / 5)
    gram = vectors @ vectors[:10].T
    gram /= gram[:10].max()
    expected = SVC(kernel="precomputed", C=30, tol=1e-8).fit(gram[:10], y[:10]).decision_function(gram[10:])
    learner = make_method("Box", C=30, root=5, grid=grid, tol=1e-8)
    assert_allclose(fold_scores(learner, bags, y, [10, 11]), expected, atol=1e-4)


def test_box_can_leave_instances_unscored(random_bags):
    bags, y = random_bags(0, 12)
    with pytest.raises(InputError, match="does not score instances"):
        make_method("Box", score_instances=False).fit(bags, y).instance_scores(bags)
