"""What the instance-level SVMs are timed against: NumPy kernels, and each method's rounds around SVC or cvxopt."""

from collections.abc import Callable
from typing import Any

import cvxopt
import numpy as np
from scipy import sparse
from sklearn.svm import SVC
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from milpipe import Bags
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Split

Solve = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None], tuple[np.ndarray, float]]
"""From a Gram matrix, signs, costs and shared slacks to (y·α, bias)."""


def squared_distances(some: Any, others: Any) -> np.ndarray:
    table = safe_sparse_dot(some, others.T, dense_output=True)
    table *= -2
    table += row_norms(others, squared=True)
    table += row_norms(some, squared=True)[:, None]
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


def fit(name: str, bags: Bags, y: np.ndarray, params: Candidate, solve: Solve) -> tuple[Any, ...]:
    instances = bags.instances.astype(np.float64, copy=False)  # SVC would convert a float32 kernel in every round
    distances = squared_distances(instances, instances)
    return rounds(name, rbf(distances, params["gamma"], out=distances), bags, y, params["C"], solve)


def fit_and_score(name: str, bags: Bags, y: np.ndarray, params: Candidate, test: Bags) -> tuple[np.ndarray, float]:
    """The scores of the bags `test`, and the objective."""
    coef, bias, objective = fit(name, bags, y, params, by_svc)
    distances = squared_distances(test.instances, bags.instances[np.flatnonzero(coef)])
    return bag_maxima(rbf(distances, params["gamma"], out=distances) @ coef[coef != 0] + bias, test), objective


def direct_sil(bags: Bags, y: np.ndarray, params: Candidate) -> SVC:
    """libsvm's own kernel rows can beat the whole matrix."""
    return SVC(C=params["C"] / bags.n_instances, gamma=params["gamma"], cache_size=512).fit(
        bags.instances, y[bags.owners]
    )


def search(name: str, bags: Bags, y: np.ndarray, candidates: list[Candidate], splits: list[Split]) -> Any:
    distances, scores = squared_distances(bags.instances, bags.instances), np.zeros((len(candidates), len(y)))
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
