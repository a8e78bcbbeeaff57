"""A default fit and a prediction of every method, through its estimator, on generated inputs of awkward shapes.

Times are CPU seconds on one core, for a fit and a prediction of a fifth as many new bags. Each measurement has a forked
process, which is stopped at the limit. A crash or a refusal shows in the table, and its message on stderr.
"""

import argparse
import resource
import signal
import sys
import time
import warnings
from contextlib import suppress
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits
from timing import header, row

from milpipe import Bags, make_method
from milpipe.bags import offsets_from_sizes
from milpipe.errors import InputError
from milpipe.learners.registry import METHODS

NAMES = [*METHODS, "NSK+SMILe25", "NSK+Bagging10"]
USUAL, TENFOLD = "usual", "1,000 bags"
NON_ZEROS = 40  # in a row of sparse data


class Shape(NamedTuple):
    sizes: list[int]
    n_features: int = 30
    dtype: type = np.float64
    is_sparse: bool = False

    def labelled(self, sizes, seed):
        """Gaussian noise. In every other bag, a fifth of the instances are moved along up to five features."""
        random, offsets, y = np.random.default_rng(seed), offsets_from_sizes(sizes), np.arange(len(sizes)) % 2
        n, width = offsets[-1], NON_ZEROS if self.is_sparse else self.n_features
        x = random.normal(size=(n, width))
        is_witness = (y == 1).repeat(sizes) & ((np.arange(n) - offsets[:-1].repeat(sizes)) % 5 == 0)
        x[is_witness, :5] += 2
        if self.is_sparse:  # as in text, a few columns are common and most are rare
            columns = (self.n_features ** random.random(x.shape)).astype(int) - 1
            columns[is_witness, :5] = np.arange(20, 25)
            x = sparse.csr_array((np.abs(x).ravel(), columns.ravel(), np.arange(n + 1) * width), (n, self.n_features))
        return Bags(x.astype(self.dtype), offsets), y

    def task(self):
        return *self.labelled(self.sizes, seed=1), self.labelled(self.sizes[::5], seed=2)[0]


INPUTS = {
    USUAL: Shape([10] * 100),
    "tiny": Shape([3] * 10),
    TENFOLD: Shape([10] * 1000),
    "singletons": Shape([1] * 500),
    "uneven": Shape(np.random.default_rng(0).permutation(1000 // np.arange(1, 101) ** 1.5 + 1).astype(int).tolist()),
    "huge bags": Shape([1000] * 6),
    "3 features": Shape([10] * 100, 3),
    "5,000 features": Shape([10] * 50, 5000),
    "sparse": Shape([10] * 100, 100_000, is_sparse=True),
    "float32": Shape([10] * 100, dtype=np.float32),
}


class Outcome(NamedTuple):
    seconds: float
    megabytes: float = 0.0
    fault: str = ""

    def __str__(self):
        return self.fault or f"{self.seconds:.2g} s"


def fit_and_predict(name, train, y, test):
    began = time.thread_time()  # under a timer, the process's clock moves in ticks of milliseconds
    make_method(name).fit(train, y).predict(test)
    return time.thread_time() - began


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def report(name, task, limit, sender):
    signal.setitimer(signal.ITIMER_PROF, limit)  # with no handler, so that it ends compiled loops too
    before = peak_megabytes()
    try:
        taken = fit_and_predict(name, *task)
        if taken < min(0.05, limit / 3):  # the first run also pays for copying the parent's pages
            taken = min(taken, fit_and_predict(name, *task))
        sender.send(Outcome(taken, peak_megabytes() - before))
    except Exception as error:
        print(f"{name} on {task[0]}: {type(error).__name__}: {error}", file=sys.stderr)
        sender.send(Outcome(np.inf, fault="refused" if isinstance(error, InputError) else "crashed"))


def measure(name, task, limit):
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=report, args=(name, task, limit, sender))
    child.start()
    child.join()
    if receiver.poll():
        return receiver.recv()
    return Outcome(np.inf, fault=f"over {limit:g} s" if child.exitcode == -signal.SIGPROF else "crashed")


def warm_up(name, shapes):
    """Load the compiled code for each type of matrix. A fault here shows again in the measurement."""
    for shape in {(shape.dtype, shape.is_sparse): shape for shape in shapes}.values():
        with suppress(Exception):
            fit_and_predict(name, *shape._replace(sizes=[4] * 12, n_features=2000 if shape.is_sparse else 30).task())


def summary(outcomes):
    usual, tenfold = outcomes[USUAL], outcomes[TENFOLD]
    growth = usual.fault or tenfold.fault or f"{tenfold.seconds / usual.seconds:.0f}x"
    slowest = max(outcome.seconds for outcome in outcomes.values())
    return str(usual), growth, "; ".join(f"{key}: {own}" for key, own in outcomes.items() if own.seconds == slowest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=NAMES)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, help="print the time and added memory of each of these")
    parser.add_argument("--details", action="store_true", help="the same, for all inputs")
    parser.add_argument("--limit", type=float, default=20, help="CPU seconds for one measurement")
    arguments = parser.parse_args()
    shapes = {key: INPUTS[key] for key in arguments.inputs or INPUTS}
    tasks, in_full = {key: shape.task() for key, shape in shapes.items()}, arguments.details or arguments.inputs
    header("Method", *(tasks if in_full else ("Usual", "Ten times the bags", "Slowest input")))
    for name in arguments.methods:
        warm_up(name, shapes.values())
        outcomes = {key: measure(name, task, arguments.limit) for key, task in tasks.items()}
        details = (own.fault or f"{own}, {own.megabytes:.0f} MB" for own in outcomes.values())
        row(name, *(details if in_full else summary(outcomes)))


if __name__ == "__main__":
    import sklearn.cluster  # noqa: F401  (loads OpenMP and SciPy's BLAS, so that the limit reaches them)

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
