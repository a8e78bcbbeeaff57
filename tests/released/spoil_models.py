"""Spoil stored models, and predict with those that still load. Run it under NUMBA_BOUNDSCHECK=1.

    python -m tests.released.spoil_models FOLDER N_EXAMPLES [METHOD ...]

A file may be refused, and a prediction may raise. But compiled code must not leave its arrays, and nothing may crash.
"""

import io
import json
import logging
import sys
import warnings
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

from milpipe import InputError, load_model
from milpipe.models.file.archive import DOCUMENT, from_bytes, sealed, to_bytes

from .write_files import N_TRAINING_BAGS, make_dataset

OUT_OF_BOUNDS = "index is out of bounds"  # numba's words; NumPy's message names the index


def with_entry(array, value):
    changed = array.copy()
    changed.flat[array.size // 2] = value
    return changed


CHANGES = {
    "fewer rows": lambda array: array[: len(array) // 2],
    "no rows": lambda array: array[:0],
    "more rows": lambda array: np.concatenate([array] * 3),
    "fewer columns": lambda array: array[..., :-1],
    "more columns": lambda array: np.concatenate([array] * 3, axis=-1),
    "flat": np.ravel,
    "another axis": lambda array: array[..., None],
    "transposed": np.transpose,
    "reversed": lambda array: array[::-1],
    "by columns": np.asfortranarray,
    "a large entry": lambda array: with_entry(array, 30_000),
    "a negative entry": lambda array: with_entry(array, -30_000),
    "a missing entry": lambda array: with_entry(array, np.nan),
    "an infinite entry": lambda array: with_entry(array, np.inf),
    "zeros": np.zeros_like,
}


def places(node):
    """Yield (list, index) for each array and each whole number of a document."""
    for index, part in enumerate(node):
        if type(part) is int or (isinstance(part, list) and part[0] == "array"):
            yield node, index
        elif isinstance(part, list):
            yield from places(part)


def spoilt(members, data):
    """Return the file with one of its arrays or whole numbers changed, and a checksum to match."""
    document = json.loads(members[DOCUMENT])
    found = list(places(document["model"]))
    wants_array = data.draw(st.integers(0, 4)) > 0
    found = [(node, index) for node, index in found if isinstance(node[index], list) == wants_array] or found
    node, index = found[data.draw(st.integers(0, len(found) - 1))]
    note(f"at {str(node[index - 1])[:40]}")
    if isinstance(node[index], int):
        node[index] = data.draw(st.sampled_from([-1, 0, node[index] - 1, node[index] + 1, 2 * node[index] + 9]))
        return sealed(members | {DOCUMENT: json.dumps(document).encode()})
    array, file = np.load(io.BytesIO(members[f"arrays/{node[index][1]}.npy"])), io.BytesIO()
    change = CHANGES[data.draw(st.sampled_from(list(CHANGES)))]
    try:
        np.save(file, change(array))
    except (ValueError, TypeError, IndexError, OverflowError):  # the change does not apply to such an array
        np.save(file, array)
    node[index] = ["array", "spoilt", 0]
    return sealed(members | {DOCUMENT: json.dumps(document).encode(), "arrays/spoilt.npy": file.getvalue()})


def main(folder, n_examples, methods):
    table = pd.read_csv(folder / "table.csv")
    cases = json.loads((folder / "figures.json").read_text())["models"]
    cases = [
        case
        for case in cases
        if "trust" not in case["options"] and case["method"]["name"] in (methods or [case["method"]["name"]])
    ]
    new_bags = [
        make_dataset(table, "binary", is_sparse, slice(N_TRAINING_BAGS, None)).bags for is_sparse in (False, True)
    ]
    outcomes = {"refused": 0, "raised": 0, "predicted": 0}

    @cache
    def members_of(name):
        with ZipFile(io.BytesIO(to_bytes(load_model(folder / "models" / name)))) as archive:
            return {member: archive.read(member) for member in archive.namelist()}

    @settings(
        max_examples=n_examples,
        deadline=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def check(data):
        case = cases[data.draw(st.integers(0, len(cases) - 1))]
        note(f"{case['method']} in {case['file']}")
        try:
            model = from_bytes(spoilt(members_of(case["file"]), data))
        except InputError:
            outcomes["refused"] += 1
            return
        try:
            model.predictions(new_bags[case["is_sparse"]][:4], instances=bool(case["instances"]))
            outcomes["predicted"] += 1
        except Exception as error:
            assert str(error) != OUT_OF_BOUNDS
            outcomes["raised"] += 1

    check()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
