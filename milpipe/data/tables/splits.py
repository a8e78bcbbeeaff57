"""The user's own partition of the bags, in the form of `Dataset.split`."""

import logging
from collections.abc import Mapping

import numpy as np

from milpipe.errors import InputError, listing

logger = logging.getLogger(__name__)

SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
"""The parts of a split by their spellings, in lower case."""


def split_names(values: np.ndarray) -> np.ndarray:
    """Return "train" and "test" for any spelling of them, and the names of folds as they are.

    Tuning has folds of its own, so validation bags are trained on. Without test bags, they are the test bags.
    """
    names = [SIDES.get(value.lower(), value) for value in values.astype(str).tolist()]
    if "train" not in names and "test" not in names:
        return values.astype(str)
    validation = "train" if "test" in names else "test"
    return np.array([validation if name == "val" else name for name in names])


def report_validation_bags(values: np.ndarray) -> None:
    """Say what becomes of the validation bags, if these marks of a split have any."""
    sides = {SIDES.get(value.lower()) for value in np.unique(values.astype(str)).tolist()}
    if sides >= {"val", "test"}:
        logger.info("The split's validation bags are trained on too, since tuning draws folds of its own.")
    elif sides >= {"val", "train"}:
        logger.info("The split has no test bags, so its validation bags are held out.")


def joint_split(splits: Mapping[str, np.ndarray]) -> np.ndarray:
    """Combine splits, which `split_names` has spelled, by the name of their column or file.

    Several that test each bag once become one array of fold numbers. Others stay side by side, as resamples.
    """
    if len(splits) == 1:
        return next(iter(splits.values()))
    for name, marks in splits.items():
        if (found := set(marks.tolist()) - {""}) != {"train", "test"}:
            shown = listing(sorted(found)) or "no marks"
            raise InputError(f"Each of several splits marks bags as train and test, but {name!r} has {shown}.")
    marks = np.column_stack(list(splits.values()))
    if (marks != "").all() and ((marks == "test").sum(axis=1) == 1).all():
        return (marks == "test").argmax(axis=1).astype(str)
    return marks
