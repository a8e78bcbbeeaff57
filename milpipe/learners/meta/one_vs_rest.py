"""Many classes or labels from any binary learner: a model for each, all on one geometry."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import HasSpread
from milpipe.learners.base import BaseLearner, Model
from milpipe.learners.context import Context
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split

PER_OUTPUT = "per_output"
"""In a resolved candidate: a list with the parameters that "auto" made different for each output."""


@dataclass(frozen=True, eq=False)
class Unanimous:
    """The model of an output on which all training bags agree."""

    sign: float
    converged: bool = True

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return np.full(len(bags), self.sign)

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return np.full(bags.n_instances, self.sign)


@dataclass(frozen=True, eq=False)
class StackedModels:
    """Scores have a row for each output."""

    models: tuple[Model, ...]

    @property
    def converged(self) -> bool:
        return all(model.converged for model in self.models)

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return np.array([model.bag_scores(bags) for model in self.models])

    def instance_scores(self, bags: Bags) -> np.ndarray | None:
        rows = [model.instance_scores(bags) for model in self.models]
        return None if any(row is None for row in rows) else np.array(rows)


def unanimous_sign(context: Context, train: np.ndarray) -> float | None:
    """The sign of all the training bags, if they have but one."""
    signs = context.signs[train]
    return float(signs[0]) if (signs == signs[0]).all() else None


class OneVsRest(BaseLearner):
    """Trains `learner` on each output of a context. A search picks one candidate for all of them."""

    def __init__(self, learner: Any, params: Candidate | None = None) -> None:
        self.learner = learner
        self.params = params

    def for_target(self, target: str) -> BaseLearner:
        return self

    def configured(self, params: Candidate) -> Self:
        return type(self)(self.learner, (self.params or {}) | params)

    def check_params(self) -> None:
        self.member().check_params()

    def search_space(self) -> dict[str, list[Any]]:
        return self.member().search_space()

    def rung_parameters(self) -> set[str]:
        return self.member().rung_parameters()

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        return self.member().layers(geometry, candidates)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        """For one output."""
        return self.member().seconds_per_fit(sizes, n_features)

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return self.member().bytes_per_fit(sizes, n_features)

    def member(self, output: int = 0) -> Any:
        """The binary learner of one output."""
        return self.learner.configured(_of_output(self.params, output)) if self.params else self.learner

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        resolved = {}
        for output in range(len(context.outputs)):
            binary = context.output(output)
            if unanimous_sign(binary, context.geometry.train) is None:
                resolved[output] = self.member(output).resolve(binary, candidates)
        stand_in = next(iter(resolved.values()), candidates)  # for outputs that are never trained
        by_output = (resolved.get(output, stand_in) for output in range(len(context.outputs)))
        return [_merged(alike) for alike in zip(*by_output, strict=True)]

    def train(self, context: Context, split: Split) -> tuple[Model, Decisions]:
        models: list[Model] = []
        scores = np.empty((len(context.outputs), len(split.test)))
        for output in range(len(scores)):
            binary = context.output(output)
            if (sign := unanimous_sign(binary, split.train)) is None:
                model, (scores[output], _) = self.member(output).train(binary, split)
            else:
                model, scores[output] = Unanimous(sign), sign
            models.append(model)
        return StackedModels(tuple(models)), Decisions.of(context.target, scores)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), *context.outputs.shape))
        for output in range(len(context.outputs)):
            binary = context.output(output)
            signs = [unanimous_sign(binary, split.train) for split in splits]
            if mixed := [split for split, sign in zip(splits, signs, strict=True) if sign is None]:
                own = [_of_output(candidate, output) for candidate in candidates]
                scores[:, output] = self.member(output).cross_validate(binary, own, mixed).scores
            for split, sign in zip(splits, signs, strict=True):
                if sign is not None:
                    scores[:, output, split.test] = sign
        return Decisions.of(context.target, scores)


def _merged(by_output: tuple[Candidate, ...]) -> Candidate:
    first = by_output[0]
    shared = {name: first[name] for name in first if all(repr(own.get(name)) == repr(first[name]) for own in by_output)}
    rests = [{name: value for name, value in own.items() if name not in shared} for own in by_output]
    return shared | ({PER_OUTPUT: rests} if any(rests) else {})


def _of_output(candidate: Candidate, output: int) -> Candidate:
    shared = {name: value for name, value in candidate.items() if name != PER_OUTPUT}
    return shared | (candidate[PER_OUTPUT][output] if PER_OUTPUT in candidate else {})
