"""Tuning and training one method on one dataset, with an estimate that the tuning cannot flatter."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.layout import Layout
from milpipe.data.scaling import BagScaler
from milpipe.data.targets import Target, check_class_weight
from milpipe.errors import InputError
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import Choice, search_with_scores, train_choice
from milpipe.keys import derive_seed
from milpipe.learners.base import Learner, Model
from milpipe.learners.context import Context
from milpipe.learners.meta.calibration import CalibratedModel, Calibration
from milpipe.learners.registry import method_class
from milpipe.models.file.allowed import name_of, trusted
from milpipe.models.file.encoding import Encoder
from milpipe.models.fitted import FittedModel
from milpipe.models.fold_pool import FoldPool, View
from milpipe.models.reading import training_data
from milpipe.models.scoring import REPORTED, over_folds
from milpipe.parameters import check_whole_number
from milpipe.selection.folds import Fold, fold_numbers, nested_folds, refuse_lone_classes
from milpipe.selection.metrics import RANKING_METRICS
from milpipe.selection.protocol import Protocol, metrics_of_target
from milpipe.selection.split import HELD_OUT, Decisions, Split, outer_split
from milpipe.threads import blas

log = logging.getLogger(__name__)

_FINAL = -1  # in place of a fold's number: the fit that is kept


def fit_model(
    data: Any,
    method: str | dict[str, Any] | StudyMethod = "auto",
    *,
    metric: str | None = None,
    class_weight: Any = None,
    threshold: str | None = None,
    scale: str = "train",
    folds: int = 5,
    inner_folds: int = 5,
    seed: int = 0,
    workers: int | None = None,
    trust: Collection[str] = (),
    **reading: Any,
) -> FittedModel:
    """Tune a method by cross-validation, train it on all the data, and estimate how well that whole procedure does.

    Parameters
    ----------
    data : path, dataset's name, data frame or Dataset
        With a train/test split, the model is trained on the training bags, and the estimate is that of the test bags.
    method : str or dict, default "auto"
        As in a study: a name, or a mapping with `name`, `params`, `search` and `trials`.
    metric : str, optional
        What to tune for. Default: accuracy (balanced, given class weights), macro F1 for many labels, R² for values.
    class_weight : "balanced" or dict, optional
    threshold : {"zero", "tuned"}, optional
        Default: "tuned" if `metric` ignores the predictions, as AUC does, and else "zero".
    scale : {"train", "dataset", "none"}, default "train"
        As in a study. `auto` scales for itself.
    folds : int, default 5
        The outer folds of the estimate, or 0 for none. These and `inner_folds` shrink to what a rare class can fill.
    seed : int, default 0
        Draws the folds and seeds the method.
    workers : int, optional
        Threads. Default: as many as BLAS may use, which is one per core.
    trust : list of str
        The dotted paths of classes of your own, which the model may then hold.
    **reading
        The options of `read_bags`, and `test`.
    """
    trust = trusted(trust)
    method = method if isinstance(method, StudyMethod) else StudyMethod.parse(method, Path.cwd())
    method.check()
    for path in method.code.paths if method.code else ():
        name_of(method_class(path), trust)
    if folds != 0:
        check_whole_number("folds, unless 0,", folds, least=2)
    if workers is not None:
        check_whole_number("workers", workers, least=1)
    keys = {"class_weight": class_weight, "threshold": threshold, "scale": scale, "seed": seed, "metrics": metric}
    protocol = Protocol.parse(keys | {"folds": {"outer": folds or None, "inner": inner_folds}})

    dataset = training_data(data, reading)
    target = Target.of_dataset(dataset, "--{}")
    method, protocol = _settled(method, protocol, target)
    with blas().limit(limits=workers):
        return _Job(dataset, target, method, protocol, trust).run(estimated=folds != 0)


def _settled(method: StudyMethod, protocol: Protocol, target: Target) -> tuple[StudyMethod, Protocol]:
    """With the defaults that depend on the target, and without settings that could have no effect on it."""
    kind, given, learner = target.kind, protocol.model_fields_set, method.learner().for_target(target.kind)
    if protocol.class_weight and kind == "regression":
        raise InputError("A regression target has no classes to weight.")
    if protocol.threshold == "tuned" and kind in ("multiclass", "regression"):
        raise InputError(f"A {kind} target has no threshold to tune.")
    check_class_weight(target, protocol.class_weight)
    default = "balanced_accuracy" if protocol.class_weight and kind != "multilabel" else REPORTED[kind][0]
    metric, *others = metrics_of_target(protocol.metrics if "metrics" in given else [default], kind)
    if others:
        raise InputError("A model is tuned for one metric. `milpipe score` measures any number.")
    changes: dict[str, Any] = {"metrics": (metric,)} | ({"scale": "none"} if learner._wants_raw_features else {})
    if "metric" in learner.get_params(deep=False) and type(learner).__module__.startswith("milpipe."):
        if "metrics" in given and "metric" not in method.params | method.search:
            method = replace(method, params=method.params | {"metric": metric})
    elif "threshold" not in given and metric in RANKING_METRICS:
        changes["threshold"] = "tuned"  # or the predictions would be left to chance
    return method, protocol.model_copy(update=changes)


class _Outcome(NamedTuple):
    """`decisions` are those on the fold's test bags. Only the final fit keeps its model."""

    choice: Choice
    decisions: Decisions
    model: Model | None
    scaler: BagScaler | None
    out_of_fold: np.ndarray | None


@dataclass
class _Job:
    dataset: Dataset
    target: Target
    method: StudyMethod
    protocol: Protocol
    trust: tuple[str, ...]

    @cached_property
    def truth(self) -> np.ndarray:
        return self.target.encode(self.dataset.y, len(self.dataset.bags))

    @property
    def name(self) -> str:
        return self.dataset.name or "table"

    def run(self, estimated: bool) -> FittedModel:
        refuse_lone_classes(self.target, self.truth)
        kind, (metric,), folds = self.target.kind, self.protocol.metrics, self._folds(estimated)
        (train, test), *outer = splits = [outer_split(fold.inner) for fold in folds]
        learner = self.method.learner().for_target(kind)
        candidates = self.method.candidates(cast(Learner, learner), self.protocol.seed, self.name)
        log.info("%s", self._plan(len(candidates), len(train), len(outer), len(test)))

        # Calibration needs out-of-fold scores. With nothing to tune, those of the outer folds will do.
        weighted = self.protocol.class_weight or self.method.params.get("class_weight")
        calibrates = kind != "regression" and (weighted or not hasattr(learner, "predict_proba"))
        scored = bool(calibrates) and (len(candidates) > 1 or not outer)
        # The user's code may draw on global random generators, and need not be safe to call from threads.
        threads = not (self.method.code and self.method.code.modules)
        pool = FoldPool(self.dataset.bags, train, self.protocol.scale, learner, candidates, threads)
        outcomes = pool.map(
            lambda at, view: self._fold(folds[at], view, scored and not at), [split.train for split in splits]
        )
        kept = next(outcomes)
        assert kept.model is not None
        if self.method.code:
            Encoder(self.trust)(kept.model)  # what it cannot save should not wait for the estimate
        held_out = [(test, kept)] if len(test) else [(s.test, found) for s, found in zip(outer, outcomes, strict=True)]

        calibration = kept.model.of_its_scores() if isinstance(kept.model, CalibratedModel) else None
        if calibrates:
            calibration = self._calibration(train, kept, held_out)
        tested = [(self.truth[..., bags], outcome.choice.applied_to(outcome.decisions)) for bags, outcome in held_out]
        self._report_doubts(kept, tested)
        metrics = dict.fromkeys([metric, *REPORTED[kind]]) if tested else ()
        return FittedModel(
            method=self.method.label,
            params=kept.choice.params,
            metric=metric,
            estimate={name: over_folds(name, kind, tested) for name in metrics},
            target=self.target,
            layout=Layout.of(self.dataset),
            scaler=kept.scaler,
            model=kept.model,
            threshold=kept.choice.threshold,
            calibration=calibration,
            trust=self.trust,
        )

    def _calibration(self, train: np.ndarray, kept: _Outcome, outer: list[tuple[np.ndarray, _Outcome]]) -> Calibration:
        scores = kept.out_of_fold
        if scores is None:
            scores = np.zeros(self.truth.shape)
            for bags, outcome in outer:
                scores[..., bags] = outcome.decisions.scores
        return Calibration.of(self.target.kind, self.truth[..., train], scores[..., train])

    def _folds(self, estimated: bool) -> list[Fold]:
        """The final fit's, and then the outer ones, which are those that a study would draw."""
        data, kind, protocol = self.dataset, self.target.kind, self.protocol
        has_test = data.split is not None and bool(np.isin(data.split, ("train", "test")).any())
        seed, everything = derive_seed(protocol.seed, self.name, "final"), np.arange(len(data.bags))
        if has_test:
            (given,) = nested_folds(self.name, self.truth, data.groups, data.split, protocol, kind, exact=False)
            return [given._replace(number=_FINAL)]
        final = Fold(0, _FINAL, fold_numbers(kind, self.truth, data.groups, everything, protocol.folds.inner, seed))
        if not estimated:
            return [final]
        try:
            return [final, *nested_folds(self.name, self.truth, data.groups, data.split, protocol, kind, exact=False)]
        except InputError as error:
            raise InputError(f"{error} With --folds 0, a model is fitted without an estimate.") from error

    def _fold(self, fold: Fold, view: View, scored: bool) -> _Outcome:
        protocol, (metric,), is_final = self.protocol, self.protocol.metrics, fold.number == _FINAL
        context = Context.of(view.geometry, self.target, self.truth, self.dataset.groups).weighted(
            protocol.class_weight
        )
        seed = derive_seed(protocol.seed, self.name, fold.repeat, max(fold.number, 0), "fit")
        search, scores = search_with_scores(self.method, self.name, protocol, context, fold.inner, seed, scored)
        split = outer_split(fold.inner)
        if not (fold.inner == HELD_OUT).any():  # a learner expects something to score
            split = Split(split.train, split.train[:1])
        _, model, decisions = train_choice(self.method, search.choices[metric], context, split, derive_seed(seed, 0))
        return _Outcome(search.choices[metric], decisions, model if is_final else None, view.scaler, scores.get(metric))

    def _plan(self, n_candidates: int, n_bags: int, n_folds: int, n_tested: int) -> str:
        search = f", trying {n_candidates:,} candidates for {self.protocol.metrics[0]}" * (n_candidates > 1)
        folds = f"{n_folds} folds" + " of whole groups" * (self.dataset.groups is not None)
        estimate = f"the {n_tested:,} test bags" if n_tested else f"doing all that again within {folds}"
        ending = f" The estimate comes from {estimate}." * bool(n_tested or n_folds)
        return f"Fitting {self.method.label} to {n_bags:,} bags ({self.target}){search}.{ending}"

    def _report_doubts(self, kept: _Outcome, tested: list[tuple[np.ndarray, Decisions]]) -> None:
        if kept.model is not None and not kept.model.converged:
            log.warning("The solver did not converge. Scale the features, or search lower values of C.")
        decisions = [decisions for _, decisions in tested]
        if not decisions and kept.out_of_fold is not None:
            decisions = [kept.choice.applied_to(Decisions.of(self.target.kind, kept.out_of_fold))]
        if decisions and self.target.kind != "regression":
            joined = Decisions(*(np.concatenate(parts, axis=-1) for parts in zip(*decisions, strict=True)))
            if joined.all_alike():
                log.warning(
                    "Every held-out bag got the same prediction. For imbalanced classes, try --class-weight balanced, "
                    "or --metric f1 with --threshold tuned."
                )
