"""Time a fixed sample of the searches of thesis-ch5, -ch7 and -ch8, here and in another checkout, in CPU time.

    python benchmarks/instance_searches.py [CHECKOUT] [--only WORD …]

CHECKOUT, or else $MILPIPE_BASELINE, is a clone of milpipe with its own `.venv`. Without one, only this checkout is
timed. It reads the public datasets, and fails if the two sides' held-out scores disagree.

Convex methods must agree on every candidate. The others choose among instances whose scores may tie within the solver's
tolerance, and then reach other local optima. As a control, the baseline runs them again at half that tolerance. Over
the sample we must agree with it about as often as it does with itself, and each search must keep its mean accuracy.
"""

import argparse
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from checkouts import ask, serve, started
from timing import header, row, seconds

# A dataset, a method, and how many of the search's 25 candidates to take, at even steps of γ. That keeps the whole
# sample within five minutes. The solver was profiled on newsgroups01, birdsong02 and ohsumed1.
SAMPLE = [
    ("newsgroups07", "SIL", 25),
    ("newsgroups07", "mi-SVM", 13),
    ("newsgroups07", "MI-SVM", 25),
    ("newsgroups07", "MICA", 25),
    ("newsgroups07", "sMIL", 25),
    ("newsgroups07", "B-KI-SVM", 13),
    ("newsgroups15", "I-KI-SVM", 8),
    ("newsgroups15", "stMIL", 8),
    ("newsgroups15", "sbMIL", 13),
    ("newsgroups15", "SMILeSVM", 8),
    ("newsgroups15", "MI-SVM_I+SMILe25", 25),
    ("newsgroups15", "MI-SVM_I+Bagging10", 8),
    ("newsgroups01", "MI-SVM_I", 25),
    ("birdsong09", "SIL", 5),
    ("birdsong09", "MI-SVM", 8),
    ("birdsong09", "I-KI-SVM", 3),
    ("birdsong04", "mi-SVM", 5),
    ("birdsong04", "MICA", 5),
    ("ohsumed2", "mi-SVM", 8),
    ("ohsumed2", "I-KI-SVM", 5),
    ("musk2", "MICA", 8),
    ("musk2", "sbMIL", 5),
    ("tiger", "stMIL", 25),
    ("elephant", "NSK+Bagging10", 25),
]
CONVEX = ("SIL", "sMIL", "NSK+Bagging10")
CLOSE = 0.01  # Ten times the solver's tolerance, which bounds the error on the training examples alone.
CONTROL_TOLERANCE, MOST_POINTS_APART = 5e-4, 2.0


def thesis_settings(name):
    """Return the parameters and the search space that the studies give a method."""
    in_chapter_8 = name.startswith(("NSK+", "MI-SVM_I", "SMILeSVM"))
    space = {"C": {"log": [1e-3 if in_chapter_8 else 1e-2, 1e5]}, "gamma": {"log": [1e-6, 10]}}
    if name == "sbMIL":
        space["eta"] = {"uniform": [0, 1]}
    if name.startswith("MI-SVM"):
        return {"start": "centroid"}, space
    if name.endswith("KI-SVM"):
        return {"positive_cost": 1}, space
    return ({"pooling": "mean"} if name in ("sMIL", "stMIL") else {}), space


def search(dataset, name, n_candidates, seed, tol=1e-3):
    """Run the five inner splits of one outer fold of ten, with a cold cache. Return its time, scores and labels."""
    from sklearn.model_selection import StratifiedKFold
    from sklearn.preprocessing import StandardScaler

    from milpipe import Bags, load_dataset, make_method
    from milpipe.learners.context import Context, Geometry  # Every release has both names here.
    from milpipe.selection.candidates import candidates_from
    from milpipe.selection.split import Split

    data, (params, space) = load_dataset(dataset), thesis_settings(name)
    instances, y = data.bags.instances, data.y
    bags = Bags(StandardScaler(with_mean=isinstance(instances, np.ndarray)).fit_transform(instances), data.bags.offsets)
    train, _ = next(StratifiedKFold(10, shuffle=True, random_state=0).split(y, y))
    inner = StratifiedKFold(5, shuffle=True, random_state=0).split(train, y[train])
    splits, signs = [Split(train[some], train[others]) for some, others in inner], np.zeros(len(y))
    signs[train] = 2 * y[train] - 1
    drawn = sorted(candidates_from(space, ["gamma"], 25, seed), key=lambda candidate: candidate["gamma"])
    taken = [drawn[(2 * place + 1) * 25 // (2 * n_candidates)] for place in range(n_candidates)]

    np.ones(bags.n_instances**2)  # A virtual machine can take a second to provide memory for the first time.
    began, learner = time.process_time(), make_method(name, tol=tol, **params)
    context = Context(Geometry(bags, train), signs, np.arange(2), np.ones(len(y)))
    scores = learner.cross_validate(context, learner.resolve(context, taken), splits).scores
    return time.process_time() - began, scores[:, train].tolist(), y[train].tolist()


def searched(server, *question):
    return list(map(np.array, ask(server, *question)))


def n_close(name, scores, expected):
    """Return for how many candidates all held-out scores are close."""
    margin = np.abs(expected).max(axis=1) if name.endswith("KI-SVM") else 1  # KI-SVM learns a small one
    return int((np.abs(scores - expected).max(axis=1) <= CLOSE * margin).sum())


def compare(name, scores, expected, control, y):
    """Return the candidates that agree, those that the baseline's `control` run keeps, and both mean accuracies."""
    accuracies = [100 * ((side > 0) == y).mean() for side in (scores, expected)]
    return n_close(name, scores, expected), n_close(name, control, expected), *accuracies


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", nargs="?", default=os.environ.get("MILPIPE_BASELINE"))
    parser.add_argument("--only", nargs="+", help="datasets or methods of the sample")
    arguments = parser.parse_args()
    pythons = [sys.executable] + ([Path(arguments.checkout) / ".venv/bin/python"] if arguments.checkout else [])
    columns = ["Baseline", "Ratio", "Agree", "Control", "Mean accuracy, both sides"] if arguments.checkout else []
    header("Dataset", "Method", "Candidates", "Time", *columns)
    results, problems = [], []
    with ExitStack() as stack:
        here, *baselines = [stack.enter_context(started(python, __file__)) for python in pythons]
        for seed, (dataset, name, n_candidates) in enumerate(SAMPLE):
            if arguments.only and not {dataset, name} & set(arguments.only):
                continue
            question, cells = (dataset, name, n_candidates, seed), []
            ours, scores, y = searched(here, *question)
            for baseline in baselines:
                theirs, expected, _ = searched(baseline, *question)
                control = expected if name in CONVEX else searched(baseline, *question, CONTROL_TOLERANCE)[1]
                agree, kept, *accuracies = compare(name, scores, expected, control, y)
                results.append((ours, theirs, n_candidates, agree, kept))
                cells = [seconds(theirs), f"{theirs / ours:.1f}x", str(agree), str(kept)]
                cells.append(" and ".join(f"{accuracy:.1f}" for accuracy in accuracies))
                if (name in CONVEX and agree < n_candidates) or np.ptp(accuracies) > MOST_POINTS_APART:
                    problems.append(f"{name} on {dataset}")
            row(dataset, name, str(n_candidates), seconds(ours), *cells)
    if results:
        ours, theirs, n_candidates, agree, kept = np.sum(results, axis=0)
        totals = seconds(ours), seconds(theirs), f"{theirs / ours:.1f}x", f"{agree:.0f}", f"{kept:.0f}"
        row("Total", "", f"{n_candidates:.0f}", *totals, "")
        mean = np.exp(np.mean([np.log(result[1] / result[0]) for result in results]))
        row("Geometric mean", "", "", "", "", f"{mean:.1f}x", "", "", "")
        problems += ["the sample as a whole"] if agree < kept - 0.1 * n_candidates else []
    if problems:
        sys.exit(f"The scores disagree for {', '.join(problems)}.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        search("elephant", "I-KI-SVM", 3, 0)  # loads most of the compiled code
        serve(search)
    else:
        main()
