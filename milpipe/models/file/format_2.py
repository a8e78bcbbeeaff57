"""Reads a model file of format 2, which named classes by their modules and held trees as scikit-learn's own records."""

from collections.abc import Callable, Collection
from typing import Any

from milpipe.models.file import format_2_auto
from milpipe.models.file.encoding import Decoder, checked
from milpipe.models.file.trees import boosted_tree_columns, rebuilt_boosted_tree, rebuilt_tree, tree_columns

# By a class's name in format 2, the function that turns its attributes into today's object. The attributes have been
# upgraded before it is called. A class without an entry has kept its attributes, and its name is its tag.
UPGRADES: dict[str, Callable[[dict[str, Any]], Any]] = {
    **format_2_auto.UPGRADES,
    "TreePredictor": lambda state: rebuilt_boosted_tree(boosted_tree_columns(state["nodes"])),
}


class Format2Decoder(Decoder):
    """Turns the nodes of format 2 into today's objects."""

    def __init__(self, read: Callable[[str], bytes], trust: Collection[str]) -> None:
        super().__init__(read, trust)
        self.makers |= {"tree": _tree, "record": self._upgraded, "object": self._upgraded}

    def _upgraded(self, path: str, state: dict[str, Any]) -> Any:
        name = path.rpartition(".")[2]
        if path.startswith(("milpipe.", "sklearn.ensemble._hist_gradient_boosting.")) and name in UPGRADES:
            return checked(name, UPGRADES[name](state))
        return self.rebuilt(name if path.startswith("milpipe.") else path, state)


def _tree(arguments: tuple[Any, ...], state: dict[str, Any]) -> Any:
    n_features, n_classes = arguments[:2]
    return rebuilt_tree(n_features, n_classes, state["max_depth"], tree_columns(state["nodes"]), state["values"])
