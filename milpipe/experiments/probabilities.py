"""The probabilities of one fold's test bags, for `fit` and for studies."""

import numpy as np

from milpipe.data.targets import WITHOUT_CLASSES
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import Choice, OuterFold, Refit
from milpipe.learners.meta.calibration import Calibration
from milpipe.selection.protocol import Protocol


def fold_calibration(fold: OuterFold, metric: str, choice: Choice, refit: Refit) -> Calibration | None:
    """Return the model's own calibration, or else one from the search's out-of-fold scores. There may be neither."""
    if refit.calibration is not None and not is_class_weighted(fold.protocol, fold.method):
        return refit.calibration
    if fold.context.target in WITHOUT_CLASSES or choice.out_of_fold is None:
        return None
    half_at = even_score(fold.protocol, fold.method, metric, choice.threshold)
    truth = fold.context.truth[..., fold.split.train]
    return Calibration.of(fold.context.target, truth, choice.out_of_fold, half_at=half_at)


def even_score(protocol: Protocol, method: StudyMethod, metric: str, threshold: np.ndarray | None) -> np.ndarray | None:
    """Return the score whose probability is to be ½: the threshold, or None if that is meant to favour a class."""
    if (protocol.threshold == "tuned" and metric != "accuracy") or is_class_weighted(protocol, method):
        return None
    return np.array(0.0) if threshold is None else threshold


def is_class_weighted(protocol: Protocol, method: StudyMethod) -> bool:
    """Return whether the user has given class weights, to the fit or to the method."""
    return bool(protocol.class_weight or method.params.get("class_weight"))
