"""What the SVM learners share: their solvers, and the SVM with one example per bag."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from milpipe.learners.paths import Job
from milpipe.parameters import one_of
from milpipe.solvers import interior_point
from milpipe.solvers.kernel_rows import KernelRows
from milpipe.solvers.problem import Solution, svm_problem
from milpipe.solvers.smo import solver as smo

SOLVERS: dict[str, Callable[..., list[Solution]]] = {"smo": smo.solve_path, "cvxopt": interior_point.solve_path}
Solver = Annotated[str, one_of(*SOLVERS)]


def fit_bag_svms(job: Job, gram: np.ndarray) -> list[tuple[Solution, np.ndarray]]:
    """Fit an SVM with one example per training bag for each C of the path. `gram` covers all the context's bags."""
    svm, problem = job.path[0], svm_problem(job.signs, job.weights, points=job.train)
    solutions = SOLVERS[svm.solver](KernelRows(gram), problem, job.values("C"), float(svm.tol))
    return [(solution, solution.fitted[job.test] + solution.bias) for solution in solutions]
