"""From a dataset to its labels, groups, folds and scalings. `fit` and studies both start here."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.preprocessing import Preprocessing, needs_preprocessing
from milpipe.data.scaling import BagScaler, scaled_on_reading
from milpipe.data.targets import Target, check_class_weight, check_events
from milpipe.errors import InputError, option
from milpipe.kernels.compute.points import origin_of
from milpipe.selection.folds import Fold, nested_folds, refuse_lone_classes
from milpipe.selection.identical_bags import bag_fingerprints, copies_across_parts, merge_by_fingerprint
from milpipe.selection.protocol import Protocol

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Problem:
    """A dataset that is ready to be cross-validated.

    Attributes
    ----------
    dataset : Dataset
        The data, less any bags whose copies lie in another part of the user's own split.
    target : Target
    truth : array
        The labels, as `Target.encode` gives them.
    groups : array or None
        What shares a fold: the dataset's groups, joined wherever they hold identical bags.
    fingerprints : array
        A hash of each bag's instances.
    """

    dataset: Dataset
    target: Target
    truth: np.ndarray
    groups: np.ndarray | None
    fingerprints: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, protocol: Protocol, independent: bool = False) -> Self:
        """Check the labels and find identical bags. If the user calls the bags `independent`, those may be parted."""
        target, fingerprints = Target.of_dataset(dataset), bag_fingerprints(dataset.bags)
        has_parts = dataset.split is not None and not independent
        if has_parts and (copies := copies_across_parts(fingerprints, np.asarray(dataset.split))).any():
            if len(test := dataset.test_bags()) and copies[test].all():
                advice = f"Give other test bags or, if they only look alike, {option('group', 'none')}."
                raise InputError(f"Every test bag is identical to a training bag, so none can test a model. {advice}")
            log.warning("%s bags have a copy in another part of the split, and are left out.", f"{copies.sum():,}")
            dataset, fingerprints = dataset.select(np.flatnonzero(~copies)), fingerprints[~copies]
        groups = dataset.groups if independent else merge_by_fingerprint(fingerprints, dataset.groups)
        if groups is not dataset.groups:
            n_copies = len(fingerprints) - len(np.unique(fingerprints))
            log.info("%s bags are copies of others. Identical bags share a fold.", f"{n_copies:,}")
        truth = target.encode(dataset.outcomes(), len(dataset.bags))
        check_events(target, truth)
        refuse_lone_classes(target, truth)
        check_class_weight(target, protocol.class_weight)
        return cls(dataset, target, truth, groups, fingerprints)

    @property
    def name(self) -> str:
        """The name from which folds and seeds derive."""
        return self.dataset.name or "table"

    def folds(self, protocol: Protocol, exact: bool = True) -> list[Fold]:
        """Return the outer folds. Unless their numbers are to be `exact`, a rare class may lower them."""
        return nested_folds(self.name, self.truth, self.groups, self.dataset.split, protocol, self.target.kind, exact)


class Scaling(NamedTuple):
    """How a fold sees the features: after any preprocessing and scaler, with distances measured from `origin`."""

    scaler: BagScaler | None
    origin: np.ndarray | None
    preprocessing: Preprocessing | None = None


def fold_scalings(dataset: Dataset, trains: Sequence[np.ndarray], scale: str, standardise: str) -> Iterator[Scaling]:
    """Yield the scaling of each fold, given the positions of its training bags.

    Unless `scale` is "train", all folds get one and the same object. It is fitted to all bags, but for the test bags
    of a single train/test split. With "none", each fold still gets any preprocessing of its own.
    """

    def fitted_to(positions: np.ndarray) -> Scaling:
        preprocessing = Preprocessing.fitted(dataset, positions)
        bags = dataset.bags if preprocessing is None else preprocessing.applied_to(dataset).bags
        if scale == "none":
            return Scaling(None, origin_of(bags, positions), preprocessing)
        scaler = BagScaler(standardise=standardise).fit_on(bags, positions)
        return Scaling(
            scaler, origin_of(scaled_on_reading(bags, scaler.mean_, scaler.scale_), positions), preprocessing
        )

    if scale == "train" or (scale == "none" and needs_preprocessing(dataset)):
        yield from map(fitted_to, trains)
    else:
        yield from [fitted_to(trains[0] if len(trains) == 1 else np.arange(len(dataset.bags)))] * len(trains)
