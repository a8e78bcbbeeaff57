"""The one loop over candidates, and the constraints that parameters declare."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from milpipe import Bags, make_method
from milpipe.data.targets import Target
from milpipe.errors import InputError
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.base import Learner
from milpipe.learners.context import Context
from milpipe.learners.registry import METHODS
from milpipe.selection.split import Split


@dataclass(eq=False, repr=False)
class Recorder(Learner):
    """Scores every bag C × shape × width, and notes what it is asked to do."""

    C: float = 1
    shape: float = 1
    width: float = 1
    calls: list = field(default_factory=list)

    _path_parameters, _sharing_parameters = ("C",), ("shape",)

    def _prepare(self, search):
        self.calls.append("prepare")
        return [self.width] * len(search.splits)

    def _fit_path(self, job):
        self.calls.append(job.values("C"))
        return [(None, np.full(len(job.test), cost * self.shape * job.prepared)) for cost in job.values("C")]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_paths_ascend_and_share_their_preparation(n_classes):
    y = np.arange(12) % n_classes
    target = Target.of_classes(y, len(y), None, None)
    context = Context.of(Geometry(Bags.from_list(np.ones((12, 1, 1)))), target, target.encode(y, len(y)))
    halves = np.split(np.arange(12), 2)
    candidates = [{"C": C, "shape": shape, "width": width} for C in (7, 1) for shape in (2, 3) for width in (5, 11)]
    candidates = np.random.default_rng(0).permutation(candidates).tolist()

    learner = Recorder()
    found = learner.for_target(target.kind).cross_validate(context, candidates, [Split(*halves), Split(*halves[::-1])])

    for candidate, scores in zip(candidates, found.scores, strict=True):
        assert_array_equal(scores, np.prod(list(candidate.values())))
    n_outputs = 1 if n_classes == 2 else n_classes
    assert learner.calls == 2 * (["prepare"] + [[1, 7]] * 2 * 2 * n_outputs)  # widths × shapes × splits


@pytest.mark.parametrize("name", METHODS)
def test_every_numeric_parameter_refuses_what_is_no_number(name):
    estimator = make_method(name)
    estimator.check_params()
    for parameter, default in estimator.get_params(deep=False).items():
        for wrong in ("many", np.nan) if type(default) in (int, float) or default == "auto" else ():
            with pytest.raises(InputError, match=parameter):
                make_method(name, **{parameter: wrong}).check_params()
