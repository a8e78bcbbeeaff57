"""What a study takes from results that the catalog holds already."""

import json
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from milpipe.catalog.filters import matching
from milpipe.catalog.storage.files import CatalogFiles, Row
from milpipe.engine.planning.prepared import Prepared
from milpipe.engine.planning.study import Entry
from milpipe.errors import InputError
from milpipe.selection.candidates import Candidate
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import outer_split

SEARCH_COLUMNS = ("metric", "params", "candidates", "inner_scores", "search_seconds")


def finished_searches(cells: list[Row], done: Collection[str]) -> dict[str, str]:
    """By metric, the key of a fold's finished repetition. It holds the search that all of them share."""
    return {cell["metric"]: cell["key"] for cell in cells if cell["key"] in done}


class Lender:
    """An earlier study, whose chosen parameters active learning borrows fold by fold."""

    def __init__(self, catalog: CatalogFiles, study: str, datasets: Collection[str]) -> None:
        cells = next(catalog.runs(study), ("", None))[1]
        if cells is None:
            raise InputError(f"Active learning takes its parameters from {study}, so run that into this catalog first.")
        cells = [cell for cell in cells if cell["kind"] == "cv" and cell["repetition"] == 0]
        self.study, self.labels = study, list(dict.fromkeys(cell["method"] for cell in cells))
        cells = [cell for cell in cells if cell["dataset"] in datasets]
        results = catalog.results({cell["key"] for cell in cells}, ("params", "bag_ids", "data_fingerprint"))
        self._found: dict[tuple[str, str, int, int], dict[str, Row]] = defaultdict(dict)
        for cell in cells:
            if cell["key"] in results and not results[cell["key"]]["error"]:
                place = (cell["dataset"], cell["method"], cell["repeat"], cell["fold"])
                self._found[place][cell["metric"]] = cell | results[cell["key"]]

    def parameters(self, entry: Entry, title: str, prepared: Prepared, protocol: Protocol) -> list[Candidate]:
        """For each fold, those chosen by the first of our metrics that the earlier study has, or else by its own."""
        assert entry.active
        label = min(matching("method", [entry.active.parameters_of or entry.method.base_name], self.labels))
        borrowed = []
        for position, fold in enumerate(prepared.folds):
            by_metric = self._found.get((title, label, fold.repeat, fold.number))
            if not by_metric:
                raise InputError(f"{self.study} has no result for {label} on {title}, fold {fold.number}. Finish it.")
            row = next(by_metric[metric] for metric in (*protocol.metrics, *by_metric) if metric in by_metric)
            ids, inner = prepared.arrays("ids", f"inner.{position}")
            same_data = row["data_fingerprint"] == prepared.about["fingerprint"]
            same_fold = np.array_equal(row["bag_ids"], ids[outer_split(inner).test])
            if not (same_data and same_fold and json.loads(row["protocol"])["scale"] == protocol.scale):
                raise InputError(
                    f"{self.study} ran {title} with other data, folds or scaling, so its parameters may have seen "
                    "our test bags. Give both studies the same `folds`, `seed` and `scale`."
                )
            chosen = json.loads(row["params"]).items()
            fixed = entry.method.params
            borrowed.append({name: value for name, value in chosen if name not in fixed and "random_state" not in name})
        return borrowed
