"""The loop that fits a search's candidates on its splits, for one output or for each class or label in turn.

Candidates that differ only in a learner's `_path_parameters` form a path, which one call of its `_fit_path` fits
together: by warm starts along C, say, or by reading all numbers of rounds off one run of boosting.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.context import Context
from milpipe.parameters import size_order
from milpipe.progress import steps
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Split

Fits = Iterable[tuple[Any, np.ndarray]]
"""For each learner of a path: what it learnt, and its scores of the test bags."""


@dataclass(eq=False)
class Search:
    """What a learner's `_prepare` may know of the whole search.

    `learners` holds the learner of each call of `_prepare`, in their order. `context` has all outputs.
    """

    context: Context
    splits: list[Split]
    learners: list[Any]
    is_single_fit: bool
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def reuse(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Return the value of the last call if its key was the same, and else `make()`."""
        if key not in self._kept:
            self._kept.clear()  # first, so that the new value can take the old one's memory
            self._kept[key] = make()
        return self._kept[key]


class Job(NamedTuple):
    """One path to fit on one split. `path` holds a learner for each candidate, and `prepared` is from `_prepare`."""

    context: Context
    train: np.ndarray
    test: np.ndarray
    path: list[Any]
    prepared: Any

    @property
    def geometry(self) -> Geometry:
        return self.context.geometry

    @property
    def signs(self) -> np.ndarray:
        """+1 or −1 for each training bag."""
        return self.context.signs[self.train]

    @property
    def weights(self) -> np.ndarray:
        """Each training bag's sample weight times the weight of its class."""
        return self.context.weights(self.train, self.path[0]._class_weight)

    def test_bags(self) -> Bags:
        return self.geometry.bags[self.test]

    def values(self, name: str) -> list[float]:
        """Return the values of one parameter along the path."""
        return [float(getattr(learner, name)) for learner in self.path]


class Output(NamedTuple):
    """One problem of a search: its labels, its resolved candidates, and the numbers of the splits to leave out."""

    context: Context
    candidates: list[Candidate]
    skipped: Collection[int] = ()


class Fit(NamedTuple):
    """One candidate, fitted for one output on one split. `predicted` is None where the scores imply the predictions."""

    candidate: int
    output: int
    job: Job
    learner: Any
    learnt: Any
    scores: np.ndarray
    predicted: np.ndarray | None = None

    def model(self) -> Any:
        return self.learnt if self.learner is None else self.learner._model_of(self.learnt, self.job)

    def without_preparation(self) -> "Fit":
        """Return this fit without what was prepared for it, for a learner whose `_model_of` does not read that."""
        return self._replace(job=self.job._replace(prepared=None))


class _Path(NamedTuple):
    output: int
    positions: list[int]
    learners: list[Any]


def fit_paths(learner: Any, context: Context, outputs: list[Output], splits: list[Split]) -> Iterator[Fit]:
    """Fit every candidate of every output on every split.

    A fit refers to what was prepared for it, which may be large. Let go of it before asking for the next.
    """
    groups = _grouped_paths(learner, outputs)
    is_single_fit = len(splits) == len(outputs[0].candidates) == 1
    search = Search(context, splits, [group[0].learners[0] for group in groups], is_single_fit)
    for group in steps(groups):
        yield from _fit_group(search, group, outputs)


def _fit_group(search: Search, group: list[_Path], outputs: list[Output]) -> Iterator[Fit]:
    """Fit the paths that share one preparation."""
    first = group[0].learners[0]
    by_split = [None] * len(search.splits) if first._has_own("train") else first._prepare(search)
    for number, (split, prepared) in enumerate(zip(search.splits, by_split, strict=False)):
        for output, positions, path in group:
            if number in outputs[output].skipped:
                continue
            job = Job(outputs[output].context, split.train, split.test, path, prepared)
            if first._has_own("train"):
                model, decisions = path[0].train(job.context, split)
                yield from (Fit(position, output, job, None, model, *decisions) for position in positions)
                continue
            for position, learner, (learnt, scores) in zip(positions, path, path[0]._fit_path(job), strict=True):
                yield Fit(position, output, job, learner, learnt, scores)


def _grouped_paths(learner: Any, outputs: list[Output]) -> list[list[_Path]]:
    """Return the paths, each ascending in its first parameter, in groups that share one preparation."""
    along = () if learner._has_own("train") else learner._path_parameters
    groups: dict[str, list[_Path]] = {}
    for output, (_, candidates, _) in enumerate(outputs):
        for others, positions in group_candidates(candidates, along):
            if along:
                positions.sort(key=lambda position: size_order(candidates[position].get(along[0])))
            shared = learner._configured(others)
            path = [shared._copy(_only(candidates[position], along)) for position in positions]
            key = repr([item for item in others.items() if item[0] not in learner._sharing_parameters])
            groups.setdefault(key, []).append(_Path(output, positions, path))
    return sorted(groups.values(), key=lambda group: group[0].learners[0]._search_order())


def group_candidates(candidates: list[Candidate], along: Collection[str]) -> list[tuple[Candidate, list[int]]]:
    """Group the candidates that differ only in the parameters `along`: their other parameters, and their positions."""
    groups: dict[str, tuple[Candidate, list[int]]] = {}
    for position, candidate in enumerate(candidates):
        others = {name: value for name, value in candidate.items() if name not in along}
        groups.setdefault(repr(others), (others, []))[1].append(position)
    return list(groups.values())


def _only(candidate: Candidate, names: Collection[str]) -> Candidate:
    return {name: candidate[name] for name in names if name in candidate}
