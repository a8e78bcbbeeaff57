"""The kinds of example that instance-level SVMs are put together from. Each cost is multiplied by its bag's weight."""

import numpy as np
from numpy.typing import ArrayLike

from milpipe.learners.instance.pool import Side, Training
from milpipe.solvers.problem import Problem, svm_problem


def instances(side: Side, signs: ArrayLike, cost: ArrayLike) -> Problem:
    """Return every instance as an example with its own slack. `signs` and `cost` may differ among `side.points`."""
    return svm_problem(np.full(len(side.points), signs), side.mass * cost, points=side.points)


def instances_at_bag_cost(training: Training, side: Side, sign: int) -> Problem:
    """Return every instance, at a cost such that a bag of its class's average size costs 1 / bags."""
    return instances(side, sign, side.n_bags / (training.n_bags * side.n_instances))


def negatives_sharing_slack(side: Side, cost: float) -> Problem:
    """Return every instance as a negative, with one slack for each bag."""
    held = side.pool.counts[side.bags]
    group, costs = np.repeat(np.arange(side.n_bags), np.diff(held.indptr)), side.weights * cost
    return svm_problem(np.full(len(group), -1), costs[group], points=held.indices, group=group, group_costs=costs)


def one_per_bag(side: Side, points: np.ndarray, cost: ArrayLike, margins: ArrayLike = 1.0) -> Problem:
    """Return a positive example at `points` for each bag: its witness or its summary."""
    return svm_problem(np.ones(side.n_bags), side.weights * cost, points=points, margins=margins)


def own_signs(side: Side, scores: np.ndarray) -> np.ndarray:
    """Return the label that each of `side.points` gives itself. Zero counts as positive."""
    return np.where(scores[side.points] >= 0, 1.0, -1.0)
