"""Chapter 5's or 7's protocol for one method, with the bias as the thesis's code computes it.

    python benchmarks/thesis_bias.py STUDY METHOD DATASET …

That bias is the mean of label − score over all support vectors, bounded ones included, whatever their margins. The
figures are pooled, as those of `milpipe results STUDY` are.
"""

import sys
from unittest.mock import patch

import numpy as np
from sklearn.metrics import accuracy_score, roc_auc_score
from threadpoolctl import threadpool_limits
from timing import header, row

from milpipe import BagScaler, load_dataset
from milpipe.experiments.nested_cv import refit_fold, search_fold
from milpipe.experiments.study import Study
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.context import Context
from milpipe.learners.svm import SOLVERS
from milpipe.selection.folds import nested_folds
from milpipe.selection.split import outer_split
from milpipe.solvers.smo.solver import solve_path

MEASURES = {"accuracy": lambda truth, scores: accuracy_score(truth, scores > 0), "auc": roc_auc_score}


def with_averaged_bias(rows, problem, costs, tol=1e-3, start=None):
    labels, solutions = np.sign(problem.upper + problem.lower), []
    for solution in solve_path(rows, problem, costs, tol, start):
        counts = (problem.upper - problem.lower) * (solution.coef != 0)  # equal instances are one example here
        solutions.append(solution._replace(bias=np.average(labels - solution.fitted[problem.points], weights=counts)))
    return solutions


def pooled_figures(study, method, name):
    data, metrics = load_dataset(name), study.protocol.metrics
    bags, y = BagScaler(standardise="always").fit_transform(data.bags), data.y > 0
    of_bags, of_instances = ({metric: np.zeros(n) for metric in metrics} for n in (len(bags), bags.n_instances))
    for fold in nested_folds(name, y, None, None, study.protocol):
        split, signs = outer_split(fold.inner), np.where(y, 1.0, -1.0)
        signs[split.test] = 0
        context = Context(Geometry(bags, split.train), signs, np.arange(2), np.ones(len(y)))
        search = search_fold(method, name, study.protocol, context, fold.inner, 0)
        for metric in metrics:
            refit = refit_fold(method, search.choices[metric], context, split, 0, True)
            of_bags[metric][split.test] = refit.decisions.scores
            of_instances[metric][bags.rows_of(split.test)] = refit.instance_scores
    cells = [f"{MEASURES[metric](y, of_bags[metric]):.3f}" for metric in metrics]
    if data.instance_y is None:
        return cells + [""] * len(metrics)
    return cells + [f"{MEASURES[metric](data.instance_y > 0, of_instances[metric]):.3f}" for metric in metrics]


def main(study_name, label, *datasets):
    study = Study.load(study_name)
    method = next(method for method in study.methods if method.label == label)
    header("Dataset", *(f"{level} {metric}" for level in ("Bag", "Instance") for metric in study.protocol.metrics))
    with patch.dict(SOLVERS, smo=with_averaged_bias), threadpool_limits(1):
        for name in datasets:
            row(name, *pooled_figures(study, method, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
