"""What the makers of bags have in common."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from milpipe.bags import Bags, Matrix
from milpipe.data.dataset import Slide
from milpipe.errors import InputError
from milpipe.progress import Stage, progress_bar
from milpipe.threads import map_tiles

Item = TypeVar("Item")


class MadeBag(NamedTuple):
    """The instances made from one molecule, image or text, and what tells them apart.

    `ids`, `coordinates` and `origins` have an entry for each instance, as the fields of `Dataset` do.
    """

    instances: Matrix
    ids: Sequence[str] | None = None
    coordinates: np.ndarray | None = None
    origins: Sequence[Any] | None = None
    slide: Slide | None = None


class Maker(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The base class of transformers that make a bag of each raw input. A subclass defines `_bag` and the names."""

    _work: ClassVar[str]  # as the progress bar calls it

    def fit(self, inputs: Iterable[Any], y: Any = None) -> Self:
        """Check the parameters. `y` is not used."""
        self._check_params()
        return self

    def transform(self, inputs: Iterable[Any]) -> Bags:
        """Return a bag for each input. An input that gives none raises `InputError`."""
        made = self.make(listed(inputs))
        for position, bag in enumerate(made):
            if isinstance(bag, InputError):
                raise InputError(f"Input {position}: {bag}")
        return Bags.from_list([bag.instances for bag in made if isinstance(bag, MadeBag)])

    def make(self, inputs: Sequence[Any]) -> list[MadeBag | InputError]:
        """Return the bag of each input, or the error that says why it has none. The inputs are shared among threads."""
        self._check_params()
        with progress_bar(self._work) as advance, Stage(advance, 0.0):

            def attempt(one: Any) -> MadeBag | InputError:
                try:
                    return self._bag(one)
                except InputError as error:
                    return error
                finally:
                    advance(1 / len(inputs))

            return list(map_tiles(attempt, inputs))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the instances' features."""
        raise NotImplementedError

    def _bag(self, one: Any) -> MadeBag:
        raise NotImplementedError

    def _check_params(self) -> None:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.two_d_array = False, True, False
        return tags


def listed(inputs: Iterable[Any]) -> list[Any]:
    """Return the inputs as a list. A lone text or a table would be iterated over its letters or its column names."""
    if isinstance(inputs, str) or hasattr(inputs, "columns"):
        raise InputError(f"Give a list or a column with one input for each bag; got a {type(inputs).__name__}.")
    return list(inputs)
