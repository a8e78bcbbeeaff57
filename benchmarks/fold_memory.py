"""The estimate of a fold's memory, beside the peak of a process that is given that much and no more.

Each case is a search over a few candidates and the final fit, on one thread, in a new process. Linux only.
"""

import argparse
import multiprocessing
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from timing import header, row

from milpipe import Bags, Dataset
from milpipe.engine.planning.fold_memory import fold_memory
from milpipe.experiments.method import StudyMethod
from milpipe.memory import IDLE_BYTES, limited_to
from milpipe.models import fit_model

TWO_BANDWIDTHS = {"C": ["auto"], "gamma": ["auto", "auto/2"]}
CASES = [  # method, search, bags, instances in a bag, features
    ("auto", {}, 20_000, 5, 20),
    ("auto", {}, 1_000, 20, 50),
    ("NSK", TWO_BANDWIDTHS, 5_000, 5, 20),
    ("Level-2", TWO_BANDWIDTHS | {"gamma2": ["auto"]}, 5_000, 5, 20),
    ("NSK+SMILe25", TWO_BANDWIDTHS, 3_000, 5, 20),
    ("MILES", TWO_BANDWIDTHS | {"gamma2": ["auto"]}, 2_000, 10, 20),
    ("YARDS", TWO_BANDWIDTHS | {"gamma2": ["auto"]}, 1_000, 30, 20),
    ("MInD", {"C": ["auto", "auto*10"]}, 2_000, 10, 20),
    ("SIL", TWO_BANDWIDTHS, 700, 10, 20),
    ("MI-SVM", TWO_BANDWIDTHS, 1_000, 20, 20),
    ("Pooled", TWO_BANDWIDTHS, 7_000, 5, 20),
    ("NSK-RFF", TWO_BANDWIDTHS, 10_000, 10, 20),
    ("NSK-Nystroem", TWO_BANDWIDTHS, 200, 1_000, 100),
    ("MI-Boosting", {"n_rounds": [5, 10]}, 2_000, 50, 100),
]


def dataset(n_bags, size, n_features):
    """Noise, with one shifted instance in each positive bag."""
    random, y = np.random.default_rng(0), np.arange(n_bags) % 2
    instances = random.normal(size=(n_bags * size, n_features))
    instances[::size, :3] += 2.0 * y[:, None]
    return Dataset(Bags(instances, np.arange(n_bags + 1) * size), y)


def estimate_and_peak(name, search, n_bags, size, n_features):
    method = StudyMethod.parse({"name": name, "search": search}, Path())
    learner, data = method.learner(), dataset(n_bags, size, n_features)
    layers = learner.layers(SimpleNamespace(spread=1.0), method.candidates(learner, 0, ""))
    estimate = IDLE_BYTES + fold_memory(learner, {table for table, _ in layers}, data.bags.sizes, n_features).total
    with limited_to(estimate):
        fit_model(data, method, folds=0, workers=1)
    return estimate, 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help="default: all")
    wanted = parser.parse_args().methods
    header("Method", "Bags × instances × features", "Estimate", "Peak", "Peak / estimate")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, search, *shape in (case for case in CASES if not wanted or case[0] in wanted):
            pool.apply(estimate_and_peak, (name, search, 40, 5, 20))  # which compiles
            estimate, peak = pool.apply(estimate_and_peak, (name, search, *shape))
            sizes = " × ".join(f"{number:,}" for number in shape)
            row(name, sizes, f"{estimate / 1e6:,.0f} MB", f"{peak / 1e6:,.0f} MB", f"{peak / estimate:.2f}")


if __name__ == "__main__":
    main()
