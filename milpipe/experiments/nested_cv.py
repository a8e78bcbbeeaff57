"""One outer fold of nested cross-validation: search on the inner folds, refit, and decide on the test bags.

`fit` runs this on threads and a study on Dask workers. Neither adds anything that could change a result.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from milpipe.experiments.method import StudyMethod
from milpipe.keys import derive_seed
from milpipe.learners.base import Learner, Model
from milpipe.learners.context import Context
from milpipe.learners.meta.calibration import CalibratedModel, Calibration
from milpipe.selection.candidates import Candidate
from milpipe.selection.folds import Fold
from milpipe.selection.metrics import RANKING_METRICS
from milpipe.selection.protocol import Protocol
from milpipe.selection.search import best_by, inner_scores
from milpipe.selection.split import Decisions, Split, inner_splits, outer_split
from milpipe.selection.thresholds import best_thresholds
from milpipe.timing import working_seconds


class Choice(NamedTuple):
    """The parameters and the threshold that one metric picked.

    `inner_scores` is that metric for every candidate, and `out_of_fold` holds the chosen one's scores for the training
    bags. Both are None if there was nothing to search.
    """

    params: Candidate
    inner_scores: np.ndarray | None
    threshold: np.ndarray | None = None
    out_of_fold: np.ndarray | None = None

    def applied_to(self, decisions: Decisions) -> Decisions:
        """Return the decisions at the tuned threshold, if there is one. Many labels have one each."""
        return decisions if self.threshold is None else Decisions.of("binary", decisions.scores, self.threshold)


class Search(NamedTuple):
    """The candidates that were tried, each metric's choice, and the time that it took."""

    candidates: list[Candidate]
    choices: dict[str, Choice]
    seconds: float


class Refit(NamedTuple):
    """A model trained with the chosen parameters, and its decisions on the test bags before any tuned threshold.

    `calibration` is the model's own, if it has one.
    """

    params: Candidate
    seed: int
    decisions: Decisions
    instance_scores: np.ndarray | None
    converged: bool
    seconds: float
    model: Model | None = None
    calibration: Calibration | None = None


@dataclass(frozen=True)
class OuterFold:
    """One method on one outer fold of the dataset named `dataset`. `context` has the training labels alone."""

    method: StudyMethod
    dataset: str
    protocol: Protocol
    fold: Fold
    context: Context

    @property
    def split(self) -> Split:
        """The training bags and the test bags."""
        return outer_split(self.fold.inner)

    def seed(self, purpose: str) -> int:
        """Return a seed that depends on the fold, but not on the method."""
        return derive_seed(self.protocol.seed, self.dataset, self.fold.repeat, self.fold.number, purpose)

    def search(self, always: bool = False) -> Search:
        """Choose parameters and a threshold for each metric. See `search_fold`."""
        seed = self.seed("fit")
        return search_fold(self.method, self.dataset, self.protocol, self.context, self.fold.inner, seed, always)

    def refit(self, choice: Choice, repetition: int = 0, score_instances: bool = False) -> Refit:
        """Train on all training bags, and decide on the test bags. Repetitions differ by their seeds alone."""
        (train, test), seed = self.split, derive_seed(self.seed("fit"), repetition)
        split = Split(train, test if len(test) else train[:1])  # a learner expects something to score
        return refit_fold(self.method, choice, self.context, split, seed, score_instances)


def search_fold(
    method: StudyMethod,
    dataset: str,
    protocol: Protocol,
    context: Context,
    inner_folds: np.ndarray,
    seed: int,
    always: bool = False,
) -> Search:
    """Cross-validate the candidates on the inner folds, and return the best for each metric.

    A lone candidate is cross-validated only to tune its threshold, or if its out-of-fold scores are `always` wanted.
    """
    began, target, truth = working_seconds(), context.target, context.truth
    learner = method.learner().for_target(target)
    candidates = method.candidates(cast(Learner, learner), protocol.seed, dataset)
    learner = learner._configured(dict.fromkeys(_seed_parameters(method, candidates[0], target), seed))
    candidates = learner.resolve(context, candidates)
    splits, train = inner_splits(inner_folds), outer_split(inner_folds).train
    tunes = tunes_threshold(method, protocol, target)
    choices, searches = {}, dict[str, Decisions]()  # all metrics share a search, unless the method takes the metric
    for metric in protocol.metrics_for(target):
        own = _metric_parameter(method, protocol, target, metric)
        if len(candidates) == 1 and not (tunes or always):
            choices[metric] = Choice(candidates[0] | own, None)
            continue
        if repr(own) not in searches:
            with method.seeded(seed):
                searches[repr(own)] = learner._configured(own).cross_validate(context, candidates, splits)
        require_finite(searched := searches[repr(own)])
        cuts = best_thresholds(metric, truth[..., train], searched.scores[..., train]) if tunes else None
        decisions = searched if cuts is None else Decisions.of(target, searched.scores, cuts)
        scores = inner_scores(metric, truth, decisions, splits, protocol.aggregate == "pooled", target)
        best = best_by(metric, scores)
        threshold = None if cuts is None else cuts[best]
        choices[metric] = Choice(candidates[best] | own, scores, threshold, searched.scores[best][..., train])
    return Search(candidates, choices, working_seconds() - began)


def refit_fold(
    method: StudyMethod, choice: Choice, context: Context, split: Split, seed: int, score_instances: bool
) -> Refit:
    """Train from cold with the chosen parameters, and decide on the test bags."""
    began = working_seconds()
    params = choice.params | dict.fromkeys(_seed_parameters(method, choice.params, context.target), seed)
    with method.seeded(seed):
        model, decisions = method.learner().for_target(context.target)._configured(params).train(context, split)
        seconds = working_seconds() - began
        require_finite(decisions)
        instance_scores = model.instance_scores(context.geometry.bags[split.test]) if score_instances else None
    calibration = model.of_its_scores() if isinstance(model, CalibratedModel) else None
    return Refit(params, seed, decisions, instance_scores, bool(model.converged), seconds, model, calibration)


def tunes_threshold(method: StudyMethod, protocol: Protocol, target: str) -> bool:
    """Return whether the search tunes a threshold. By default it does for methods whose zero means little."""
    if target not in ("binary", "multilabel") or protocol.threshold == "zero":
        return False
    return protocol.threshold == "tuned" or method.learner()._tunes_threshold


def require_finite(decisions: Decisions) -> None:
    """Raise `ArithmeticError` if a score is NaN or infinite."""
    if not np.isfinite(decisions.scores).all():
        raise ArithmeticError("The method gave scores that are NaN or infinite.")


def _metric_parameter(method: StudyMethod, protocol: Protocol, target: str, metric: str) -> Candidate:
    """Return the parameter that passes the metric to a method that sets its own threshold by it, as `auto` does."""
    is_default = metric == "accuracy" or metric in RANKING_METRICS
    if is_default or protocol.threshold == "zero" or "metric" in method.params | method.search:
        return {}
    return {"metric": metric} if method.takes_metric(target) else {}


def _seed_parameters(method: StudyMethod, candidate: Candidate, target: str) -> list[str]:
    """Return the parameters to seed.

    For other targets than binary, a candidate can hold what the named method does not take, such as an SVR's epsilon.
    """
    own = {name: value for name, value in candidate.items() if target == "binary" or name in method.search}
    return method.seed_parameters(own)
