"""The 10 × 5-fold search of four kernels, through Dask and Zarr, against the baseline script.

Both sides get the same folds, candidates, tolerance and cores. In the first table their processes are already running,
and our time covers reading the file, planning, tiles, folds and the catalog. The second has whole commands.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import baseline
import numpy as np
from joblib import Parallel, cpu_count, delayed
from sklearn.preprocessing import StandardScaler
from timing import header, row, seconds, timed

from milpipe import load_dataset
from milpipe.engine.clusters.connect import local_cluster
from milpipe.engine.planning.plan import Plan
from milpipe.engine.sweep import run_directly

DATASETS = sys.argv[1:] or ["musk1", "musk2", "elephant", "newsgroups01", "birdsong01"]
METHODS = ["NSK", "Level-2", "miGraph", "EMD"]
CORES = cpu_count()


def write_study(folder, data, scale):
    np.savez(folder / "data.npz", X=data.bags.instances, bag=data.bags.owners, y=data.y)
    study = {"datasets": ["data.npz"], "methods": METHODS, "metrics": ["accuracy"], "scale": scale}
    study["standardise"] = "always"  # as the peer does
    (folder / "study.yaml").write_text(json.dumps(study))


def process_seconds(*arguments, folder):
    command = [sys.executable, *arguments]
    return timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True), most=1)[1]


def ours(data, scale, address):
    """Seconds and mean accuracy, and each fold's inner split and candidates."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_study(folder, data, scale)
        began = time.perf_counter()
        plan = Plan(folder / "study.yaml", folder / "catalog")
        run_directly(plan, address)
        accuracy = np.mean([figure["value"] for figure in plan.summary()])
        elapsed = time.perf_counter() - began
        folds = [(inner, {}) for inner in plan.pairs[0].prepared.arrays(*(f"inner.{fold}" for fold in range(10)))]
        for result in plan.catalog.results(
            {cell["key"] for cell in plan.cells}, ["fold", "method", "candidates"]
        ).values():
            folds[result["fold"]][1][result["method"]] = json.loads(result["candidates"])
    return elapsed, accuracy, folds


def gammas_of(folds):
    return sorted({params["gamma"] for _, searches in folds for params in searches["NSK"]})


def baseline_fold(instances, offsets, y, fold, cached, gammas):
    inner, searches = fold
    if cached is None:
        scaled = StandardScaler().fit(instances[np.repeat(inner >= 0, np.diff(offsets))]).transform(instances)
        gammas = gammas_of([fold])
        cached = baseline.tables(scaled, offsets, gammas)
    return [baseline.fold_accuracy(method, searches[method], cached, gammas, y, inner) for method in METHODS]


def theirs(data, scale, folds, parallel):
    began = time.perf_counter()
    instances, offsets, gammas, cached = data.bags.instances.astype(float), data.bags.offsets, gammas_of(folds), None
    if scale == "dataset":
        scaled = StandardScaler().fit_transform(instances)
        shares = parallel(delayed(baseline.tables)(scaled, offsets, gammas, (k, CORES)) for k in range(CORES))
        cached = {name: sum(share[name] for share in shares) for name in shares[0]}
    accuracies = parallel(delayed(baseline_fold)(instances, offsets, data.y, fold, cached, gammas) for fold in folds)
    return time.perf_counter() - began, np.mean(accuracies)


def whole_commands(data, their_times):
    """The baseline's time is that of its search above, plus that of a process which only starts its workers."""
    start = (
        "import baseline, joblib, numpy; ends = numpy.array([0, 2]); call = joblib.delayed(baseline.migraph_weights)"
    )
    start += "; joblib.Parallel(-1)(call(numpy.eye(2), ends) for _ in range(4 * joblib.cpu_count()))"
    their_start = process_seconds("-c", start, folder=Path(__file__).parent)
    header("Dataset", "Baseline script", "`milpipe run --direct`", "Ratio", "`milpipe run`", "Ratio")
    for name, dataset in data.items():
        theirs, cells = their_times["train", name] + their_start, []
        for flags in (["--direct"], []):
            with TemporaryDirectory() as scratch:
                write_study(Path(scratch), dataset, "train")
                elapsed = process_seconds("-m", "milpipe", "run", "study.yaml", *flags, folder=scratch)
            cells += [seconds(elapsed), f"{theirs / elapsed:.1f}x"]
        row(name, seconds(theirs), *cells)


def main():
    data, their_times = {name: load_dataset(name) for name in DATASETS}, {}
    with local_cluster(CORES) as started, Parallel(CORES) as parallel:
        for warm_up in ("musk1", "newsgroups13"):  # dense and sparse code both compile
            ours(load_dataset(warm_up), "dataset", started())
        header("Scaling", "Dataset", "milpipe", "Baseline", "Ratio", "Accuracy, milpipe", "Accuracy, baseline")
        for scale in ("dataset", "train"):
            ratios = []
            for name, dataset in data.items():
                our_time, our_accuracy, folds = ours(dataset, scale, started())
                parallel(delayed(baseline.migraph_weights)(np.eye(2), np.array([0, 2])) for _ in range(4 * CORES))
                their_time, their_accuracy = theirs(dataset, scale, folds, parallel)
                their_times[scale, name] = their_time
                ratios.append(their_time / our_time)
                times = (seconds(our_time), seconds(their_time), f"{ratios[-1]:.1f}x")
                row(scale, name, *times, f"{our_accuracy:.3f}", f"{their_accuracy:.3f}")
            row(scale, "geometric mean", "", "", f"**{geometric_mean(ratios):.1f}x**", "", "")
    whole_commands(data, their_times)


if __name__ == "__main__":
    main()
