"""Making a dataset that has been read safe to train on."""

import logging
from dataclasses import replace

import numpy as np

from milpipe.data.checks import notices
from milpipe.data.checks.restated_labels import restating_columns
from milpipe.data.checks.scaffolds import with_scaffolds_as_groups
from milpipe.data.checks.subjects import with_subjects_as_groups
from milpipe.data.checks.survival_times import ask_about_survival_times
from milpipe.data.dataset import Dataset
from milpipe.data.labels import class_position
from milpipe.data.options import ReadOptions
from milpipe.data.select import constant_features
from milpipe.data.tables.columns import named_exactly
from milpipe.errors import InputError, Question, listing, option

logger = logging.getLogger(__name__)


def reviewed(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Group related bags, and report the columns that are used.

    Raises `Question` if a feature restates the label, or if it is unclear which bags are related. Data without labels
    cannot be trained on, so nothing is asked about it.
    """
    confirmed = named_exactly(options.features, dataset.feature_names or ())
    encoded = tuple(f"{name}=" for name in named_exactly(options.features, dataset.columns.get("categories", ())))
    confirmed.update(name for name in dataset.feature_names or () if name.startswith(encoded))
    if not dataset.reviewed:
        features = {} if dataset.maker else constant_features(dataset)
        if dataset.y is not None:
            ask_about_survival_times(dataset, features)
            _ask_about_restated_labels(dataset, options, features, confirmed)
        if options.group is None and "smiles" in dataset.columns:
            dataset = with_scaffolds_as_groups(dataset)
        elif options.group is None:
            dataset = with_subjects_as_groups(dataset, features, confirmed, ask=dataset.y is not None)
    notices.report(dataset, confirmed)
    return replace(dataset, reviewed=dataset.y is not None)


def check_positive_class(dataset: Dataset) -> None:
    """Raise `InputError` if there are two classes, and the one named as positive is neither."""
    if dataset.y is not None and dataset.positive is not None and len(classes := np.unique(dataset.y)) == 2:
        class_position(classes, dataset.positive)


def without_unlabelled(dataset: Dataset) -> Dataset:
    """Leave out the bags that lack a label, and say how many they are."""
    kept, ids = dataset.labelled_bags(), dataset.bags.ids
    if len(kept) == 0:
        raise InputError(f"Every bag lacks one of the labels. Choose fewer with {option('label')}.")
    if len(kept) < len(ids):
        left_out = np.delete(ids, kept)
        lack = "no label" if dataset.label_names is None else "an empty label"
        verbs = f"has {lack}, and is" if len(left_out) == 1 else f"have {lack}, and are"
        logger.warning(
            "%s of %s bags %s left out: %s.", f"{len(left_out):,}", f"{len(ids):,}", verbs, listing(left_out)
        )
        dataset = dataset.select(kept)
    return replace(dataset, unlabelled=None)


def _ask_about_restated_labels(
    dataset: Dataset, options: ReadOptions, features: dict[str, np.ndarray], confirmed: set[str]
) -> None:
    names = restating_columns(dataset, {name: values for name, values in features.items() if name not in confirmed})
    if not names:
        return
    subject = f"Column {names[0]!r}" if len(names) == 1 else f"Each of the columns {listing(names)}"
    question = (
        f"{subject} is constant within bags and all but determines the label, or follows from it. Is it the label in "
        f"another form? If so, pass {option('ignore', [*options.ignore, *names])}. If it is a measurement that new "
        f"bags will have before their label is known, pass {option('features', [*(options.features or '*'), *names])}."
    )
    values = features[names[0]]
    if options.group is None and (values % 1 == 0).all() and 2 < len(np.unique(values)) < 0.75 * len(values):
        question += f" If it numbers patients or other subjects, pass {option('group', names[0])}."
    raise Question(question)
