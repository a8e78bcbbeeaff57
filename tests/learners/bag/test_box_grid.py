"""Which bags span the box kernel's grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from milpipe import Bags, InputError, make_method
from milpipe.kernels.boxes import BoxCounter
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.context import Context
from milpipe.selection.split import Split


@pytest.mark.parametrize(("grid", "spanned"), [("train", slice(10)), ("all", slice(12))])
def test_held_out_bags_stretch_the_grid_only_on_request(grid, spanned, random_bags):
    bags, y = random_bags(0, 12)
    bags[-1] = 5 * bags[-1]
    counter = BoxCounter.spanning(Bags.from_list(bags[spanned]), None, 0.1, 0.01, 0, padding=0.5)
    placed = counter.place(Bags.from_list(bags))
    vectors = np.exp(counter.log_ratios(placed, placed[:10]) / 5)
    gram = vectors @ vectors[:10].T
    gram /= gram[:10].max()
    expected = SVC(kernel="precomputed", C=30, tol=1e-8).fit(gram[:10], y[:10]).decision_function(gram[10:])
    learner = make_method("Box", C=30, root=5, grid=grid, tol=1e-8)
    context = Context(Geometry(Bags.from_list(bags), np.arange(10)), np.r_[y[:10], 0, 0], np.arange(2), np.ones(12))
    assert_allclose(learner.train(context, Split(np.arange(10), np.array([10, 11])))[1].scores, expected, atol=1e-4)


def test_box_can_leave_instances_unscored(random_bags):
    bags, y = random_bags(0, 12)
    with pytest.raises(InputError, match="does not score instances"):
        make_method("Box", score_instances=False).fit(bags, y).instance_scores(bags)
