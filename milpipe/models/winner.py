"""Refitting the method that did best in a study."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from milpipe.data.dataset import Dataset
from milpipe.data.source import DataSource
from milpipe.data.targets import WITHOUT_CLASSES, Target
from milpipe.errors import InputError, option
from milpipe.experiments.study import Study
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
    study : str or Path
        The study's file, or the name of a shipped study. Only results that are current count.
    dataset : str, optional
        Which of the study's datasets decides, if it has several.
    catalog, store : path, optional
        Those that the study was run with.
    metric : str, optional
        Which of its metrics decides. Default: the first.
    data : optional
        Other data to train on, in place of that dataset. It is grouped by the study's column, if it has that.
    **options
        Those of `fit_model`. By default there is no new estimate on the data that picked the winner.

    Returns
    -------
    FittedModel
    """
    from milpipe.engine.planning.plan import Plan  # loading a model should not wait for the engine

    narrowed = Study.load(study).narrowed([dataset] if dataset else [], [])
    source, *others = narrowed.datasets
    if others:
        raise InputError(f"The study has {1 + len(others)} datasets. Pick one: {option('dataset', source.title)}.")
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
    log.info("%s won on %s, with %s %.3f.", best["method"], source.title, metric, best["value"])
    if len(methods) > 1:
        log.info("The best of several figures tends to flatter; `milpipe score` on new data does not.")

    group_columns = plan.pairs[0].prepared.about["group_columns"]
    found = source.load() if data is None else _with_study_groups(data, group_columns, source.group is False)
    kind = Target.of_dataset(found).kind
    settings: dict[str, Any] = protocol.model_dump(include={"scale", "standardise", "aggregate", "seed"}) | {
        "inner_folds": protocol.folds.inner,
        "folds": 0 if data is None else protocol.folds.outer,
        "class_weight": None if kind in WITHOUT_CLASSES else protocol.class_weight,
        "threshold": protocol.threshold if kind in ("binary", "multilabel") else "auto",
    }
    group = data.group if isinstance(data, DataSource) else None
    if group is False or (group is None and source.group is False):
        settings["group"] = "none"
    elif group_columns is not None and found.groups is None and (settings | options)["folds"]:
        advice = f"Give {option('group')}, or {option('folds', 0)}."
        raise InputError(f"The study held out whole groups, and without them the estimate would flatter. {advice}")
    return fit_model(found, methods[best["method"]], metric=metric, **settings | options)


def _with_study_groups(data: Any, columns: list[str] | None, independent: bool) -> Dataset:
    """Read other data than the study's. Unless it names its own groups, it has the study's, if it has that column."""
    names_its_own = isinstance(data, Dataset) or (isinstance(data, DataSource) and data.group is not None)
    if (columns or independent) and not names_its_own:
        group = {"group": columns[0] if columns else False}
        with suppress(InputError):  # any other mistake than a missing column is raised again below
            return data.model_copy(update=group).load() if isinstance(data, DataSource) else training_data(data, group)
    return training_data(data, {})


def _best(rows: list[dict[str, Any]], study: str | Path, catalog: str | Path) -> dict[str, Any]:
    """Return the best of one metric's figures. All methods must have finished or failed."""
    if unfinished := [row["method"] for row in rows if row["status"] == "incomplete"]:
        problem = f"{catalog} has no current results of {', '.join(unfinished)}: they are outdated, or not yet run."
        raise InputError(f"{problem} First: milpipe run {study}")
    for row in rows:
        if row["value"] is None:
            log.warning("%s is left out: %s", row["method"], row["note"])
    finished = [row for row in rows if row["value"] is not None]
    if not finished:
        raise InputError("No method of the study has a result.")
    return (min if rows[0]["metric"] in LOWER_IS_BETTER else max)(finished, key=lambda row: row["value"])
