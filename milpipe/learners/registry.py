"""The one list of method names."""

from __future__ import annotations

import inspect
import pkgutil
from typing import Any, NamedTuple

from milpipe.errors import InputError, unknown_name


class Method(NamedTuple):
    """A learner or a bag kernel, by dotted path so that listing methods imports none of them.

    `version` is part of every result's key. Raise it when the method's results or its default search change.
    """

    path: str
    version: int
    summary: str


METHODS = {
    "NSK": Method("milpipe.kernels.SetKernel", 1, "SVM on the mean instance kernel between two bags"),
    "Level-2": Method("milpipe.kernels.Level2Kernel", 1, "SVM on an RBF kernel between the bags' mean embeddings"),
    "miGraph": Method("milpipe.kernels.MiGraphKernel", 1, "NSK with each clique of similar instances counted once"),
    "EMD": Method("milpipe.kernels.EMDKernel", 1, "SVM on the exact earth mover's distance between bags"),
    "Minimax": Method("milpipe.kernels.MinimaxKernel", 1, "SVM on each feature's minimum and maximum over the bag"),
    "MIGraph": Method("milpipe.kernels.GraphKernel", 1, "SVM on set kernels over the nodes and edges of bag graphs"),
    "MILES": Method("milpipe.learners.MILES", 1, "SVM on a bag's best similarity to each training instance"),
    "MILES-L1": Method("milpipe.learners.SparseMILES", 1, "MILES as a linear programme that keeps a few prototypes"),
    "YARDS": Method("milpipe.learners.YARDS", 1, "SVM on a bag's mean similarity to each training instance"),
    "MInD": Method("milpipe.learners.MInD", 1, "SVM on a bag's distance to each training bag"),
    "Box": Method("milpipe.learners.BoxSVC", 1, "SVM on the share of axis-parallel boxes that meet both bags"),
    "Pooled": Method("milpipe.learners.PooledClassifier", 1, "SVM, or any classifier, on bags' means and extremes"),
    "SIL": Method("milpipe.learners.SIL", 1, "SVM, or any classifier, on instances that take their bag's label"),
    "mi-SVM": Method("milpipe.learners.MiSVM", 1, "Instance SVM that relabels the instances of positive bags"),
    "MI-SVM": Method("milpipe.learners.MISVM", 2, "Instance SVM that picks one witness in each positive bag"),
    "MI-SVM_I": Method("milpipe.learners.MISVMI", 1, "MI-SVM with a slack for each negative instance"),
    "MICA": Method("milpipe.learners.MICA", 1, "Instance SVM on a convex mix of each positive bag"),
    "MissSVM": Method("milpipe.learners.MissSVM", 1, "Witnesses, with the rest of positive bags as unlabelled data"),
    "sMIL": Method("milpipe.learners.SparseMIL", 1, "Convex instance SVM that bounds each positive bag's mean score"),
    "stMIL": Method("milpipe.learners.SparseTransductiveMIL", 1, "sMIL that keeps all instances out of the margin"),
    "sbMIL": Method("milpipe.learners.SparseBalancedMIL", 1, "Instance SVM on the labels that an sMIL ranking gives"),
    "I-KI-SVM": Method("milpipe.learners.InstanceKISVM", 1, "Convex mix of key instances, against negative instances"),
    "B-KI-SVM": Method("milpipe.learners.BagKISVM", 1, "Convex mix of key instances, against negative bags' means"),
    "OneSided-SIL": Method("milpipe.learners.OneSidedSIL", 1, "SIL with its threshold above every training negative"),
    "OneSided-stump": Method("milpipe.learners.OneSidedStump", 1, "One feature's threshold that no negative passes"),
}

# Different methods of the literature, told apart by case alone. Neither may stand in for the other, built or not.
_TWINS = (("MI-SVM", "mi-SVM"), ("MIGraph", "miGraph"))


def canonical_name(name: str) -> str:
    """The registry's spelling of a name. A dotted path stays as it is."""
    if name in METHODS or "." in name:
        return name
    for twins in _TWINS:
        if name.lower() == twins[0].lower():
            available = " and ".join(repr(twin) for twin in twins if twin in METHODS)
            raise InputError(
                f"Unknown method {name!r}. {twins[0]!r} and {twins[1]!r} are different methods, so case matters here. "
                f"Available: {available}."
            )
    for known in METHODS:
        if known.lower() == name.lower():
            return known
    raise unknown_name("method", name, METHODS)


def method_class(name: str) -> Any:
    name = canonical_name(name)
    try:
        found = pkgutil.resolve_name(METHODS[name].path if name in METHODS else name)
    except Exception as error:  # importing runs the user's code
        raise InputError(f"Cannot load {name!r}: {type(error).__name__}: {error}") from error
    if not inspect.isclass(found):
        raise InputError(f"{name!r} is not a class. Name an estimator or a BagKernel, as module.Class.")
    return found


def make_method(name: str, **params: Any) -> Any:
    """An unfitted estimator, by its name in study files or by the dotted path of an estimator or a `BagKernel`.

    A kernel is put into a `KernelSVC`, and `params` may name the parameters of either.
    """
    from milpipe.kernels import BagKernel
    from milpipe.learners import KernelSVC

    found = method_class(name)
    if issubclass(found, BagKernel):
        own, of_kernel = KernelSVC.route(params)
        return KernelSVC(construct(found, of_kernel, name, also=KernelSVC.own_parameters()), **own)
    if not (hasattr(found, "fit") and hasattr(found, "predict")):
        raise InputError(f"{name!r} is neither a BagKernel nor an estimator with fit and predict.")
    return construct(found, params, name)


def construct(kind: Any, params: dict[str, Any], name: str, also: tuple[str, ...] = ()) -> Any:
    """`kind(**params)`, with a clear error for a wrong name. `step__option` goes to a nested estimator."""
    accepted = inspect.signature(kind).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in params:
            if key.split("__")[0] not in accepted:
                raise unknown_name(f"parameter of {name}", key, [*accepted, *also])
    nested = {key: value for key, value in params.items() if "__" in key}
    try:
        made = kind(**{key: value for key, value in params.items() if key not in nested})
        return made.set_params(**nested) if nested else made
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot make {name}: {error}") from error
