"""Many classes or labels from any binary learner: a model for each, all on one geometry."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import HasSpread
from milpipe.learners.context import Context
from milpipe.learners.interface import BaseLearner, Model, SearchSpace
from milpipe.learners.paths import Fit, Output, fit_paths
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


class OneVsRest(BaseLearner):
    """Trains `learner` on each output of a context. A search picks one candidate for all of them.

    `per_output` holds the parameters that `resolve` made different for each output.
    """

    def __init__(self, learner: Any, per_output: list[Candidate] | None = None) -> None:
        self.learner = learner
        self.per_output = per_output
        self._tunes_threshold = learner._tunes_threshold

    def for_target(self, target: str) -> BaseLearner:
        return self

    def search_space(self) -> SearchSpace:
        return self.learner.search_space()

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        return self.learner.layers(geometry, candidates)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        """Return the cost of one output's fit."""
        return self.learner.seconds_per_fit(sizes, n_features)

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return self.learner.bytes_per_fit(sizes, n_features)

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        binaries = enumerate(map(context.output, range(len(context.outputs))))
        resolved = {
            output: self.learner.resolve(binary, candidates)
            for output, binary in binaries
            if np.ptp(binary.signs[context.geometry.train])
        }
        stand_in = next(iter(resolved.values()), candidates)  # for outputs that are never trained
        by_output = (resolved.get(output, stand_in) for output in range(len(context.outputs)))
        return [_merged(alike) for alike in zip(*by_output, strict=True)]

    def train(self, context: Context, split: Split) -> tuple[Model, Decisions]:
        candidate = {PER_OUTPUT: self.per_output} if self.per_output else {}
        outputs, scores = _outputs(context, [candidate], [split])
        scores = scores[0][:, split.test]
        models: list[Model] = [Unanimous(float(signs[split.train[0]])) for signs in context.outputs]
        for fit in fit_paths(self.learner, context, outputs, [split]):
            models[fit.output], scores[fit.output] = self._member_of(fit), fit.scores
            del fit
        return self._joined(models, context, split), Decisions.of(context.target, scores)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        outputs, scores = _outputs(context, candidates, splits)
        if self.learner._has_own("cross_validate"):
            for number, (binary, own_candidates, skipped) in enumerate(outputs):
                if kept := [split for place, split in enumerate(splits) if place not in skipped]:
                    tested = np.concatenate([split.test for split in kept])
                    found = self.learner.cross_validate(binary, own_candidates, kept)
                    scores[:, number, tested] = found.scores[:, tested]
        else:
            for fit in fit_paths(self.learner, context, outputs, splits):
                scores[fit.candidate, fit.output, fit.job.test] = fit.scores
                del fit
        return Decisions.of(context.target, scores)

    def _member_of(self, fit: Fit) -> Any:
        """Return what `_joined` needs of one output's fit."""
        return fit.model()

    def _joined(self, members: list[Any], context: Context, split: Split) -> Model:
        """Return the model of all outputs. Those on which the training bags agree come as `Unanimous`."""
        return StackedModels(tuple(members))

    def _configured(self, params: Candidate) -> Self:
        shared = {name: value for name, value in params.items() if name != PER_OUTPUT}
        return type(self)(self.learner._configured(shared), params.get(PER_OUTPUT, self.per_output))

    @property
    def _bandwidth_parameters(self) -> Collection[str]:  # type: ignore[override]
        return self.learner._bandwidth_parameters


def _outputs(context: Context, candidates: list[Candidate], splits: list[Split]) -> tuple[list[Output], np.ndarray]:
    """Return each output's binary problem, and an array of shape (candidates, outputs, bags) for the scores.

    Where a split's training bags all agree, an output skips that split, whose scores are filled in with their sign.
    """
    outputs, scores = [], np.zeros((len(candidates), *context.outputs.shape))
    for number, signs in enumerate(context.outputs):
        skipped = [place for place, split in enumerate(splits) if not np.ptp(signs[split.train])]
        for train, test in (splits[place] for place in skipped):
            scores[:, number, test] = signs[train[0]]
        outputs.append(Output(context.output(number), [_of_output(one, number) for one in candidates], skipped))
    return outputs, scores


def _merged(by_output: tuple[Candidate, ...]) -> Candidate:
    """Return one candidate that stands for each output's own."""
    first = by_output[0]
    shared = {name: first[name] for name in first if all(repr(own.get(name)) == repr(first[name]) for own in by_output)}
    rests = [{name: value for name, value in own.items() if name not in shared} for own in by_output]
    return shared | ({PER_OUTPUT: rests} if any(rests) else {})


def _of_output(candidate: Candidate, output: int) -> Candidate:
    if PER_OUTPUT not in candidate:
        return candidate
    shared = {name: value for name, value in candidate.items() if name != PER_OUTPUT}
    return shared | candidate[PER_OUTPUT][output]
