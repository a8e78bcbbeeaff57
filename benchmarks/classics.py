"""Time Diverse Density and EM-DD beside NumPy and SciPy, and each classic method's search beside mi-SVM's.

Run `python benchmarks/classics.py [density] [searches] [--datasets NAME ...]`; it prints Markdown tables. Times are CPU
seconds on one core, on standardised data. `--key-instances CATALOG` instead reads that study's results, and prints how
often the top-scoring instance of a positive bag is truly positive.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits
from timing import header, row, seconds

from milpipe import load_dataset, make_method
from milpipe.catalog.files import CatalogFiles
from milpipe.data.scaling import BagScaler
from milpipe.kernels.geometry import Geometry
from milpipe.learners.classics.concepts import SETTLED, TOL, start_rows
from milpipe.learners.classics.density_loss import CEILING, FLOOR
from milpipe.learners.classics.frame import Frame
from milpipe.learners.classics.staged import Labelled
from milpipe.learners.context import Context
from milpipe.learners.registry import METHODS
from milpipe.selection.candidates import candidates_from
from milpipe.selection.split import Split

CLASSICS = [name for name, method in METHODS.items() if ".classics." in method.path or name == "MI-Ensemble"]


def cpu(work, repeats=1):
    """The result, and the least CPU time."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return result, min(times)


def standardised(name):
    data = load_dataset(name)
    return BagScaler().fit_transform(data.bags), np.asarray(data.y) > 0


# The baseline. It has our starts, steps and tolerance, analytic gradients, and our expansion of the square, which is
# several times faster than forming x − t. It works in double precision, one start at a time.


def distances(concept, powers):
    target, scales = np.split(concept, 2)
    weights = scales * scales
    return np.maximum(powers @ np.concatenate([-2 * weights * target, weights]) + weights @ (target * target), 0)


def loss_and_gradient(concept, powers, offsets, is_positive):
    """Without `offsets`, each instance is a bag."""
    p = CEILING * np.exp(-distances(concept, powers))
    log_none = np.log1p(-p) if offsets is None else np.add.reduceat(np.log1p(-p), offsets[:-1])
    some = FLOOR - np.expm1(log_none)
    factors = np.where(is_positive, (1 - some) / some, -1.0)
    slopes = (factors if offsets is None else factors.repeat(np.diff(offsets))) * p / (1 - p)
    width, moments, total = len(concept) // 2, slopes @ powers, slopes.sum()
    target, scales, first, second = concept[:width], concept[width:], moments[:width], moments[width:]
    by_target = 2 * scales * scales * (target * total - first)
    by_scale = 2 * scales * (second + target * (target * total - 2 * first))
    return -np.where(is_positive, np.log(some), log_none).sum(), np.concatenate([by_target, by_scale])


def lbfgs(start, arguments, max_steps):
    options = {"maxiter": max_steps, "ftol": TOL, "maxcor": 8}
    return minimize(loss_and_gradient, start, arguments, "L-BFGS-B", jac=True, options=options)


def em(start, powers, training, learner):
    offsets, sizes = training.bags.offsets, training.bags.sizes

    def nearest(concept):
        found = distances(concept, powers)
        at_least = np.flatnonzero(found == np.minimum.reduceat(found, offsets[:-1]).repeat(sizes))
        return at_least[at_least.searchsorted(offsets[:-1])]

    concept, chosen, best = start, nearest(start), np.inf
    for _ in range(learner.max_rounds):
        concept = lbfgs(concept, (powers[chosen], None, training.is_positive), learner.max_steps).x
        before, chosen = chosen, nearest(concept)
        loss = loss_and_gradient(concept, powers[chosen], None, training.is_positive)[0]
        best, goes_on = min(best, loss), loss < (1 - SETTLED) * best and (chosen != before).any()
        if not goes_on:
            break
    return best


def baseline_losses(learner, training):
    x = Frame.of(training.bags).matrix
    powers, scales = np.hstack([x, x * x]), np.full(x.shape[1], learner.scale / np.sqrt(x.shape[1]))
    starts = [np.concatenate([x[start], scales]) for start in start_rows(training, learner.n_starts)]
    if learner.noisy_or:
        arguments = (powers, training.bags.offsets, training.is_positive)
        return np.array([lbfgs(start, arguments, learner.max_steps).fun for start in starts])
    return np.array([em(start, powers, training, learner) for start in starts])


def density(datasets):
    header("Method", "Dataset", "milpipe", "NumPy and SciPy", "Ratio", "Median loss, milpipe", "Median loss, baseline")
    for method in ("DD", "EM-DD"):
        for name in datasets:
            bags, is_positive = standardised(name)
            learner, training = make_method(method), Labelled(bags, is_positive, np.ones(len(bags)))
            concepts, ours = cpu(partial(learner.concepts, training), repeats=3)
            losses, theirs = cpu(partial(baseline_losses, learner, training), repeats=3)
            medians = (f"{np.median(values):.1f}" for values in (concepts.losses, losses))
            row(method, name, seconds(ours), seconds(theirs), f"{theirs / ours:.1f}x", *medians)


def one_fold(method, bags, is_positive):
    """What a study does for one outer fold, tables included: the default search on five inner folds, and a refit."""
    train, test = next(StratifiedKFold(10, shuffle=True, random_state=0).split(is_positive, is_positive))
    inner = StratifiedKFold(5, shuffle=True, random_state=0).split(train, is_positive[train])
    signs = np.zeros(len(bags))
    signs[train] = np.where(is_positive[train], 1, -1)
    context = Context(Geometry(bags, train), signs, np.array([0, 1]), np.ones(len(bags)))
    learner = make_method(method)
    candidates = learner.resolve(context, candidates_from(learner.search_space(), (), None, 0))
    learner.cross_validate(context, candidates, [Split(train[fit], train[score]) for fit, score in inner])
    learner.configured(candidates[0]).train(context, Split(train, test))


def searches(datasets):
    header("Method", *(f"{name}: {what}" for name in datasets for what in ("time", "over mi-SVM's")))
    data, warm_up, reference = [standardised(name) for name in datasets], standardised("musk1"), None
    for method in ("mi-SVM", *CLASSICS):
        make_method(method).fit(*warm_up)
        times = [cpu(partial(one_fold, method, *each))[1] for each in data]
        reference = reference or times
        cells = ((seconds(own), f"{own / other:.2f}x") for own, other in zip(times, reference, strict=True))
        row(method, *(cell for pair in cells for cell in pair))


def key_instances(catalog):
    """Over the held-out positive bags that hold a positive instance. Instances tied at the top share the bag."""
    files, hits = CatalogFiles(catalog), {}
    _, cells = next(files.runs("key-instances"))
    columns = ["is_positive", "bag_sizes", "instance_is_positive", "instance_scores"]
    results = files.results({cell["key"] for cell in cells}, columns)
    for cell in cells:
        is_positive, sizes, *by_instance = (results[cell["key"]][column] for column in columns)
        truths, scores = (np.split(np.array(values), np.cumsum(sizes)[:-1]) for values in by_instance)
        for label, truth, own in zip(is_positive, truths, scores, strict=True):
            if label and truth.any():
                for method, picked in ((cell["method"], truth[own == own.max()]), ("A random instance", truth)):
                    hits.setdefault(method, {}).setdefault(cell["dataset"], []).append(picked.mean())
    datasets = list(hits["A random instance"])
    header("Method", *datasets)
    for method in sorted(hits, key=lambda method: method == "A random instance"):
        row(method, *(f"{100 * np.mean(hits[method][name]):.0f}" for name in datasets))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["density", "searches"])
    parser.add_argument("--datasets", nargs="+", default=["musk1", "elephant", "musk2"])
    parser.add_argument("--key-instances", type=Path, metavar="CATALOG")
    arguments = parser.parse_args()
    if arguments.key_instances:
        return key_instances(arguments.key_instances)
    for table in (density, searches):
        if table.__name__ in arguments.tables:
            table(arguments.datasets)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
