"""The tasks of the thesis's other experiments on shuffling: active learning, and the MMD test."""

import numpy as np

from milpipe.catalog.storage.files import Row
from milpipe.engine.execution.fold_rows import as_json, result_row
from milpipe.engine.execution.fold_task import Evaluated, FoldJob
from milpipe.experiments.active import learning_steps
from milpipe.experiments.active_settings import Active
from milpipe.experiments.nested_cv import Choice, Refit, Search
from milpipe.experiments.shuffle_test import shuffle_test
from milpipe.keys import derive_seed
from milpipe.selection.candidates import Candidate
from milpipe.timing import working_seconds


def active_task(
    job: FoldJob, cells: list[Row], params: Candidate, settings: Active, *table_seconds: float
) -> Evaluated:
    """Compute one repetition's learning curve. Its seed ignores the method, so all start from the same bags."""
    began, (fold, columns) = working_seconds(), job.open()
    seed = derive_seed(fold.seed("active"), cells[0]["repetition"])
    scoring, weights = columns["instance_is_positive"] is not None, job.protocol.class_weight
    steps = list(learning_steps(job.method, params, fold.context, fold.split, settings, seed, scoring, weights))
    seconds, converged = working_seconds() - began, all(step.converged for step in steps)
    refits = [Refit(step.params, seed, step.decisions, step.instance_scores, converged, seconds) for step in steps]
    search = Search([params], {cell["metric"]: Choice(params, None) for cell in cells}, 0.0)
    ids, n_initial = fold.context.geometry.bags.ids[steps[-1].labelled].astype(str), len(steps[0].labelled)
    shared = columns | {
        "table_seconds": sum(table_seconds),
        "curve_queries": [step.n_queried for step in steps],
        "details": as_json({"initial": ids[:n_initial], "queried": ids[n_initial:]}),
    }
    rows = []
    for cell in cells:
        along = [result_row(cell | shared, search, refit) for refit in refits]
        last = along[-1] | {"curve_values": [row["value"] for row in along]}
        if last.get("instance_value") is not None:
            last["curve_instance_values"] = [row["instance_value"] for row in along]
        rows.append(last)
    return Evaluated(rows)


def mmd_task(job: FoldJob, cells: list[Row]) -> Evaluated:
    """Run the MMD test on all the bags, scaled as for the first fold. No model depends on it."""
    began, (fold, columns) = working_seconds(), job.open()
    seed = fold.seed("mmd")
    test = shuffle_test(job.context(np.arange(len(fold.fold.inner))), seed)
    x, y = test.coordinates.T
    picture = {"x": x, "y": y, "shuffled": test.shuffled, "positive": test.positive}
    row = {
        "value": test.p_value,
        "details": as_json({"statistic": test.statistic, "advice": test.advice} | picture),
        "converged": True,
        "predicts_one_class": False,
        "fit_seconds": working_seconds() - began,
        "seed": seed,
        "data_fingerprint": job.prepared.about["fingerprint"],
        "versions": columns["versions"],
    }
    return Evaluated([cells[0] | row])
