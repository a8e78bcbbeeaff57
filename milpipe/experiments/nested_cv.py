"""One outer fold of nested cross-validation: search on the inner folds, refit, decide on the test bags."""

import random
import time
from typing import NamedTuple, cast

import numpy as np

from milpipe.experiments.method import StudyMethod
from milpipe.learners.base import Learner, Model
from milpipe.learners.context import Context
from milpipe.selection.candidates import Candidate
from milpipe.selection.protocol import Protocol
from milpipe.selection.search import best_by, inner_scores
from milpipe.selection.split import Decisions, Split, inner_splits, outer_split
from milpipe.selection.thresholds import best_thresholds


class Choice(NamedTuple):
    """What one metric picked, and what it gave each candidate."""

    params: Candidate
    inner_scores: np.ndarray | None
    threshold: np.ndarray | None = None

    def applied_to(self, decisions: Decisions) -> Decisions:
        """The decisions at the tuned threshold, if there is one. Many labels have one each."""
        return decisions if self.threshold is None else Decisions.of("binary", decisions.scores, self.threshold)


class Search(NamedTuple):
    """Small, since it travels between tasks. `choices` is by metric."""

    candidates: list[Candidate]
    choices: dict[str, Choice]
    seconds: float


class Refit(NamedTuple):
    params: Candidate
    seed: int
    decisions: Decisions
    instance_scores: np.ndarray | None
    converged: bool
    seconds: float


def search_fold(
    method: StudyMethod, dataset: str, protocol: Protocol, context: Context, inner_folds: np.ndarray, seed: int
) -> Search:
    """One search serves every metric and repetition, and a lone candidate needs none but to tune its threshold."""
    return search_with_scores(method, dataset, protocol, context, inner_folds, seed, always=False)[0]


def search_with_scores(
    method: StudyMethod,
    dataset: str,
    protocol: Protocol,
    context: Context,
    inner_folds: np.ndarray,
    seed: int,
    always: bool,
) -> tuple[Search, dict[str, np.ndarray]]:
    """Also each choice's out-of-fold scores, by metric. A lone candidate has them if they are `always` wanted."""
    began, target = time.perf_counter(), context.target
    learner = method.learner().for_target(target)
    candidates = method.candidates(cast(Learner, learner), protocol.seed, dataset)
    seeded = _seed_parameters(method, candidates[0], target)
    candidates = learner.resolve(context, candidates)
    choices, out_of_fold = dict.fromkeys(protocol.metrics_for(target), Choice(candidates[0], None)), {}
    tunes_threshold = protocol.threshold == "tuned" and target in ("binary", "multilabel")
    if len(candidates) > 1 or tunes_threshold or always:
        seed_global_generators(seed)
        splits, truth, train = inner_splits(inner_folds), context.truth, outer_split(inner_folds).train
        searched = learner._configured(dict.fromkeys(seeded, seed)).cross_validate(context, candidates, splits)
        require_finite(searched)
        for metric in choices:
            cuts = best_thresholds(metric, truth[..., train], searched.scores[..., train]) if tunes_threshold else None
            decisions = searched if cuts is None else Decisions.of(target, searched.scores, cuts)
            scores = inner_scores(metric, truth, decisions, splits, protocol.aggregate == "pooled", target)
            best = best_by(metric, scores)
            choices[metric] = Choice(candidates[best], scores, None if cuts is None else cuts[best])
            out_of_fold[metric] = searched.scores[best]
    return Search(candidates, choices, time.perf_counter() - began), out_of_fold


def train_choice(
    method: StudyMethod, choice: Choice, context: Context, split: Split, seed: int
) -> tuple[Candidate, Model, Decisions]:
    """The parameters with their seeds, the model, and its decisions before any tuned threshold."""
    seed_global_generators(seed)
    params = choice.params | dict.fromkeys(_seed_parameters(method, choice.params, context.target), seed)
    model, decisions = method.learner().for_target(context.target)._configured(params).train(context, split)
    require_finite(decisions)
    return params, model, decisions


def refit_fold(
    method: StudyMethod, choice: Choice, context: Context, split: Split, seed: int, score_instances: bool
) -> Refit:
    began = time.perf_counter()
    params, model, decisions = train_choice(method, choice, context, split, seed)
    seconds = time.perf_counter() - began
    instance_scores = model.instance_scores(context.geometry.bags[split.test]) if score_instances else None
    return Refit(params, seed, decisions, instance_scores, bool(model.converged), seconds)


def _seed_parameters(method: StudyMethod, candidate: Candidate, target: str) -> list[str]:
    """For other targets, a candidate can hold what the method as named does not take, such as an SVR's epsilon."""
    own = {name: value for name, value in candidate.items() if target == "binary" or name in method.search}
    return method.seed_parameters(own)


def seed_global_generators(seed: int) -> None:
    """Users' estimators that draw from these would otherwise depend on which tasks their worker ran before."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def require_finite(decisions: Decisions) -> None:
    if not np.isfinite(decisions.scores).all():
        raise ArithmeticError("The method gave scores that are NaN or infinite.")
