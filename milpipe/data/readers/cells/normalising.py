"""The usual scales of cell data. Each cell is transformed by itself, so nothing is learnt from other bags."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.data.options import ReadOptions
from milpipe.errors import InputError, option

logger = logging.getLogger(__name__)

COUNTS_PER_CELL = 10_000
FLOW_COFACTOR, MASS_COFACTOR = 150.0, 5.0


class CellScale(NamedTuple):
    """How cells are normalised as they are read. The fields are named as the reading options are."""

    normalise: str
    cofactor: float | None = None

    @classmethod
    def chosen(cls, options: ReadOptions, trained: Mapping[str, Any], usual: str, usual_cofactor: float) -> Self:
        """Return the scale that the user names, else that of the `trained` data, else the `usual` one with a notice."""
        named = options.normalise or ("arcsinh" if options.cofactor else None)
        kind = named or trained.get("normalise") or usual
        if options.cofactor and kind != "arcsinh":
            raise InputError(f"{option('cofactor')} goes with {option('normalise', 'arcsinh')}.")
        scale = cls(kind, options.cofactor or trained.get("cofactor") or usual_cofactor if kind == "arcsinh" else None)
        if kind != "none" and not named and not trained:
            logger.info("%s To use the values as they are, pass %s.", scale._notice(), option("normalise", "none"))
        return scale

    def _notice(self) -> str:
        if self.normalise == "counts":
            return f"The values are raw counts. Each cell is scaled to a total of {COUNTS_PER_CELL:,}, and logged."
        return f"Each value x becomes arcsinh(x / {self.cofactor:g}); {option('cofactor')} sets another divisor."

    def __call__(self, cells: Matrix) -> Matrix:
        """Return the cells on this scale, as float32 unless they are left as they are."""
        if self.normalise == "none":
            return cells
        cells = cells.astype(np.float32)
        values = cells.data if sparse.issparse(cells) else cells
        if self.normalise == "arcsinh":
            np.arcsinh(values / np.float32(self.cofactor or 1), out=values)
            return cells
        if values.size and values.min() < 0:
            raise InputError(f"Counts cannot be negative. Pass {option('normalise', 'none')}.")
        totals = cells.sum(axis=1)
        factors = COUNTS_PER_CELL / np.where(totals > 0, totals, 1)
        values *= np.repeat(factors, np.diff(cells.indptr)) if sparse.issparse(cells) else factors[:, None]
        np.log1p(values, out=values)
        return cells


def are_counts(cells: Matrix) -> bool:
    """Return whether the values are whole numbers from 0, some of them above 1."""
    values = cells.data if sparse.issparse(cells) else cells
    return bool(values.size and values.min() >= 0 and values.max() > 1 and (values == np.floor(values)).all())
