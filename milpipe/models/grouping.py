"""From predictions for bags to one for each group of them, such as a patient's slides."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from milpipe.errors import InputError, option
from milpipe.selection.split import Decisions

Combine = Literal["max", "mean"]


def combining_rule(kind: str, combine: str | None) -> str:
    """Return the rule for combining scores: by default "max" where one positive bag makes a positive group."""
    if combine not in (None, "max", "mean"):
        raise InputError(f"{option('combine')} takes 'max' or 'mean'; got {combine!r}.")
    return combine or ("max" if kind in ("binary", "multilabel") else "mean")


@dataclass(frozen=True, eq=False)
class Grouping:
    """Groups of bags, in order of first appearance. Bags run along the last axis of the arrays that it combines.

    `first_bags` holds the position of each group's first bag, and `codes` the position of each bag's group.
    """

    names: np.ndarray
    first_bags: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray) -> Self:
        """Make it from each bag's group."""
        _, first_bags, codes = np.unique(groups, return_index=True, return_inverse=True)
        order = np.argsort(first_bags)
        return cls(groups[first_bags[order]], first_bags[order], np.argsort(order)[codes])

    @property
    def sizes(self) -> np.ndarray:
        """The number of bags in each group."""
        return np.bincount(self.codes)

    def decisions(self, kind: str, of_bags: Decisions, rule: str) -> Decisions:
        """Return each group's highest or mean score, and what it implies. Scores are measured from the threshold."""
        if rule == "mean":
            return Decisions.of(kind, self._reduced(np.add, of_bags.scores) / self.sizes)
        highest = Decisions(*(self._reduced(np.maximum, values) for values in of_bags))
        return highest if kind in ("binary", "multilabel") else Decisions.of(kind, highest.scores)

    def truth(self, kind: str, of_bags: np.ndarray) -> np.ndarray:
        """Return each group's label: positive if one of its bags is. On a class or a value, its bags must agree."""
        if kind in ("binary", "multilabel"):
            return self._reduced(np.maximum, of_bags)
        shared = of_bags[..., self.first_bags]
        if (differs := np.atleast_2d(shared[..., self.codes] != of_bags).any(axis=0)).any():
            name = str(self.names[self.codes[differs.argmax()]])
            raise InputError(f"The bags of {name!r} differ in their labels, so it has none to be scored against.")
        return shared

    def _reduced(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        in_order = values[..., np.argsort(self.codes, kind="stable")]
        return operation.reduceat(in_order, self.sizes.cumsum() - self.sizes, axis=-1)
