"""Binary labels: which class is the positive one."""

from typing import Any

import numpy as np

from milpipe.errors import InputError

_NEGATIVE_AND_POSITIVE = (("0", "1"), ("-1", "1"), ("1", "2"), ("false", "true"), ("negative", "positive"))


def one_label_each(y: Any, n_bags: int) -> np.ndarray:
    """Return `y` as an array, which must have a label for each bag."""
    if y is None:
        raise InputError("The bags have no labels.")
    labels = np.asarray(y)
    if labels.shape != (n_bags,):
        raise InputError(f"Expected one label for each of {n_bags} bags; got labels of shape {labels.shape}.")
    for position, label in enumerate(labels.tolist()):
        if label is None or label != label:
            raise InputError(f"The label of bag {position} (counting from 0) is missing.")
    return labels


def two_classes(y: Any, n_bags: int) -> np.ndarray:
    """Return the two labels of `y`, sorted."""
    classes = np.unique(one_label_each(y, n_bags))
    if len(classes) == 1:
        raise InputError(f"There is a single class: every bag is labelled {classes.tolist()[0]!r}. Two are needed.")
    if len(classes) > 2:
        shown = ", ".join(map(repr, classes[:5].tolist())) + (", …" if len(classes) > 5 else "")
        raise InputError(f"There are {len(classes)} classes ({shown}), where two are needed.")
    return classes


def class_position(classes: np.ndarray, label: Any) -> int:
    """Return the position of `label` in `classes`. `1`, `1.0` and `"1"` name one class, as in a file or a flag."""
    exact = [position for position, known in enumerate(classes.tolist()) if known == label]
    loose = [
        position for position, known in enumerate(classes.tolist()) if plain_spelling(known) == plain_spelling(label)
    ]
    if len(exact or loose) != 1:
        *others, last = map(repr, classes[:20].tolist())
        if len(classes) > 20:
            others, last = [*others, last], "more"
        raise InputError(f"There is no class {label!r}: the labels are {', '.join(others)} and {last}.")
    return (exact or loose)[0]


def positive_position(classes: np.ndarray, positive: Any, ask_for: str | None) -> int:
    """Return the position of the positive class in `classes`: the one named, or else the obvious one.

    If neither is obvious, the error points to the option `ask_for`; with None, the later class is taken.
    """
    if positive is not None:
        return class_position(classes, positive)
    spellings = tuple(plain_spelling(label) for label in classes.tolist())
    if spellings[::-1] in _NEGATIVE_AND_POSITIVE:
        return 0
    if ask_for is None or spellings in _NEGATIVE_AND_POSITIVE:
        return 1
    first, second = classes.tolist()
    raise InputError(f"Which class is positive, {first!r} or {second!r}? Name it with {ask_for}.")


def plain_spelling(label: Any) -> str:
    """Return a label as text in which letter case does not count, and 1 is 1.0."""
    text = str(label).strip().lower()
    try:
        return f"{float(text):.17g}"
    except ValueError:
        return {"yes": "true", "no": "false"}.get(text, text)  # YAML reads an unquoted yes as True
