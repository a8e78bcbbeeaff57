"""SMILe: any method, trained with further bags that are drawn from each class's instances."""

import math
import re
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, Self

import numpy as np

from milpipe.errors import InputError
from milpipe.learners.bag.kernel_svc import KernelSVC
from milpipe.learners.base import Job, Model
from milpipe.learners.context import Context
from milpipe.learners.meta.external import ExternalLearner
from milpipe.learners.meta.wrapper import MOST_ADDED, Wrapper
from milpipe.learners.registry import method_class
from milpipe.learners.shuffling.draws import AddedBags, ShuffledSize, draw_bags
from milpipe.learners.shuffling.extended import cross_validate_with, extended, with_added
from milpipe.learners.shuffling.weight_rows import DrawnRows, is_weighted_sum
from milpipe.learners.svm import fit_bag_svms
from milpipe.parameters import one_of, whole
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split

_SHARE = re.compile(r"(\d{1,4}(?:\.\d+)?)\s*%")


@dataclass(eq=False, repr=False)
class SMILe(ShuffledSize, Wrapper):
    """Shuffled multiple-instance learning: any method, trained with further bags that are drawn at random.

    The instances of the positive training bags are pooled, and new positive bags are drawn from that pool, large enough
    to hold a positive instance with probability 1 − `noise`. New negative bags are drawn likewise.

    Parameters
    ----------
    base : estimator, BagKernel, method name or dotted path, default "NSK"
        The method to train. `set_params` and searches reach its parameters by their own names, or as `base__name`.
    n_positive : int or str, default 25
        The number of shuffled positive bags, or a share of the positive training bags such as "50%".
    n_negative : int or str, default "auto"
        The number or share of shuffled negative bags. "auto" is none for a method that learns from single instances,
        which they tell nothing new, and otherwise the same as `n_positive`. Set it to 0 if negative bags may be
        mislabelled.
    pos_label : label or dict, default None
        The positive class, as for the base. None stands for the base's own.
    random_state : int or None, default 0
        Seeds the random draws.
    noise : float, default 0.1
        The highest chance that a shuffled positive bag holds no positive instance. It sets their size.
    positive_share : float, default None
        The share of positive bags' instances that are positive. None stands for one in each bag.
    label_noise : float, default 0.0
        The share of the positive bags that are mislabelled.
    size : int, default None
        The size of the shuffled bags, outright.
    share_cap : int or None, default 40
        The most bags that a share stands for.
    negative_size : {"same", "average"}, default "same"
        Shuffled negative bags are as large as positive ones, or as the average negative bag.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The model of the base.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] G. Doran and S. Ray. SMILe: shuffled multiple-instance learning. AAAI, 2013.

    Examples
    --------
    >>> from milpipe.learners import SMILe
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = SMILe("NSK", n_positive=5).fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    n_positive: int | str = 25
    n_negative: int | str = "auto"
    _: KW_ONLY
    share_cap: Annotated[int | None, whole(0).or_value(None)] = 40
    negative_size: Annotated[str, one_of("same", "average")] = "same"

    needs_positive = True
    _many_fits = False

    def for_many_fits(self) -> Self:
        """Return a copy that keeps a table for many fits on few bags of one context, as in active learning."""
        return self._copy({"_many_fits": True})

    def draw(self, context: Context, train: np.ndarray) -> AddedBags:
        """Return the shuffled bags of a split. They depend on the seed and on the bags at `train` alone."""
        positive, negative = train[context.signs[train] > 0], train[context.signs[train] < 0]
        sizes, random = context.geometry.bags.sizes, np.random.default_rng(self.random_state)
        size = self._size_for(sizes[positive])
        negative_size = size if self.negative_size == "same" else int(sizes[negative].mean())
        n_positive, n_negative = self._counts(len(positive), len(negative))
        positives = draw_bags(context, positive, n_positive, size, random)
        return AddedBags.joined([positives, draw_bags(context, negative, n_negative, negative_size, random)])

    def _check_own_params(self) -> None:
        super()._check_own_params()
        self._counts(1, 1)

    def train(self, context: Context, split: Split) -> tuple[Model, Decisions]:
        base, added = self._learner, self.draw(context, split.train)
        if not len(added.sizes):
            return base.train(context, split)
        rows = DrawnRows(context.geometry, [added], [], self._many_fits)
        larger, (train, test) = extended(context, added, partial(rows, 0)), with_added(split, len(context.signs), added)
        if type(base) is not KernelSVC or not is_weighted_sum((kernel := base._kernel).layer()):
            return base.train(larger, Split(train, test))
        # Its own model would hold a copy of each support bag.
        ((solution, scores),) = fit_bag_svms(Job(larger, train, test, [base], None), kernel.gram(larger.geometry))
        model = rows.expansion(kernel, larger.geometry, train, solution.coef, solution.bias, solution.converged)
        return model, Decisions.at_zero(scores)

    def _search(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        base, draws = self._learner, [self.draw(context, split.train) for split in splits]
        rows = DrawnRows(context.geometry, draws, base.layers(context.geometry, candidates), many_fits=False)
        return cross_validate_with(base, context, candidates, splits, draws, rows)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        half = max(1, len(sizes) // 2)
        added = np.full(sum(self._counts(half, half)), self._size_for(sizes))
        summing = 5e-11 * float(added.sum()) * float(sizes.sum())
        return 1.5 * self._learner.seconds_per_fit(sizes, n_features) + 2e-4 + summing

    def _counts(self, n_positive: int, n_negative: int) -> tuple[int, int]:
        """Return how many bags to draw, for training sets with this many of each class."""
        negatives = self.n_negative
        if negatives == "auto":
            negatives = 0 if _learns_from_instances(self._learner) else self.n_positive
        return self._count("n_positive", self.n_positive, n_positive), self._count("n_negative", negatives, n_negative)

    def _count(self, name: str, wanted: Any, n_bags: int) -> int:
        if isinstance(wanted, str) and (share := _SHARE.fullmatch(wanted.strip())):
            count = math.ceil(float(share[1]) * n_bags / 100 - 1e-9)
            return min(count, MOST_ADDED if self.share_cap is None else self.share_cap)
        if isinstance(wanted, bool) or not hasattr(wanted, "__index__") or not 0 <= wanted <= MOST_ADDED:
            raise InputError(
                f"{name} must be a whole number from 0 to {MOST_ADDED:,}, or a share such as '50%'; got {wanted!r}."
            )
        return int(wanted)


def _learns_from_instances(base: Any) -> bool:
    """Return whether `base` learns from single instances. One that is not milpipe's does if it scores them."""
    if isinstance(base, Wrapper):
        return _learns_from_instances(base._learner)
    if isinstance(base, ExternalLearner):
        return hasattr(method_class(base.path) if isinstance(base.path, str) else base.path, "instance_scores")
    return bool(base.needs_positive)
