"""Check intervals and paired tests by simulation: python benchmarks/intervals.py [STUDIES]

Each study draws bags, cross-validates two methods on their means, and asks for intervals and a test. The true figure
is that of the model trained on all the study's bags (on the training side, for a fixed split), on 4,000 new ones.
"""

import sys
import time
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from milpipe.selection.intervals import HeldOut, Resampled, interval
from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions


class Design(NamedTuple):
    metric: str
    target: str = "binary"
    n_bags: int = 100
    group_size: int = 1
    repeats: int = 1
    folds: int = 10  # 1 stands for a fixed split into halves
    pooled: bool = False
    positives: float = 0.5
    centred: bool = True  # the methods have no intercept, so without it they fit badly


DESIGNS = {
    "accuracy": Design("accuracy"),
    "AUC": Design("auc"),
    "AUC, 40 bags": Design("auc", n_bags=40),
    "accuracy, 5 repeats": Design("accuracy", repeats=5),
    "AUC, 5 repeats": Design("auc", repeats=5),
    "AUC, 40 groups of 4": Design("auc", n_bags=160, group_size=4, folds=5),
    "AUC, 40 groups of 4, a poor model": Design("auc", n_bags=160, group_size=4, folds=5, centred=False),
    "AUC, pooled": Design("auc", pooled=True),
    "AUC, fixed split": Design("auc", n_bags=200, folds=1),
    "accuracy, fixed split": Design("accuracy", n_bags=200, folds=1),
    "balanced accuracy, 15% positive": Design("balanced_accuracy", positives=0.15, folds=5),
    "average precision, pooled": Design("average_precision", positives=0.3, pooled=True),
    "F1, 3 classes": Design("f1", "multiclass", 120, folds=5),
    "MCC, 3 labels": Design("mcc", "multilabel", folds=5),
    "R², pooled": Design("r2", "regression", pooled=True),
    "MAE": Design("mae", "regression"),
    "R²": Design("r2", "regression"),
    "average precision": Design("average_precision", positives=0.3),
}
N_FEATURES = 10


def draw(design, n_bags, signal, random):
    """Return bag means, labels and groups. A group's bags share their label and most of their features."""
    n_groups = n_bags // design.group_size
    if design.target == "regression":
        truth = random.normal(size=n_groups)
    elif design.target == "multiclass":
        truth = np.arange(n_groups) % 3 == np.arange(3)[:, None]
    elif design.target == "multilabel":
        truth = random.random((3, n_groups)) < design.positives
    else:
        truth = np.arange(n_groups) < design.positives * n_groups
    centres, rows = random.normal(size=(n_groups, N_FEATURES)), np.atleast_2d(truth)
    centres[:, : len(rows)] += signal * (rows - design.centred * rows.mean(axis=1, keepdims=True)).T
    groups = np.repeat(np.arange(n_groups), design.group_size)
    return centres[groups] + 0.4 * random.normal(size=(len(groups), N_FEATURES)), truth[..., groups], groups


def linear(one, other):
    return one @ other.T / N_FEATURES


def gaussian(one, other):
    return np.exp(-cdist(one, other, "sqeuclidean") / N_FEATURES)


def blind(one, other):
    """The linear kernel without the features that carry the signal."""
    return linear(one[:, 3:], other[:, 3:])


def decide(kernel, target, train, truth, test):
    mean = truth.mean(axis=-1, keepdims=True)
    weights = np.linalg.solve(kernel(train, train) + np.eye(len(train)), (truth - mean).T)
    scores = (kernel(test, train) @ weights).T
    return Decisions.of(target, scores + mean if target == "regression" else scores)


def splits(design, truth, groups, random):
    """Yield each fold's repeat and its test bags. Folds keep groups whole, and are stratified."""
    strata = np.atleast_2d(truth)[:, :: design.group_size] > 0
    for repeat in range(design.repeats):
        order = np.lexsort((random.random(strata.shape[1]), *strata))
        numbers = (np.argsort(order) % max(design.folds, 2))[groups]
        yield from ((repeat, numbers == fold) for fold in range(design.folds))


def study(design, signal, kernels, random):
    """Return each method's resampled metric, and the first one's true figure."""
    means, truth, groups = draw(design, design.n_bags, signal, random)
    repeats, tests = zip(*splits(design, truth, groups, random), strict=True)
    found = []
    for kernel in kernels:
        folds = [
            (np.flatnonzero(test), decide(kernel, design.target, means[~test], truth[..., ~test], means[test]))
            for test in tests
        ]
        held_out = HeldOut.of_folds(design.target, truth, groups, folds, repeats if design.pooled else None)
        found.append(Resampled(design.metric, held_out, n_resamples=200))
    train = ~tests[0] if design.folds == 1 else slice(None)
    new, labels, _ = draw(design._replace(group_size=1), 4000, signal, random)
    decisions = decide(kernels[0], design.target, means[train], truth[..., train], new)
    return found, float(measure(design.metric, labels, decisions, design.target))


def rates(design, signal, n_studies, seed=0):
    """Return how often the interval holds the true figure, and how often the test calls a difference.

    With a signal, the rival is blind to it. Without, the rival is the kernel machine, and neither method is better at
    telling classes apart. Their errors in regression do differ, so there the rival is ridge on other features.
    """
    random, covered, called = np.random.default_rng(seed), 0, 0
    kernels = (linear, blind) if signal else (linear, gaussian)
    if design.target == "regression" and not signal:
        kernels = (lambda one, other: linear(one[:, :7], other[:, :7]), blind)
    for _ in range(n_studies):
        (one, other), true = study(design, signal, kernels, random)
        _, low, high = one.interval()
        covered += low <= true <= high
        called += one.minus(other).p_value < 0.05
    return covered / n_studies, called / n_studies


if __name__ == "__main__":
    n_studies = int(sys.argv[1]) if sys.argv[1:] else 400
    print("| Design | Covered: noise | weak | strong | Difference called: noise | weak | strong |\n|---|" + "--:|" * 6)
    for name, design in DESIGNS.items():
        covered, called = zip(*(rates(design, signal, n_studies) for signal in (0, 1.5, 3)), strict=True)
        print(f"| {name} |", " | ".join(f"{rate:.1%}" for rate in covered + called), "|", flush=True)
    random = np.random.default_rng(0)
    truth = random.random(100_000) < 0.3
    decisions = Decisions.at_zero(random.normal(truth - 0.5))
    folds = [(test, decisions.at(test)) for test in np.split(np.arange(len(truth)), 10)]
    for metric in ("accuracy", "auc"):
        began = time.process_time()
        interval(metric, HeldOut.of_folds("binary", truth, None, folds))
        print(f"{metric} of 100,000 bags: {time.process_time() - began:.2f} s")
