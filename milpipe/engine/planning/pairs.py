"""One method on one dataset, as a plan holds it."""

from dataclasses import dataclass, field

from milpipe.data.source import DataSource
from milpipe.engine.store.prepared import Prepared
from milpipe.experiments.measures import Row
from milpipe.experiments.study import Entry
from milpipe.selection.candidates import Candidate
from milpipe.selection.protocol import Protocol


@dataclass
class Pair:
    """One method on one dataset. The last four attributes are indexed by a fold's position in `prepared.folds`.

    Attributes
    ----------
    redo : bool
        Whether to compute finished results again.
    borrowed : list of dict
        The parameters with which active learning runs on each fold.
    by_fold, pending : list of lists, dict of lists
        Each fold's cells, and those of them that still need a result.
    searches : dict of lists
        Finished results whose search a fold's pending repetitions can reuse.
    """

    source: DataSource
    prepared: Prepared
    entry: Entry
    protocol: Protocol
    redo: bool
    borrowed: list[Candidate] = field(default_factory=list)
    by_fold: list[list[Row]] = field(default_factory=list)
    pending: dict[int, list[Row]] = field(default_factory=dict)
    searches: dict[int, list[Row]] = field(default_factory=dict)

    @property
    def target(self) -> str:
        return str(self.prepared.about["target"])

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.entry.metrics(self.protocol, self.target)
