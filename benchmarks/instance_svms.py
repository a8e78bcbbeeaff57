"""Time the instance-level SVMs beside the same rounds on cvxopt and on scikit-learn's SVC, and beside sawmil.

Run `python benchmarks/instance_svms.py [TABLE ...]`; it prints Markdown tables. Both sides get one core and are timed
in CPU seconds, on standardised data. The table `memory` runs only when it is named.
"""

import argparse
import resource
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context
from statistics import geometric_mean
from typing import Any

import cvxopt
import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from milpipe import Bags, load_dataset, make_method
from milpipe.data.scaling import BagScaler
from milpipe.kernels.geometry import Geometry
from milpipe.kernels.points import as_dense
from milpipe.learners.context import Context
from milpipe.selection.candidates import Candidate, candidates_from
from milpipe.selection.split import Split

DATASETS = ("elephant", "newsgroups01", "musk2")
# The most instances that the slow peers are given. Their time grows faster than ours, so subsets understate a ratio.
FOR_CVXOPT = {
    "SIL": {"newsgroups01": 3500, "musk2": 3500},
    "mi-SVM": {"newsgroups01": 2000, "musk2": 3000},
    "MI-SVM": {"musk2": 3500},
}
FOR_SAWMIL, WHOLE = 1500, 10**9
GRID = {"C": ["auto/10", "auto", "auto*10"], "gamma": ["auto/2", "auto", "auto*2"]}
INNER_FOLDS_RUN = 2
Solve = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None], tuple[np.ndarray, float]]


# The baseline: NumPy kernels, and each method's rounds around a solver that returns (y·α, bias).


def squared_distances(instances: np.ndarray) -> np.ndarray:
    table = instances @ instances.T
    norms = table.diagonal().copy()
    table *= -2
    table += norms
    table += norms[:, None]
    return np.maximum(table, 0, out=table)


def rbf(distances: np.ndarray, gamma: float, out: np.ndarray | None = None) -> np.ndarray:
    table = np.multiply(distances, -gamma, out=out)
    return np.exp(table, out=table)


def by_svc(gram: np.ndarray, signs: np.ndarray, costs: np.ndarray, _: np.ndarray | None) -> tuple[np.ndarray, float]:
    model, coef = SVC(kernel="precomputed").fit(gram, signs, sample_weight=costs), np.zeros(len(signs))
    coef[model.support_] = model.dual_coef_[0]
    return coef, model.intercept_[0]


def by_cvxopt(
    gram: np.ndarray, signs: np.ndarray, costs: np.ndarray, slacks: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """Examples with one number in `slacks` share a slack. It stops at a loose gap, as our solver does."""
    n = len(signs)
    _, firsts, slack = np.unique(np.arange(n) if slacks is None else slacks, return_index=True, return_inverse=True)
    bounds = sparse.vstack([-sparse.eye_array(n), sparse.coo_array((np.ones(n), (slack, np.arange(n))))], format="coo")
    result = cvxopt.solvers.qp(
        cvxopt.matrix(gram * np.outer(signs, signs)),
        cvxopt.matrix(-np.ones(n)),
        cvxopt.spmatrix(bounds.data, bounds.row.tolist(), bounds.col.tolist()),
        cvxopt.matrix(np.append(np.zeros(n), costs[firsts])),
        cvxopt.matrix(signs[None]),
        cvxopt.matrix(0.0),
        options={"show_progress": False, "reltol": 1e-4},
    )
    return np.ravel(result["x"]) * signs, result["y"][0]


def label_rounds(name: str, gram: np.ndarray, bags: Bags, y: np.ndarray, C: float, solve: Solve) -> tuple[Any, ...]:
    """SIL and mi-SVM. Returns each instance's coefficient, the bias, and the primal objective."""
    given = signs = 2.0 * y[bags.owners] - 1
    costs, seen = np.full(len(signs), C / len(signs)), set()
    while signs.tobytes() not in seen and len(seen) < 50:
        seen.add(signs.tobytes())
        coef, bias = solve(gram, signs, costs, None)
        scores = gram @ coef + bias
        if name == "mi-SVM":
            signs = np.where(scores >= 0, given, -1.0)
            signs[best_instances(scores, bags, y)] = 1.0
    return coef, bias, coef @ (scores - bias) / 2 + costs @ np.maximum(0, 1 - signs * scores)


def witness_rounds(name: str, gram: np.ndarray, bags: Bags, y: np.ndarray, C: float, solve: Solve) -> tuple[Any, ...]:
    """MI-SVM and MI-SVM_I, from the bags' means in feature space."""
    negatives, n_positive = np.flatnonzero(y[bags.owners] == 0), int(y.sum())
    n, shared = len(negatives), name == "MI-SVM"
    signs, slacks = np.repeat([-1.0, 1.0], [n, n_positive]), np.append(bags.owners[negatives], np.flatnonzero(y))
    costs = np.where(signs > 0, 1, (len(y) - n_positive) / n) * C / len(y)
    if shared:
        costs[:] = C / len(signs)
    mixes = sparse.csr_array((1 / bags.sizes[bags.owners], np.arange(len(gram)), bags.offsets))[np.flatnonzero(y)]
    among, seen = np.empty((len(signs), len(signs))), set()
    among[:n, :n] = gram[np.ix_(negatives, negatives)]
    while True:
        rows = mixes @ gram
        among[n:, :n], among[:n, n:], among[n:, n:] = rows[:, negatives], rows[:, negatives].T, mixes @ rows.T
        found, bias = solve(among, signs, costs, slacks if shared else None)
        coef = found[n:] @ mixes
        coef[negatives] = found[:n]
        used = np.flatnonzero(coef)
        scores = coef[used] @ gram[used] + bias
        witnesses = best_instances(scores, bags, y)
        if witnesses.tobytes() in seen or len(seen) == 49:
            break
        seen.add(witnesses.tobytes())
        mixes = sparse.csr_array((np.ones(n_positive), witnesses, np.arange(n_positive + 1)), shape=mixes.shape)
    worst = bag_maxima(scores, bags)[y == 0] if shared else scores[negatives]
    loss = costs[0] * np.maximum(0, 1 + worst).sum() + costs[-1] * np.maximum(0, 1 - scores[witnesses]).sum()
    return coef, bias, coef @ (scores - bias) / 2 + loss


def best_instances(scores: np.ndarray, bags: Bags, y: np.ndarray) -> np.ndarray:
    starts, stops = bags.offsets[:-1][y == 1], bags.offsets[1:][y == 1]
    return np.array([start + scores[start:stop].argmax() for start, stop in zip(starts, stops, strict=True)])


def bag_maxima(scores: np.ndarray, bags: Bags) -> np.ndarray:
    return np.maximum.reduceat(scores, bags.offsets[:-1])


def rounds(name: str, *problem: Any) -> tuple[Any, ...]:
    return (label_rounds if name in ("SIL", "mi-SVM") else witness_rounds)(name, *problem)


def baseline_fit(name: str, bags: Bags, y: np.ndarray, params: Candidate, solve: Solve) -> float:
    distances = squared_distances(bags.instances)
    return float(rounds(name, rbf(distances, params["gamma"], out=distances), bags, y, params["C"], solve)[2])


def baseline_search(name: str, bags: Bags, y: np.ndarray, candidates: list[Candidate], splits: list[Split]) -> Any:
    distances, scores = squared_distances(bags.instances), np.zeros((len(candidates), len(y)))
    whole = np.empty_like(distances)
    for gamma in {candidate["gamma"] for candidate in candidates}:
        rbf(distances, gamma, out=whole)
        for train, test in splits:
            trained, tested = bags.rows_of(train), bags.rows_of(test)
            gram, across, own = whole[np.ix_(trained, trained)], whole[np.ix_(tested, trained)], bags[train]
            for row, candidate in enumerate(candidates):
                if candidate["gamma"] == gamma:
                    coef, bias, _ = rounds(name, gram, own, y[train], candidate["C"], by_svc)
                    scores[row, test] = bag_maxima(across @ coef + bias, bags[test])
    return scores


# The tables.


@cache
def standardised(dataset: str, most_instances: int = WHOLE) -> tuple[Bags, np.ndarray]:
    """The bags, or as many of a random order of them as fit into `most_instances`."""
    data = load_dataset(dataset)
    order = np.random.default_rng(0).permutation(len(data.y))
    kept = np.sort(order[data.bags.sizes[order].cumsum() <= most_instances])
    return BagScaler().fit_transform(data.bags[kept]), data.y[kept]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The best of up to five runs, as many as start within half a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.5:
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def print_table(title: str, check: str, lines: Iterator[tuple[str, str, Bags, float, float, str, bool]]) -> None:
    print(f"\n{title}\n\n| Method | Dataset | Bags, instances | milpipe (s) | Peer (s) | Ratio | {check} | Same |")
    print("|---" * 8 + "|")
    ratios = []
    for name, dataset, bags, ours, theirs, outcomes, agree in lines:
        ratios.append(theirs / ours)
        cells = f"{len(bags)}, {bags.n_instances:,} | {ours:.3f} | {theirs:.3f} | {ratios[-1]:.1f}x | {outcomes}"
        print(f"| {name} | {dataset} | {cells} | {'yes' if agree else 'NO'} |", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x.")


def fits(limits: dict[str, dict[str, int]], solve: Solve) -> Iterator[Any]:
    for name in limits:
        for dataset in DATASETS:
            bags, y = standardised(dataset, limits[name].get(dataset, WHOLE))
            params = make_method(name).fit(bags, y).params_
            ours, model = timed(partial(make_method(name, **params).fit, bags, y))
            theirs, expected = timed(partial(baseline_fit, name, bags, y, params, solve))
            if name == "SIL":  # only alternating methods record their objective
                margins = (2 * y[bags.owners] - 1) * np.concatenate(model.instance_scores(bags))
                found = model.model_
                squared_norm = (
                    found.coef @ rbf(squared_distances(as_dense(found.support)), params["gamma"]) @ found.coef
                )
                objective = squared_norm / 2 + params["C"] * np.maximum(0, 1 - margins).mean()
            else:
                objective = model.model_.objectives[-1]
            if name == "SIL" and solve is by_svc:  # libsvm's own kernel rows can beat the whole matrix
                direct = SVC(C=params["C"] / bags.n_instances, gamma=params["gamma"], cache_size=512)
                theirs = min(theirs, timed(partial(direct.fit, bags.instances, y[bags.owners]))[0])
            yield name, dataset, bags, ours, theirs, f"{objective:.2f}, {expected:.2f}", objective < 1.01 * expected


def our_search(name: str, bags: Bags, y: np.ndarray, splits: list[Split], grid: Any) -> tuple[Any, np.ndarray]:
    learner, context = make_method(name), Context(Geometry(bags), 2.0 * y - 1, np.arange(2), np.ones(len(y)))
    candidates = learner.resolve(context, candidates_from(grid, (), None, 0))
    return candidates, learner.cross_validate(context, candidates, splits).scores


def inner_folds(y: np.ndarray, n_run: int) -> list[Split]:
    return [Split(*parts) for parts in StratifiedKFold(5, shuffle=True, random_state=0).split(y, y)][:n_run]


def searches() -> Iterator[Any]:
    for dataset in DATASETS:
        bags, y = standardised(dataset)
        splits = inner_folds(y, INNER_FOLDS_RUN)
        tested = np.concatenate([split.test for split in splits])
        for name in ("SIL", "mi-SVM", "MI-SVM_I", "MI-SVM"):
            ours, (candidates, scores) = timed(partial(our_search, name, bags, y, splits, GRID))
            if name != "MI-SVM":  # which is set against the line before it
                theirs, expected = timed(partial(baseline_search, name, bags, y, candidates, splits))
            found, wanted = (((side[:, tested] > 0) == y[tested]).mean() for side in (scores, expected))
            yield name, dataset, bags, ours, theirs, f"{found:.3f}, {wanted:.3f}", found > wanted - 0.02


def against_sawmil() -> Iterator[Any]:
    import sawmil

    def with_published_margins(
        gram: np.ndarray, linear: np.ndarray, signs: np.ndarray, *rest: Any, **named: Any
    ) -> Any:
        """Its sMIL asks a positive bag for the margin 1 − 2/|B|, which has the wrong sign."""
        return sawmil.quadprog.quadprog(gram, np.where(signs[0] > 0, -linear, linear), signs, *rest, **named)

    sawmil.smil.quadprog = with_published_margins

    class MeanKernel(sawmil.WeightedMeanBagKernel):
        """Its own "average" divides by the bags' sizes twice, so this divides its plain sum once."""

        def __call__(self, some: list[Any], others: list[Any]) -> np.ndarray:
            return super().__call__(some, others) / np.outer([bag.n for bag in some], [bag.n for bag in others])

    for name, most_instances in (("NSK", WHOLE), ("sMIL", FOR_SAWMIL)):
        for dataset in DATASETS:
            bags, y = standardised(dataset, most_instances)
            pooling = {"pooling": "mean"} if name == "sMIL" else {}
            params = make_method(name).fit(bags, y).params_
            ours, model = timed(partial(make_method(name, **params, **pooling).fit, bags, y))
            peer = getattr(sawmil, name)(C=params["C"], solver="osqp", scale_C=name == "sMIL")
            peer.bag_kernel = MeanKernel(sawmil.RBF(params["gamma"]), normalizer="none")
            theirs, _ = timed(partial(peer.fit, list(bags), y))
            # Its sMIL leaves the reduced margins out of the bias, so scores are compared up to a shift.
            found = model.decision_function(bags[::4])
            apart = np.ptp(found - peer.decision_function(list(bags[::4]))) / np.ptp(found)
            yield name, dataset, bags, ours, theirs, f"{apart:.4f}", apart < 0.02


def large_task(name: str, n_instances: int) -> str:
    n_bags, random = n_instances // 50, np.random.default_rng(0)
    y, instances = np.arange(n_bags) % 2, random.normal(size=(n_bags, 50, 20))
    instances[:, :5, :5] += 2 * y[:, None, None]
    bags, model, clock = Bags(instances.reshape(-1, 20), np.arange(n_bags + 1) * 50), make_method(name), []
    search = partial(our_search, name, bags, y, inner_folds(y, 1), {"gamma": ["auto/2", "auto"]})
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for work in (partial(model.fit, bags, y), partial(model.predict, bags), search):
            clock.append(f"{timed(work)[0]:.0f}")
    return f"| {name} | {' | '.join(clock)} | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} |"


def memory(names: list[str]) -> None:
    print("\n100,000 instances of 20 features in 2,000 bags, each method in a process of its own\n")
    print(
        "| Method | Fit (s) | Predict (s) | Search, two γ on one fold (s) | Peak resident (GiB) |\n" + "|---" * 5 + "|"
    )
    for name in names:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(process.submit(large_task, name, 100_000).result(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["svc", "cvxopt", "search", "sawmil"])
    parser.add_argument("--methods", nargs="+", default=["MI-SVM"], help="for the memory table; SIL is far slower")
    arguments, objectives = parser.parse_args(), "Objectives"
    if "svc" in arguments.tables:
        title = "One fit, against the same rounds on SVC. It cannot share slacks, so MI-SVM_I stands for MI-SVM."
        print_table(title, objectives, fits({"SIL": {}, "mi-SVM": {}, "MI-SVM_I": {}}, by_svc))
    if "cvxopt" in arguments.tables:
        title = "One fit, against the same rounds on dense cvxopt. Rows with under 100 bags are random subsets."
        print_table(title, objectives, fits(FOR_CVXOPT, by_cvxopt))
    if "search" in arguments.tables:
        title = (
            f"A reduced search (3 C × 3 γ, {INNER_FOLDS_RUN} of 5 folds), against cached NumPy kernels and rounds on "
            "SVC. MI-SVM's peer is MI-SVM_I."
        )
        print_table(title, "Mean accuracies", searches())
    if "sawmil" in arguments.tables and find_spec("sawmil") is None:
        print("\nsawmil is not installed, so its table is skipped. Install it with `uv sync --group bench`.")
    elif "sawmil" in arguments.tables:
        title = (
            f"One fit, against sawmil on OSQP; sMIL on random bags up to {FOR_SAWMIL:,} instances. Its bag means and "
            "its sMIL margins are corrected, so that both sides solve one problem."
        )
        print_table(title, "Score difference / range", against_sawmil())
    if "memory" in arguments.tables:
        memory(arguments.methods)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
