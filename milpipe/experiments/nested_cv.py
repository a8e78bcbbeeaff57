"""One outer fold of nested cross-validation: search on the inner folds, refit, decide on the test bags."""

import random
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milpipe.experiments.method import StudyMethod
from milpipe.keys import derive_seed
from milpipe.learners.base import Learner
from milpipe.learners.context import Context
from milpipe.selection.candidates import Candidate
from milpipe.selection.search import first_best, inner_scores
from milpipe.selection.split import Decisions, Split, inner_splits, outer_split


class Request(NamedTuple):
    """One result of a fold: parameters chosen by `metric`, refitted with the seed of `repetition`."""

    metric: str
    repetition: int


class Refit(NamedTuple):
    params: Candidate
    seed: int
    decisions: Decisions
    instance_scores: np.ndarray | None
    converged: bool
    seconds: float


class Outcome(NamedTuple):
    refit: Refit
    candidates: list[Candidate]
    inner_scores: np.ndarray | None
    search_seconds: float


def evaluate_fold(
    method: StudyMethod,
    candidate_seed: tuple[object, ...],
    context: Context,
    inner_folds: np.ndarray,
    requests: list[Request],
    *,
    seed: int,
    pooled: bool,
    score_instances: bool,
) -> Iterator[Outcome]:
    """An outcome for each request. One search serves them all, and a lone candidate needs none."""
    began = time.perf_counter()
    learner = method.learner()
    candidates = method.candidates(learner, *candidate_seed)
    seeded = method.seed_parameters(candidates[0])
    candidates = learner.resolve(context, candidates)
    splits, searched = inner_splits(inner_folds), None
    if len(candidates) > 1:
        _seed_global_generators(seed)
        searched = learner.configured(dict.fromkeys(seeded, seed)).cross_validate(context, candidates, splits)
        _require_finite(searched)
    search_seconds = time.perf_counter() - began

    refits: dict[tuple[int, int], Refit] = {}
    for metric, repetition in requests:
        scores = None if searched is None else inner_scores(metric, context.signs > 0, searched, splits, pooled)
        best = 0 if scores is None else first_best(scores)
        if (best, repetition) not in refits:
            own_seed = derive_seed(seed, repetition)
            params = candidates[best] | dict.fromkeys(seeded, own_seed)
            refits[best, repetition] = _refit(
                learner, params, own_seed, context, outer_split(inner_folds), score_instances
            )
        yield Outcome(refits[best, repetition], candidates, scores, search_seconds)


def _refit(
    learner: Learner, params: Candidate, seed: int, context: Context, split: Split, score_instances: bool
) -> Refit:
    began = time.perf_counter()
    _seed_global_generators(seed)
    model, decisions = learner.configured(params).train(context, split)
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
