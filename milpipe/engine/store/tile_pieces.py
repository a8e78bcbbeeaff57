"""Heavy tiles, cut into pieces that are computed apart and summed before the one write.

The cuts depend on the data alone, and so does the rounding.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.kernels.compute.points import bag_runs
from milpipe.kernels.tables.base import Table

_PIECE_SECONDS = 4.0
_VALUES_PER_SIDE = {"cpu": 2**22, "cuda": 2**27}
_FEWEST_ROWS = 256


class Segment(NamedTuple):
    """Rows `start:stop` of the instances: the bags from `first` to before `last`, or a `share` of one."""

    first: int
    last: int
    start: int
    stop: int
    share: float = 1.0

    def sizes(self, offsets: np.ndarray) -> np.ndarray:
        """Return how many of each bag's instances it holds."""
        return np.diff(offsets[self.first : self.last + 1].clip(self.start, self.stop))

    def read(self, bags: Bags) -> Bags:
        """Return those instances as bags."""
        offsets = offsets_from_sizes(self.sizes(bags.offsets))
        return Bags(bags.read_rows(self.start, self.stop), offsets, bags.ids[self.first : self.last])


class Piece(NamedTuple):
    """A part of a tile. If it is `mirrored`, it also stands for the one across the diagonal."""

    rows: Segment
    columns: Segment
    mirrored: bool

    def compute(self, table: Table, bags: Bags, origin: np.ndarray | None, gammas: Sequence[float]) -> np.ndarray:
        """Return the table's values between the two segments, with a layer for each bandwidth."""
        rows = self.rows.read(bags)
        return table.between(rows, rows if self.rows == self.columns else self.columns.read(bags), origin, gammas)


def rows_per_side(table: Table, filled_features: float, stored_features: float, n_layers: int) -> int:
    """Return the instances on each side of a piece that is done in seconds and fits any worker."""
    sample = np.full(10, 100)
    per_pair = table.seconds(sample, sample, filled_features, n_layers) / sample.sum() ** 2
    by_memory = _VALUES_PER_SIDE[table.device] / max(stored_features, 1)
    return max(_FEWEST_ROWS, int(min(math.sqrt(_PIECE_SECONDS / max(per_pair, 1e-15)), by_memory)))


def pieces_of(table: Table, offsets: np.ndarray, down: slice, across: slice, most_rows: int) -> list[Piece]:
    """Return the pieces of the tile between two runs of bags."""
    rows, columns = (_segments(offsets, span, most_rows, table.is_mean) for span in (down, across))
    if down == across and not table.per_instance:
        return [Piece(row, column, row != column) for i, row in enumerate(rows) for column in rows[i:]]
    return [Piece(row, column, False) for row, column in product(rows, columns)]


def joined(pieces: list[Piece], values: Sequence[np.ndarray], per_instance: bool) -> np.ndarray:
    """Assemble a tile, of shape (layers, rows, columns), from the values of all its pieces."""
    if len(pieces) == 1:
        return values[0]

    def span(segment: Segment, by_instance: bool, corner: Segment) -> slice:
        if by_instance:
            return slice(segment.start - corner.start, segment.stop - corner.start)
        return slice(segment.first - corner.first, segment.last - corner.first)

    corner = pieces[0]
    spans = [
        (span(rows, False, corner.rows), span(columns, per_instance, corner.columns)) for rows, columns, _ in pieces
    ]
    tile = np.zeros((len(values[0]), spans[-1][0].stop, spans[-1][1].stop))
    for piece, (down, across), part in zip(pieces, spans, values, strict=True):
        weighted = part * (piece.rows.share * (1.0 if per_instance else piece.columns.share))
        tile[:, down, across] += weighted
        if piece.mirrored:
            tile[:, across, down] += weighted.transpose(0, 2, 1)
    return tile


def _segments(offsets: np.ndarray, span: slice, most_rows: int, may_cut_bags: bool) -> list[Segment]:
    own = offsets[span.start : span.stop + 1]
    n_rows = int(own[-1] - own[0])
    if n_rows <= most_rows:
        return [Segment(span.start, span.stop, int(own[0]), int(own[-1]))]
    segments = []
    for first, last in bag_runs(own, most_rows):
        size = int(own[last] - own[first])
        cuts = np.linspace(own[first], own[last], 1 + (math.ceil(size / most_rows) if may_cut_bags else 1))
        for start, stop in pairwise(cuts.round().astype(int).tolist()):
            segments.append(Segment(span.start + first, span.start + last, start, stop, (stop - start) / size))
    return segments
