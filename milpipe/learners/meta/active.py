"""Active learning: choosing which bags to have labelled next (Doran 2015, Algorithm 4)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from milpipe.bags import BagsLike, as_bags
from milpipe.errors import InputError, unknown_name
from milpipe.learners.base import Learner
from milpipe.learners.external_scores import foreign_scores
from milpipe.learners.meta.wrapper import as_estimator
from milpipe.parameters import check_whole_number

STRATEGIES = ("margin", "random")


class Queries:
    """The bags that may still be asked about, in a random order that also breaks ties."""

    def __init__(self, bags: np.ndarray, random: np.random.Generator) -> None:
        self.open = random.permutation(bags)

    def next(self, count: int, scores: np.ndarray | None) -> np.ndarray:
        """Return the bags nearest to the separator, given a score for each of `open`. Without scores, take any."""
        return self.open[:count] if scores is None else self.open[np.argsort(np.abs(scores), kind="stable")[:count]]

    def close(self, bags: np.ndarray) -> None:
        self.open = self.open[~np.isin(self.open, bags)]


class ActiveLearner:
    """Tell a person which bags to label next, and learn from the answers. It can be pickled between sittings.

    Parameters
    ----------
    estimator : estimator, method name or dotted path
        It is cloned for each fit. A method that needs to know the positive class takes its own `pos_label`.
    bags : Bags or list of 2-D arrays
        All bags, labelled or not. They are known by their positions.
    batch : int, default 2
        The number of bags that `ask` returns.
    strategy : {"margin", "random"}, default "margin"
        "margin" asks about the bags whose scores are nearest to zero (Tong and Koller 2002). Until both classes have
        a label, all queries are random.
    random_state : int or None, default 0
        Seeds the random queries, and the order that breaks ties.

    Attributes
    ----------
    labels : dict
        The answers so far, by position, in the order in which they were first given.

    References
    ----------
    .. [1] S. Tong and D. Koller. Support vector machine active learning with applications to text classification.
       Journal of Machine Learning Research 2, 2002.

    Examples
    --------
    >>> from milpipe.learners import ActiveLearner
    >>> learner = ActiveLearner("NSK", [[[value]] for value in range(11)], batch=1)
    >>> learner.tell([0, 10], ["no", "yes"])
    >>> learner.ask().tolist()
    [5]
    """

    def __init__(
        self, estimator: Any, bags: BagsLike, *, batch: int = 2, strategy: str = "margin", random_state: int | None = 0
    ) -> None:
        check_whole_number("batch", batch, least=1)
        if strategy not in STRATEGIES:
            raise unknown_name("strategy", strategy, STRATEGIES)
        self.estimator, self.bags, self.batch, self.strategy = as_estimator(estimator), as_bags(bags), batch, strategy
        self.labels: dict[int, Any] = {}
        self._queries = Queries(np.arange(len(self.bags)), np.random.default_rng(random_state))
        self._model: Any = None

    def ask(self, count: int | None = None) -> np.ndarray:
        """Return the positions of the next `count` bags, by default a batch; fewer once they run out.

        Asking again gives the same bags, until they are told or skipped.
        """
        count = self.batch if count is None else count
        check_whole_number("count", count, least=1)
        scores = None
        if self.strategy == "margin" and len(self._queries.open) and len(set(self.labels.values())) == 2:
            scores = foreign_scores(self.model, self._given(self._queries.open))
        return self._queries.next(count, scores).copy()

    def tell(self, positions: ArrayLike, labels: ArrayLike) -> None:
        """Record a label for each of `positions`, whether it was asked for or not. A later one corrects an earlier."""
        known, given = self._checked(positions), np.atleast_1d(np.array(labels, dtype=object))
        if given.shape != known.shape:
            raise InputError(f"Expected one label for each of {len(known)} bags; got {given.size}.")
        if any(label is None or label != label for label in given):
            raise InputError("A label is missing. To pass over a bag, use skip.")
        told = self.labels | dict(zip(known.tolist(), given, strict=True))
        classes = list(dict.fromkeys(told.values()))
        if len(classes) > 2 or len({isinstance(label, str) for label in classes}) > 1:
            shown = ", ".join(map(repr, classes[:5]))
            raise InputError(f"The labels must be two texts or two numbers; with these they would be {shown}.")
        self.labels, self._model = told, None
        self._queries.close(known)

    def skip(self, positions: ArrayLike) -> None:
        """Never ask about these bags again."""
        self._queries.close(self._checked(positions))

    @property
    def model(self) -> Any:
        """The estimator, fitted on all labels so far."""
        if self._model is None:
            if len(set(self.labels.values())) < 2:
                raise InputError("There is no model yet: tell a label of each class first.")
            labelled = sorted(self.labels)
            model = clone(self.estimator, safe=False)
            model.fit(self._given(np.array(labelled)), np.array([self.labels[position] for position in labelled]))
            self._model = model
        return self._model

    def _given(self, positions: np.ndarray) -> BagsLike:
        """Return these bags for the estimator. One that is not milpipe's gets a list of arrays that it may write to."""
        bags = self.bags.select(positions)
        return bags if isinstance(self.estimator, Learner) else list(bags.copy())

    def _checked(self, positions: ArrayLike) -> np.ndarray:
        known = np.atleast_1d(positions)
        is_whole = known.ndim == 1 and known.dtype.kind in "iu"
        if known.size and not (is_whole and known.min() >= 0 and known.max() < len(self.bags)):
            raise InputError(f"Bags are named by their positions, from 0 to {len(self.bags) - 1}; got {positions!r}.")
        return known.astype(np.int64)
