"""One outer fold of nested cross-validation: search on the inner folds, refit, decide on the test bags."""

import random
import time
from typing import NamedTuple

import numpy as np

from milpipe.experiments.method import StudyMethod
from milpipe.learners.context import Context
from milpipe.selection.candidates import Candidate
from milpipe.selection.protocol import Protocol
from milpipe.selection.search import first_best, inner_scores
from milpipe.selection.split import Decisions, Split, inner_splits


class Choice(NamedTuple):
    """What one metric picked, and what it gave each candidate."""

    params: Candidate
    inner_scores: np.ndarray | None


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
    """One search serves every metric and repetition, and a lone candidate needs none."""
    began = time.perf_counter()
    learner = method.learner()
    candidates = method.candidates(learner, protocol.seed, dataset)
    seeded = method.seed_parameters(candidates[0])
    candidates = learner.resolve(context, candidates)
    choices = dict.fromkeys(protocol.metrics, Choice(candidates[0], None))
    if len(candidates) > 1:
        _seed_global_generators(seed)
        splits = inner_splits(inner_folds)
        searched = learner.configured(dict.fromkeys(seeded, seed)).cross_validate(context, candidates, splits)
        _require_finite(searched)
        for metric in protocol.metrics:
            scores = inner_scores(metric, context.signs > 0, searched, splits, protocol.aggregate == "pooled")
            choices[metric] = Choice(candidates[first_best(scores)], scores)
    return Search(candidates, choices, time.perf_counter() - began)


def refit_fold(
    method: StudyMethod, choice: Choice, context: Context, split: Split, seed: int, score_instances: bool
) -> Refit:
    began = time.perf_counter()
    _seed_global_generators(seed)
    params = choice.params | dict.fromkeys(method.seed_parameters(choice.params), seed)
    model, decisions = method.learner().configured(params).train(context, split)
    _require_finite(decisions)
    seconds = time.perf_counter() - began
    instance_scores = model.instance_scores(context.geometry.bags[split.test]) if score_instances else None
    return Refit(params, seed, decisions, instance_scores, bool(model.converged), seconds)


def _seed_global_generators(seed: int) -> None:
    """Users' estimators that draw from these would otherwise depend on which tasks their worker ran before."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def _require_finite(decisions: Decisions) -> None:
    if not np.isfinite(decisions.scores).all():
        raise ArithmeticError("The method gave scores that are NaN or infinite.")
