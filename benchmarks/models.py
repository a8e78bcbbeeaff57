"""Fitting the set kernel: `fit_model` against the baseline, and whole commands against benchmarks/user_script.py.

Both sides get the same folds, candidates and tolerance, and one core. Run as `python benchmarks/models.py [--quick]`.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from baseline import set_kernels
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits
from timing import ONE_THREAD, header, row, seconds, timed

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


def inner_folds(target, truth, name):
    return fold_numbers(target, truth, None, np.arange(truth.shape[-1]), 5, derive_seed(0, name, "final"))


def baseline(data):
    """The search alone: it is spared the final fit and the calibration."""
    truth = Target.of_dataset(data, "{}").encode(data.y, len(data.bags))
    folds = PredefinedSplit(inner_folds(data.target, truth, "table"))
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


def compare_targets(n_bags):
    header("Target", "Bags", "Baseline", "milpipe", "Ratio", "Same γ and C chosen")
    for target in SCORERS:
        data = task(target, n_bags, seed=0)
        ours(task(target, 40, seed=1))  # loads the compiled code
        (theirs, slow), (chosen, fast) = timed(lambda d=data: baseline(d)), timed(lambda d=data: ours(d))
        same = "yes" if theirs == chosen else "no: γ {:g}, C {:g} against γ {:g}, C {:g}".format(*theirs, *chosen)
        row(target, str(n_bags), seconds(slow), seconds(fast), f"{slow / fast:.1f}x", same)


def write_table(path, n_bags, seed):
    """Bags of 10 instances × 50 features. The first instance of a positive bag is shifted."""
    bag = np.repeat(np.arange(n_bags), 10)
    instances = np.random.default_rng(seed).normal(size=(len(bag), 50))
    instances[10::20, :10] += 2
    table = pd.DataFrame(instances.round(5)).add_prefix("f").assign(bag=bag, label=bag % 2)
    table.to_csv(path, index=False)


def compare_commands(folder, sizes):
    """`--folds 0`, since the script makes no estimate either. Nor does it give probabilities, as `predict` does."""

    def run(*arguments):
        command, environment = [sys.executable, *arguments], os.environ | ONE_THREAD
        return timed(lambda: subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True), 8)[
            1
        ]

    script, milpipe = Path(__file__).with_name("user_script.py").absolute(), ("-m", "milpipe")
    search = [f"--search={name}={','.join(map(str, values))}" for name, values in (("gamma", GAMMAS), ("C", COSTS))]
    header("Bags", "Script: fit + predict", "milpipe: fit + predict", "Ratio", "Accuracy, script", "Accuracy, milpipe")
    for n_bags in sizes:
        write_table(folder / "train.csv", n_bags, seed=0)
        write_table(folder / "new.csv", n_bags, seed=1)
        truth = np.arange(n_bags) % 2 == 1
        np.savez(folder / "search.npz", gammas=GAMMAS, costs=COSTS, folds=inner_folds("binary", truth, "train"))
        slow = run(script, "fit", "train.csv", "pickle", "search.npz"), run(script, "predict", "new.csv", "pickle", "a")
        fast = (
            run(*milpipe, "fit", "train.csv", "--method=NSK", *search, "--folds=0", "-o", "model", "--overwrite"),
            run(*milpipe, "predict", "model", "new.csv", "-o", "b", "--overwrite"),
        )
        times = (" + ".join(map(seconds, both)) for both in (slow, fast))
        accuracies = (f"{(pd.read_csv(folder / name)['prediction'] == truth).mean():.3f}" for name in "ab")
        row(f"{n_bags:,}", *times, f"{sum(slow) / sum(fast):.1f}x", *accuracies)


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    with threadpool_limits(1):
        compare_targets(60 if quick else 500)
    with TemporaryDirectory() as scratch:
        compare_commands(Path(scratch), [40] if quick else [100, 2000])
