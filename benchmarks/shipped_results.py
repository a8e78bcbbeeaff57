"""The figures in catalogs/results: reading them, and renewing them from a catalog."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from milpipe.catalog.output.formats import as_csv
from milpipe.catalog.storage.schema import planned
from milpipe.catalog.summary import summarise

CATALOGS = Path(__file__).parents[1] / "catalogs"
COLUMNS = ("dataset", "method", "level", "metric", "value", "std", "folds")


def read(file):
    return list(csv.DictReader(file.read_text().splitlines())) if file.exists() else []


def place(row):
    return row["dataset"], row["method"], row["level"], row["metric"]


def export(catalog):
    """Merge the catalog's finished figures into catalogs/results, and print those that change.

    A file keeps the columns that it has. Some have `curve` or `mean_of_folds` besides the usual ones.
    """
    shipped = {file.stem for file in (CATALOGS / "studies").rglob("*.yaml")} - {"quickstart"}
    for run in catalog.studies().values():
        if run.name not in shipped:
            continue
        file = CATALOGS / "results" / f"{run.name}.csv"
        rows = {place(row): row for row in read(file)}
        columns = next(iter(rows.values()), COLUMNS)
        for row in finished_figures(catalog, planned(catalog.cells(run)).to_pylist()):
            old = rows.get(place(row))
            if old and not np.isclose(float(old["value"]), row["value"], rtol=5e-4, atol=0):
                print(run.name, *place(row), old["value"], "→", f"{row['value']:.4g}")
            rows[place(row)] = {key: f"{row[key]:.4g}" if isinstance(row[key], float) else row[key] for key in columns}
        if rows:
            file.write_text(as_csv(list(rows.values())))


def finished_figures(catalog, cells):
    """Yield the summary's finished rows, with their learning curve and the mean of their folds' own values."""
    values = of_each_fold(catalog, cells, "value", "instance_value")
    curves = of_each_fold(catalog, cells, "curve_values", "curve_instance_values")
    queries = of_each_fold(catalog, cells, "curve_queries", "curve_queries")
    for row in summarise(catalog, cells):
        if row["status"] == "ok":
            key, curve = place(row), ""
            if any(curves[key]):
                points = zip(queries[key][0], np.nanmean(curves[key], axis=0), strict=True)
                curve = " ".join(f"{n}:{value:.4f}" for n, value in points)
            yield row | {"curve": curve, "mean_of_folds": np.mean(values[key]) if values[key] else None}


def of_each_fold(catalog, cells, for_bags, for_instances):
    """Return, for each figure, the values that its folds have in these two columns of the results."""
    results, found = catalog.results({cell["key"] for cell in cells}, (for_bags, for_instances)), defaultdict(list)
    for cell in cells:
        for level, column in (("bag", for_bags), ("instance", for_instances)):
            if (value := results.get(cell["key"], {}).get(column)) is not None:
                found[place(cell | {"level": level})].append(value)
    return found
