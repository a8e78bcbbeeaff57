"""Refitting the method that did best in a study."""

import logging
from pathlib import Path
from typing import Any

from milpipe.data.targets import Target
from milpipe.errors import InputError
from milpipe.models.fitted import FittedModel
from milpipe.models.fitting import fit_model
from milpipe.models.reading import training_data
from milpipe.selection.metrics import LOWER_IS_BETTER
from milpipe.selection.protocol import Protocol

log = logging.getLogger(__name__)


def fit_winner(
    study: str | Path,
    dataset: str | None = None,
    *,
    catalog: str | Path = "milpipe-results",
    store: str | Path | None = None,
    metric: str | None = None,
    data: Any = None,
    **options: Any,
) -> FittedModel:
    """Tune and train the best method of a finished study, with that study's search and settings.

    Parameters
    ----------
    dataset : str, optional
        Which of the study's datasets decides, if it has several.
    catalog, store : path, optional
        Those that the study was run with.
    metric : str, optional
        Which of its metrics does. Default: the first.
    data : optional
        Other data to train on, in place of that dataset.
    **options
        Those of `fit_model`. By default there is no new estimate on the data that picked the winner.
    """
    from milpipe.engine.planning.plan import Plan  # loading a model should not wait for the engine
    from milpipe.engine.planning.study import Study

    narrowed = Study.load(study).narrowed([dataset] if dataset else [], [])
    source, *others = narrowed.datasets
    if others:
        raise InputError(f"The study has {1 + len(others)} datasets. Pick one with --dataset, such as {source.title}.")
    entries = [entry for entry in narrowed.entries if entry.kind == "cv" and entry.covers(source)]
    if not entries:
        raise InputError(f"The study cross-validates no method on {source.title}, and active learning has no winner.")
    methods, protocol = {entry.method.label: entry.method for entry in entries}, narrowed.protocol
    plan = Plan(study, catalog, store, datasets=[source.title], methods=list(methods))
    rows = [row for row in plan.summary() if row["level"] == "bag"]
    measured = list(dict.fromkeys(row["metric"] for row in rows))
    metric = Protocol.parse({"metrics": metric}).metrics[0] if metric else measured[0]
    if metric not in measured:
        raise InputError(f"The study did not measure {metric} on {source.title}; it has {', '.join(measured)}.")
    best = _best([row for row in rows if row["metric"] == metric], study, catalog)
    caveat = " The best of several figures tends to flatter; `milpipe score` on new data does not." * (len(methods) > 1)
    log.info("%s won on %s, with %s %.3f.%s", best["method"], source.title, metric, best["value"], caveat)

    found = training_data(source if data is None else data, {})
    kind = Target.of_dataset(found, "--{}").kind
    settings: dict[str, Any] = {
        "scale": protocol.scale,
        "seed": protocol.seed,
        "inner_folds": protocol.folds.inner,
        "folds": 0 if data is None else protocol.folds.outer,
        "class_weight": None if kind == "regression" else protocol.class_weight,
        "threshold": "tuned" if protocol.threshold == "tuned" and kind in ("binary", "multilabel") else None,
    }
    if source.group and found.groups is None and (settings | options)["folds"]:
        raise InputError(
            "The study held out whole groups, and without them the estimate would flatter. Give --group, or --folds 0."
        )
    return fit_model(found, methods[best["method"]], metric=metric, **settings | options)


def _best(rows: list[dict[str, Any]], study: str | Path, catalog: str | Path) -> dict[str, Any]:
    if unfinished := [row["method"] for row in rows if row["status"] == "incomplete"]:
        raise InputError(f"{catalog} lacks results of {', '.join(unfinished)}. First: milpipe run {study}")
    for row in rows:
        if row["value"] is None:
            log.warning("%s is left out: %s", row["method"], row["note"])
    finished = [row for row in rows if row["value"] is not None]
    if not finished:
        raise InputError("No method of the study has a result.")
    return (min if rows[0]["metric"] in LOWER_IS_BETTER else max)(finished, key=lambda row: row["value"])
