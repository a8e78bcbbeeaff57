"""How often the top-scoring instance of a positive bag is truly positive, in the results of the study key-instances.

Usage: key_instances.py CATALOG
"""

import sys
from pathlib import Path

import numpy as np
from timing import header, row

from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.schema import planned
from milpipe.catalog.studies import open_study


def key_instances(catalog):
    """Over the held-out positive bags that hold a positive instance. Instances tied at the top share the bag."""
    files, hits = CatalogFiles(catalog), {}
    cells = planned(open_study(files, "key-instances").cells).to_pylist()
    columns = ["truth", "bag_sizes", "instance_is_positive", "instance_scores"]
    results = files.results({cell["key"] for cell in cells}, columns)
    for cell in cells:
        is_positive, sizes, *by_instance = (results[cell["key"]][column] for column in columns)
        truths, scores = (np.split(np.array(values), np.cumsum(sizes)[:-1]) for values in by_instance)
        for label, truth, own in zip(is_positive, truths, scores, strict=True):
            if label and truth.any():
                for method, picked in ((cell["method"], truth[own == own.max()]), ("A random instance", truth)):
                    hits.setdefault(method, {}).setdefault(cell["dataset"], []).append(picked.mean())
    datasets = list(hits["A random instance"])
    header("Method", *datasets)
    for method in sorted(hits, key=lambda method: method == "A random instance"):
        row(method, *(f"{100 * np.mean(hits[method][name]):.0f}" for name in datasets))


if __name__ == "__main__":
    key_instances(Path(sys.argv[1]))
