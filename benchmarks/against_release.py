"""Find the work that has become slower since a release, by doing it in both checkouts in turn.

    python benchmarks/against_release.py [CHECKOUT] [--only WORD …] [--details]

CHECKOUT, or else $MILPIPE_BASELINE, is a clone of the release with its own `.venv`. Times are CPU seconds on one core,
and each side is judged by its fastest run. A method whose default has changed gets the release's on both sides.
"""

import argparse
import logging
import os
import resource
import shlex
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from checkouts import ask, serve, started
from timing import header, row, seconds

NOTICEABLE = 1.05
SECONDS_PER_CASE, FEWEST_RUNS, MOST_RUNS = 0.5, 3, 40
KERNELS = ["SetKernel", "MiGraphKernel", "Level2Kernel", "EMDKernel", "MinimaxKernel", "SlicedWassersteinKernel"]
TUNING_THRESHOLDS = ("SIL", "mi-SVM", "MissSVM", "sMIL", "stMIL", "I-KI-SVM", "B-KI-SVM")
RELEASE_DEFAULTS = {"Box": {"padding": 0}} | {name: {"tune_threshold": False} for name in TUNING_THRESHOLDS}
STUDY = "datasets: [musk1]\nmethods: [NSK, MInD]\nfolds: {outer: 5}\n"
COMMANDS = [
    "--help",
    "run study.yaml --direct",
    "plan study.yaml",
    "results",
    "compare",
    "query 'SELECT count(*) FROM folds'",
    "fit musk1 --method NSK -o musk1.model --overwrite",
    "predict musk1.model musk1 -o predictions.csv --overwrite",
]


@cache
def dataset(name):
    from sklearn.preprocessing import StandardScaler

    from milpipe import Bags, load_dataset

    data = load_dataset(name)
    return Bags(StandardScaler().fit_transform(data.bags.instances), data.bags.offsets), data.y


@cache
def folder():
    """Return a folder for this side's files, which lasts as long as the process."""
    scratch = TemporaryDirectory()
    Path(scratch.name, "study.yaml").write_text(STUDY)
    return scratch


def estimator(method):
    from milpipe import make_method

    learner = make_method(method)
    former = RELEASE_DEFAULTS.get(method, {}).items()
    return learner.set_params(**{name: value for name, value in former if name in learner.get_params()})


def kernel(name, data):
    from milpipe import kernels

    return lambda: getattr(kernels, name)()(dataset(data)[0])


def fit_and_predict(method, data):
    bags, y = dataset(data)
    return lambda: estimator(method).fit(bags, y).predict(bags[::5])


def search(method, data):
    """The five splits of a fold, on at most twelve of the default candidates."""
    from sklearn.model_selection import StratifiedKFold

    from milpipe.learners.context import Context, Geometry  # Every release has both names here.
    from milpipe.selection.candidates import candidates_from
    from milpipe.selection.split import Split

    (bags, y), learner = dataset(data), estimator(method)
    splits = [Split(*split) for split in StratifiedKFold(5).split(y, y)]
    candidates = candidates_from(learner.search_space(), (), None, 0)[:12]

    def work():
        context = Context(Geometry(bags), 2.0 * y - 1, np.arange(2), np.ones(len(y)))
        learner.cross_validate(context, learner.resolve(context, candidates), splits)

    return work


def tuned_model(method, data):
    from milpipe import fit_model, load_dataset

    data = load_dataset(data)
    return lambda: fit_model(data, method, workers=1)


def read(suffix, n_features):
    import pandas as pd

    from milpipe import read_bags

    if not (path := Path(folder().name, f"{n_features}.{suffix}")).exists():
        bag = np.arange(2_000_000 // int(n_features)) // 10
        values = np.random.default_rng(0).normal(size=(len(bag), int(n_features))).round(4)
        table = pd.DataFrame(values).add_prefix("x").assign(bag=bag, label=bag % 2)
        getattr(table, f"to_{suffix}")(path, index=False)
    return lambda: read_bags(path)


def command(line, _):
    arguments = [Path(sys.executable).with_name("milpipe"), *shlex.split(line)]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # An installed package has its bytecode.
    return lambda: subprocess.run(arguments, cwd=folder().name, env=environment, check=True, capture_output=True)


KINDS = {
    "Kernel matrix": kernel,
    "Fit and predict": fit_and_predict,
    "Search": search,
    "`fit_model`": tuned_model,
    "Reading": read,
    "Command": command,
}


def cpu_seconds():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def answer(kind, *case):
    """Return the time of one case or, without a case, the names of this side's methods."""
    from milpipe.learners.registry import METHODS

    if not case:
        return list(METHODS)
    work, began = KINDS[kind](*case), cpu_seconds()
    work()
    return cpu_seconds() - began


def cases(methods):
    return {
        "Kernel matrix": [(name, data) for name in KERNELS for data in ("musk1", "elephant", "newsgroups01")],
        "Fit and predict": [(method, data) for method in methods for data in ("musk1", "elephant")],
        "Search": [(method, "musk1") for method in methods if method != "auto"],
        "`fit_model`": [(method, data) for method in ("NSK", "EMD", "MI-SVM") for data in ("musk1", "elephant")],
        "Reading": [(suffix, width) for suffix in ("csv", "parquet") for width in ("10", "500")],
        "Command": [(line, "") for line in COMMANDS],
    }


def times_in_turn(servers, *question):
    """Return each side's least time. A case that seems slower gets four times the runs, to rule out noise."""
    rounds = []
    while True:
        rounds.append([ask(server, *question) for server in servers])
        ours, theirs = np.min(rounds, axis=0)
        effort = 4 if ours > NOTICEABLE * theirs else 1
        is_long_enough = np.sum(rounds) > effort * SECONDS_PER_CASE or len(rounds) >= effort * MOST_RUNS
        if is_long_enough and len(rounds) >= min(effort, 2) * FEWEST_RUNS:
            return ours, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", nargs="?", default=os.environ.get("MILPIPE_BASELINE"))
    parser.add_argument("--only", nargs="+", help="kinds of work, methods, kernels or datasets")
    parser.add_argument("--details", action="store_true", help="print each case on stderr")
    arguments = parser.parse_args()
    if not arguments.checkout:
        parser.error("Name the release's checkout, here or in MILPIPE_BASELINE.")
    header("Work", "Cases", "Ratio, geometric mean", "Over 5% slower, with the time added")
    with started(sys.executable, __file__) as here, started(f"{arguments.checkout}/.venv/bin/python", __file__) as old:
        for kind, own in cases(ask(old, "methods")).items():
            ratios, slower = [], []
            for case in own:
                if arguments.only and not {kind, *case} & set(arguments.only):
                    continue
                ours, theirs = times_in_turn((here, old), kind, *case)
                ratios.append(theirs / ours)
                if arguments.details:
                    print(kind, *case, seconds(ours), "against", seconds(theirs), file=sys.stderr)
                if ours > NOTICEABLE * theirs:
                    slower.append(f"{' '.join(case).strip()}: {ours / theirs - 1:.0%}, {1e3 * (ours - theirs):.1f} ms")
            if ratios:
                row(kind, str(len(ratios)), f"{np.exp(np.log(ratios).mean()):.2f}x", "; ".join(slower) or "None")


if __name__ == "__main__":
    logging.disable()
    serve(answer) if sys.argv[1:] == ["--serve"] else main()
