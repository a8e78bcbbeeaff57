"""What the SVM learners share: their solvers, and searching C along a warm path."""

from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, Self

from milpipe.errors import unknown_name
from milpipe.learners.base import Learner
from milpipe.learners.context import Context
from milpipe.parameters import auto_multiple, bandwidth_for, check_positive
from milpipe.selection.candidates import Candidate, chains
from milpipe.solvers import interior_point
from milpipe.solvers.problem import Solution
from milpipe.solvers.smo import solver as smo

SOLVERS: dict[str, Callable[..., list[Solution]]] = {"smo": smo.solve_path, "cvxopt": interior_point.solve_path}


def _chains_by_bandwidth(candidates: list[Candidate]) -> list[tuple[Candidate, list[int]]]:
    """Return the chains along C in order of γ, so that a cache too small for all layers still makes each only once."""

    def bandwidth(chain: tuple[Candidate, list[int]]) -> float:
        gamma = chain[0].get("gamma")
        return float(gamma) if isinstance(gamma, Real) else 0.0

    return sorted(chains(candidates, along="C"), key=bandwidth)


class SVMLearner(Learner):
    C: float | str
    tol: float
    solver: str
    class_weight: Any

    def resolved_bandwidths(self, context: Context) -> Candidate:
        """Numbers for the "auto" parameters other than C."""
        raise NotImplementedError

    def default_cost(self, context: Context) -> float:
        """What C = "auto" stands for, once the bandwidths are numbers."""
        raise NotImplementedError

    def check_params(self) -> None:
        auto_multiple("C", self.C)
        if self.solver not in SOLVERS:
            raise unknown_name("solver", self.solver, SOLVERS)
        check_positive("tol", self.tol)
        if isinstance(self.class_weight, str) and self.class_weight != "balanced":
            raise unknown_name("class_weight", self.class_weight, ["balanced"])

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        resolved = list(candidates)
        for others, positions in _chains_by_bandwidth(candidates):
            learner = self.configured(others)
            learner.check_params()
            others = others | learner.resolved_bandwidths(context)
            costs = [candidates[position].get("C", self.C) for position in positions]
            multiples = [auto_multiple("C", cost) for cost in costs]
            default = self.configured(others).default_cost(context) if any(multiples) else 0.0
            for position, cost, multiple in zip(positions, costs, multiples, strict=True):
                resolved[position] = {"C": float(f"{multiple * default:.3g}") if multiple else cost} | others
        return resolved

    def cost_paths(self, candidates: list[Candidate]) -> Iterator[tuple[Self, list[int], list[float]]]:
        """For each setting of the other parameters: the learner, and its candidates' positions and C, C ascending."""
        for others, positions in _chains_by_bandwidth(candidates):
            positions.sort(key=lambda position: candidates[position]["C"])
            yield self.configured(others), positions, [candidates[position]["C"] for position in positions]


class InstanceKernelSVM(SVMLearner):
    """An SVM whose only bandwidth is the γ of its instance kernel."""

    gamma: float | str

    def rung_parameters(self) -> set[str]:
        return {"gamma"}

    def resolved_bandwidths(self, context: Context) -> Candidate:
        multiple = auto_multiple("gamma", self.gamma)
        return {"gamma": multiple * bandwidth_for(context.geometry.spread)} if multiple else {}
