"""`fit_model` against the baseline script: tuning and training the set kernel for many classes, labels or values.

Both get the same folds, candidates and tolerance, and one core. Run as `python benchmarks/models.py [--quick]`.
"""

import sys

import numpy as np
from baseline import set_kernels
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits
from timing import header, row, seconds, timed

from milpipe import Bags, Dataset
from milpipe.data.targets import Target
from milpipe.keys import derive_seed
from milpipe.models import fit_model
from milpipe.selection.folds import fold_numbers

GAMMAS = [2.0**power for power in range(-7, -1)]
COSTS = [0.1, 1.0, 10.0, 100.0, 1000.0]
SCORERS = {"multiclass": "accuracy", "multilabel": "f1_macro", "regression": "r2"}
N_KINDS = 8


def task(target, n_bags, seed):
    """Bags of ten instances around eight centres. The label is the first centre, the first three, or a sum over all."""
    random = np.random.default_rng(seed)
    kinds = random.integers(N_KINDS, size=(n_bags, 10))
    kinds[:, 3:] = np.tile(kinds[:, :3], 3)[:, :7] if target != "multiclass" else kinds[:, :1]
    instances = 2 * np.eye(N_KINDS, 16)[kinds.ravel()] + random.normal(size=(kinds.size, 16))
    present = (kinds[:, :, None] == np.arange(N_KINDS)).any(axis=1)
    y = {"multiclass": kinds[:, 0], "multilabel": present.astype(int), "regression": np.sin(kinds).mean(axis=1)}[target]
    return Dataset(Bags(instances, np.arange(n_bags + 1) * 10), y, target=target)


def baseline(data):
    """The search alone: it is spared the final fit and the calibration."""
    truth, everything = Target.of_dataset(data, "{}").encode(data.y, len(data.bags)), np.arange(len(data.bags))
    folds = PredefinedSplit(fold_numbers(data.target, truth, None, everything, 5, derive_seed(0, "table", "final")))
    model, grid = OneVsRestClassifier(SVC(kernel="precomputed")), {"estimator__C": COSTS}
    if data.target == "regression":
        model, grid = SVR(kernel="precomputed", epsilon=0.05, tol=1e-3 * data.y.std()), {"C": COSTS}
    searches = [
        GridSearchCV(model, grid, scoring=SCORERS[data.target], cv=folds, refit=False).fit(kernel, data.y)
        for kernel in set_kernels(data.bags.instances, data.bags.offsets, GAMMAS)
    ]
    best = int(np.argmax([search.best_score_ for search in searches]))
    return GAMMAS[best], *searches[best].best_params_.values()


def ours(data):
    method = {"name": "NSK", "search": {"gamma": GAMMAS, "C": COSTS}}
    if data.target == "regression":
        method |= {"name": "milpipe.learners.KernelSVR", "search": {"kernel__gamma": GAMMAS, "C": COSTS}}
        method["params"] = {"epsilon": 0.05}
    model = fit_model(data, method, scale="none", folds=0)
    return model.params.get("gamma") or model.params["kernel__gamma"], model.params["C"]


def main(n_bags):
    header("Target", "Bags", "Baseline", "milpipe", "Ratio", "Chosen γ and C, theirs and ours")
    for target in SCORERS:
        data = task(target, n_bags, seed=0)
        ours(task(target, 40, seed=1))  # loads the compiled code
        (theirs, slow), (chosen, fast) = timed(lambda d=data: baseline(d)), timed(lambda d=data: ours(d))
        row(target, str(n_bags), seconds(slow), seconds(fast), f"{slow / fast:.1f}×", f"{theirs}, {chosen}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(60 if "--quick" in sys.argv else 500)
