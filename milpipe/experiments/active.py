"""One run of active learning on one outer fold, with the training labels as the oracle."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from milpipe.errors import InputError
from milpipe.experiments.active_settings import Active
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import require_finite
from milpipe.keys import derive_seed
from milpipe.learners.context import Context
from milpipe.learners.meta.active import Queries
from milpipe.learners.meta.smile import SMILe
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split


class Step(NamedTuple):
    """One fit, with its scores for the test bags. `labelled` has the initial bags, then the others as queried."""

    n_queried: int
    labelled: np.ndarray
    params: Candidate
    decisions: Decisions
    instance_scores: np.ndarray | None
    converged: bool


def learning_steps(
    method: StudyMethod,
    params: Candidate,
    context: Context,
    split: Split,
    settings: Active,
    seed: int,
    score_instances: bool,
    class_weight: Any = None,
) -> Iterator[Step]:
    """Fit on the initial bags, and again after each batch of queries from the rest of `split.train`.

    The initial bags, and random queries, depend on `seed` and not on the method. Where the method fixes a parameter
    itself, that of `params` gives way. "auto" values are read off the labelled bags at each step, but for instance
    bandwidths, which need no labels and come from all of `split.train`.
    """
    queries = Queries(split.train, np.random.default_rng(seed))
    labelled = _initial_bags(context, queries.open, settings)
    queries.close(labelled)
    given = {name: value for name, value in params.items() if name not in method.params}
    learner, seeded, has_auto = method.learner(), method.seed_parameters(given), True
    learner = learner.for_many_fits() if isinstance(learner, SMILe) else learner
    test_bags = context.geometry.bags[split.test] if score_instances else None

    for n_queried, goal in zip_longest(settings.steps, settings.steps[1:]):
        train, own_seed = np.sort(labelled), derive_seed(seed, n_queried)
        known = _with_labels_of(train, context).weighted(class_weight)
        if has_auto:
            resolved = learner.resolve(known, [given])[0]
            configured, has_auto = (
                learner._configured(resolved),
                not resolved.items() <= (method.params | given).items(),
            )
        seeds = dict.fromkeys(seeded, own_seed)
        ranks_pool = goal is not None and settings.strategy == "margin"
        scored = np.union1d(split.test, queries.open) if ranks_pool else np.sort(split.test)
        with method.seeded(own_seed):
            model, decisions = configured._configured(seeds).train(known, Split(train, scored))
            require_finite(decisions)
            instance_scores = None if test_bags is None else model.instance_scores(test_bags)
        on_test = decisions.at(np.searchsorted(scored, split.test))
        yield Step(n_queried, labelled, resolved | seeds, on_test, instance_scores, bool(model.converged))
        if goal is not None:
            scores = decisions.scores[np.searchsorted(scored, queries.open)] if ranks_pool else None
            asked = queries.next(goal - n_queried, scores)
            queries.close(asked)
            labelled = np.concatenate([labelled, asked])


def _initial_bags(context: Context, shuffled: np.ndarray, settings: Active) -> np.ndarray:
    if context.target != "binary":
        raise InputError(f"Active learning needs two classes, and this target is {context.target}.")
    by_class = {name: shuffled[context.signs[shuffled] == sign] for name, sign in (("positive", 1), ("negative", -1))}
    for name, bags in by_class.items():
        if len(bags) < settings.initial:
            raise InputError(f"A training fold has {len(bags)} {name} bags. Lower `active: {{initial: …}}` to that.")
    if (left := len(shuffled) - 2 * settings.initial) < settings.queries:  # or the folds' curves would differ in length
        raise InputError(f"A training fold has {left} bags to ask about. Lower `active: {{queries: …}}` to that.")
    return np.concatenate([bags[: settings.initial] for bags in by_class.values()])


def _with_labels_of(train: np.ndarray, context: Context) -> Context:
    """Return a context with these labels alone, and no weights: balanced ones would reveal the pool's classes."""
    signs, weights = np.zeros(len(context.signs)), np.ones(len(context.signs))
    signs[train] = context.signs[train]
    return replace(context, geometry=context.geometry.with_train(train), signs=signs, sample_weight=weights)
