"""The parameters that active learning takes from an earlier study in the catalog."""

import json
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.schema import planned
from milpipe.catalog.studies import open_study
from milpipe.engine.planning.pairs import Pair
from milpipe.errors import InputError
from milpipe.experiments.measures import Row
from milpipe.experiments.names import matching
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import outer_split


class EarlierStudy:
    """The results on `datasets` of the study called `name`. A study file of that name in `folder` comes first."""

    def __init__(self, catalog: CatalogFiles, name: str, folder: Path, datasets: Collection[str]) -> None:
        files = [file for suffix in ("", ".yaml", ".yml") if (file := folder / f"{name}{suffix}").is_file()]
        try:
            cells = planned(open_study(catalog, files[0] if files else name, as_run=True).cells).to_pylist()
        except InputError as error:
            advice = f"Active learning takes its parameters from {name}, so run that into this catalog first."
            raise InputError(f"{advice} {error}") from error
        cells = [cell for cell in cells if cell["kind"] == "cv" and cell["repetition"] == 0]
        self.name, self.labels = name, list(dict.fromkeys(cell["method"] for cell in cells))
        cells = [cell for cell in cells if cell["dataset"] in datasets]
        results = catalog.results({cell["key"] for cell in cells}, ("params", "bag_ids", "data_fingerprint"))
        self._results: dict[tuple[str, str, int, int], dict[str, Row]] = defaultdict(dict)
        for cell in cells:
            if cell["key"] in results and not results[cell["key"]]["error"]:
                fold = (cell["dataset"], cell["method"], cell["repeat"], cell["fold"])
                self._results[fold][cell["metric"]] = cell | results[cell["key"]]

    def parameters(self, pair: Pair) -> list[Candidate]:
        """Return each fold's parameters, as chosen for the first of our metrics that it has, or else for its own."""
        entry, title, prepared = pair.entry, pair.source.title, pair.prepared
        assert entry.active
        label = min(matching("method", [entry.active.parameters_of or entry.method.base_name], self.labels))
        borrowed = []
        for position, fold in enumerate(prepared.folds):
            by_metric = self._results.get((title, label, fold.repeat, fold.number))
            if not by_metric:
                raise InputError(f"{self.name} has no result for {label} on {title}, fold {fold.number}. Finish it.")
            row = next(by_metric[metric] for metric in (*pair.protocol.metrics, *by_metric) if metric in by_metric)
            ids, inner = prepared.arrays("ids", f"inner.{position}")
            same_data = row["data_fingerprint"] == prepared.about["fingerprint"]
            same_fold = np.array_equal(row["bag_ids"], ids[outer_split(inner).test])
            theirs, ours = json.loads(row["protocol"]), pair.protocol.model_dump()
            if not (same_data and same_fold and all(theirs.get(k) == ours.get(k) for k in ("scale", "standardise"))):
                raise InputError(
                    f"{self.name} ran {title} with other data, folds or scaling, so its parameters may have seen "
                    "our test bags. Give both studies the same `folds`, `seed` and scaling, and run it again."
                )
            chosen, fixed = json.loads(row["params"]).items(), entry.method.params
            borrowed.append({name: value for name, value in chosen if name not in fixed and "random_state" not in name})
        return borrowed
