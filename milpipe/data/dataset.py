"""Bags together with what is known about them."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.data.roles import ROLES
from milpipe.data.survival import survival_outcomes
from milpipe.errors import InputError, listing, option

BAG_FIELDS = (*(role.field for role in ROLES.values() if role.field and role.per == "bag"), "unlabelled")
INSTANCE_FIELDS = (*(role.field for role in ROLES.values() if role.field and role.per == "instance"), "gaps")
STORED_SETTINGS = ("positive", "target", "reviewed")


class Slide(NamedTuple):
    """What a file of features records about its slide. Lengths are in the unit of the coordinates, or None.

    `centred` says that the coordinates are the tiles' centres, not their top left corners. `in_microns` says that
    their unit is the micrometre, not the pixel at full resolution.
    """

    tile_size: float | None = None
    width: float | None = None
    height: float | None = None
    centred: bool = False
    in_microns: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Bags and their labels, as `read_bags` and `load_dataset` return them. Whatever the source lacks is None.

    Every parameter is also an attribute, which cannot be changed. `dataclasses.replace` makes a changed copy.

    Parameters
    ----------
    bags : Bags
    y : array of shape (n_bags,) or (n_bags, n_labels), optional
        Bag labels, as the source spells them.
    instance_y : array of shape (n_instances,) or (n_instances, n_labels), optional
        True instance labels, in the row order of `bags.instances`. They are used for scoring only.
    groups : array of shape (n_bags,), optional
        Bags of one group (a patient, a scaffold) always share a fold.
    split : array of shape (n_bags,) or (n_bags, n_splits), optional
        The user's own partition: "train" and "test", or a fold's name for each bag. Several columns are resamples:
        each marks a bag as "train", as "test", or with "" as unused.
    positive : label, optional
        The positive class.
    name : str, optional
        The name in messages and results.
    feature_names, label_names : tuple of str, optional
        The names of the features, and of the columns of a 2-D `y`.
    instance_ids : array of shape (n_instances,), optional
        The instances' names. Where a bag joins several files, it is the file that each came from.
    coordinates : array of shape (n_instances, n_axes), optional
        Where each instance lies, such as a tile's position on its slide.
    columns : dict, optional
        The source's columns by the role that they were given: "bag", "label", "group", "ignored", "left_out", ….
    target : {"binary", "multiclass", "multilabel", "regression", "survival"}, optional
        What the labels are, where they do not tell.
    bag_columns : dict of arrays of shape (n_bags,), optional
        The source's unused columns that are constant within bags, as text. "" stands for an empty cell.
    instance_columns : dict of arrays of shape (n_instances,), optional
        The source's columns that sort the instances of a bag into a few kinds, such as cell types, as text.
    reading : dict, optional
        What reading settled and must do again for new data, such as the normalisation of counts.
    gaps : boolean array of shape (n_instances, n_features), optional
        Where values were missing. `bags` holds the medians of all bags there; `fit` and studies put in each fold's own.
    maker : MoleculeBags, ImageBags or TextBags, optional
        What made the bags from raw inputs.
    origins : object array of shape (n_instances,), optional
        What each made instance is part of: an RDKit molecule with a conformer's number, or the path of a picture.
    failed : dict, optional
        The bags that could not be made, and are left out: each one's position in the source, by its id.
    slides : dict of Slide, optional
        For a folder, what each file records about its slide: by bag id or, where bags join files, by instance id.
    unlabelled : boolean array of the shape of `y`, optional
        Set while reading: where the label is missing, and `y` holds a placeholder. `read_bags` leaves those bags out.
    reviewed : bool, default False
        Set by reading: whether the columns have been checked for subjects and for restatements of the label.
    events : boolean array of shape (n_bags,), optional
        For survival, whether each time in `y` ended in the event. The others are censored.
    covariates : data frame, dict of columns or array, optional
        What is known once for each bag, such as age or sex. It becomes a structured array, which `bags` holds too.
        Default: the covariates of `bags`.

    Examples
    --------
    >>> import numpy as np
    >>> from milpipe import Bags, Dataset
    >>> bags = Bags.from_list([np.ones((2, 3)), np.zeros((1, 3)), np.eye(3)])
    >>> data = Dataset(bags, y=np.array([1, 0, 1]), groups=np.array(["p1", "p2", "p1"]))
    >>> data
    Dataset(3 bags, 6 instances, 3 features; y, groups)
    >>> data.take(np.array([0, 2])).groups.tolist()
    ['p1', 'p1']
    """

    bags: Bags
    y: np.ndarray | None = None
    instance_y: np.ndarray | None = None
    groups: np.ndarray | None = None
    split: np.ndarray | None = None
    positive: Any = None
    name: str | None = None
    feature_names: tuple[str, ...] | None = None
    label_names: tuple[str, ...] | None = None
    instance_ids: np.ndarray | None = None
    coordinates: np.ndarray | None = None
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    target: str | None = None
    bag_columns: dict[str, np.ndarray] = field(default_factory=dict)
    unlabelled: np.ndarray | None = None
    reviewed: bool = False
    slides: dict[str, Slide] = field(default_factory=dict)
    instance_columns: dict[str, np.ndarray] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    events: np.ndarray | None = None
    gaps: np.ndarray | None = None
    maker: Any = None
    origins: np.ndarray | None = None
    failed: dict[str, int] = field(default_factory=dict)
    covariates: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.covariates is not None and self.covariates is not self.bags.covariates:
            object.__setattr__(self, "bags", self.bags.with_covariates(self.covariates))
        object.__setattr__(self, "covariates", self.bags.covariates)
        for name, values in self.arrays().items():
            count, unit = (len(self.bags), "bag") if name in BAG_FIELDS else (self.bags.n_instances, "instance")
            if np.shape(values)[:1] != (count,):
                raise InputError(
                    f"'{name}' needs one entry per {unit}, {count} in all; its shape is {np.shape(values)}."
                )

    def __repr__(self) -> str:
        sizes = f"{len(self.bags):,} bags, {self.bags.n_instances:,} instances, {self.bags.n_features:,} features"
        name = f"{self.name!r}, " if self.name else ""
        known = f"; {', '.join(self.arrays())}" if self.arrays() else ""
        return f"Dataset({name}{sizes}{known})"

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the per-bag and per-instance fields that are present."""
        return {name: getattr(self, name) for name in BAG_FIELDS + INSTANCE_FIELDS if getattr(self, name) is not None}

    def stored_settings(self) -> dict[str, Any]:
        """Return the fields that a converted dataset records beside its arrays, as JSON values."""
        return {name: np.asarray(getattr(self, name)).item() for name in STORED_SETTINGS}

    def require_labels(self) -> np.ndarray:
        """Return `y`, or raise an error that lists the columns that could hold it."""
        if self.y is None:
            names = [*(self.feature_names or ()), *self.columns.get("left_out", ())]
            choice = f" The columns are {listing(names, most=30)}." if names else ""
            raise InputError(
                f"{self.name or 'The dataset'} has no labels.{choice} Pass {option('label')} with the column that "
                f"holds them, or {option('labels')} with a table of them."
            )
        return self.y

    def outcomes(self) -> np.ndarray:
        """Return the `y` that an estimator takes: the labels or, for survival, the times joined with their events."""
        if self.target == "survival" and self.events is None:
            raise InputError(
                f"Survival times need {option('event')} with the column that is 1 where the event was seen, or "
                f"{option('censored')} with the one that is 1 where it was not."
            )
        if self.events is not None and self.target in (None, "survival"):
            return survival_outcomes(self.require_labels(), self.events)
        return self.require_labels()

    def labelled_bags(self) -> np.ndarray:
        """Return the positions of the bags that are not marked in `unlabelled`."""
        if self.unlabelled is None:
            return np.arange(len(self.bags))
        return np.flatnonzero(~self.unlabelled.reshape(len(self.bags), -1).any(axis=1))

    def test_bags(self) -> np.ndarray:
        """Return the positions of the test bags of a single train/test split. Folds and resamples have none."""
        if self.split is None or np.ndim(self.split) == 2:
            return np.empty(0, int)
        return np.flatnonzero(np.asarray(self.split) == "test")

    def take(self, positions: np.ndarray) -> Self:
        """Return the bags at `positions`, in memory, with all that is known about them."""
        chosen = self.select(positions)
        return replace(chosen, bags=chosen.bags.load())

    def select(self, positions: np.ndarray) -> Self:
        """Return the bags at `positions` with all that is known about them. Bags on disk stay there."""
        rows = self.bags.rows_of(positions)
        fields: dict[str, Any] = {
            name: values[positions if name in BAG_FIELDS else rows] for name, values in self.arrays().items()
        }
        bag_columns = {name: values[positions] for name, values in self.bag_columns.items()}
        fields["instance_columns"] = {name: values[rows] for name, values in self.instance_columns.items()}
        fields |= {"origins": None if self.origins is None else self.origins[rows], "failed": {}}
        return replace(self, bags=self.bags.select(positions), bag_columns=bag_columns, **fields)


def own_group_if_empty(groups: np.ndarray, bag_ids: np.ndarray) -> np.ndarray:
    """Return group names as text, in which each bag that has the empty name gets a group of its own."""
    named = groups.astype(object)
    named[groups == ""] = [f"(bag {name})" for name in bag_ids[groups == ""]]
    return named.astype(str)
