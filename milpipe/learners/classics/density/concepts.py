"""The search for Diverse Density's optima, which DD, EM-DD, DD-SVM and the marginalized kernel share."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy import sparse

from milpipe.bags import Bags
from milpipe.kernels.compute.points import as_dense
from milpipe.learners.classics.base import Labelled
from milpipe.learners.classics.density.loss import DensityLoss
from milpipe.learners.classics.frame import Frame, columns_of
from milpipe.memory import BLOCK_VALUES
from milpipe.parameters import Count, number, whole
from milpipe.solvers.quasi_newton import Minima, minimise

TOL = 1e-4  # of the loss, per step: above the noise of single precision
SETTLED = 0.01  # EM stops once a round gains less than this share of the loss


class Concepts(NamedTuple):
    """Optima, best first, in the units of the data. Concept k gives x the probability exp(−Σ scales² (x − targets)²).

    Column j of `targets` and `scales` belongs to feature `features[j]`. The other features were constant.
    """

    features: np.ndarray
    targets: np.ndarray
    scales: np.ndarray
    losses: np.ndarray

    def subset(self, which: slice | np.ndarray) -> "Concepts":
        return Concepts(self.features, self.targets[which], self.scales[which], self.losses[which])

    def distances(self, bags: Bags) -> np.ndarray:
        """Return the scaled squared distances, of shape (instances, concepts)."""
        x, targets, weights = columns_of(bags.load().instances, self.features), self.targets, self.scales**2
        if sparse.issparse(x):
            x = x.astype(np.float64)
        else:  # far from the origin, the expanded square would cancel
            x, targets = x - targets[0], targets - targets[0]
        squared = (weights * targets**2).sum(axis=1) - 2 * (x @ (weights * targets).T)
        x **= 2
        squared += x @ weights.T
        return np.maximum(squared, 0)


def start_rows(training: Labelled, n_starts: int | None) -> np.ndarray:
    """Return the instances of whole positive bags, since each holds a witness. Small bags hold the fewest others."""
    positives = np.flatnonzero(training.is_positive)
    positives = positives[np.argsort(training.bags.sizes[positives], kind="stable")]
    n_bags = None if n_starts is None else np.searchsorted(training.bags.sizes[positives].cumsum(), n_starts) + 1
    return training.bags.rows_of(positives[:n_bags])


def alternate(loss: DensityLoss, starts: np.ndarray, max_steps: int, max_rounds: int) -> Minima:
    """Run EM-DD: choose each bag's nearest instance, fit to those alone, and repeat."""
    found = Minima(starts.copy(), np.full(len(starts), np.inf), np.zeros(len(starts), bool))
    active, points, chosen = np.arange(len(starts)), starts, loss.nearest(starts)

    def objective(concepts: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return loss.of_chosen(concepts, chosen[which])

    for _ in range(max_rounds):
        points = minimise(objective, points, max_steps, TOL).points
        before, chosen = chosen, loss.nearest(points)
        values, best = loss.of_chosen(points, chosen)[0], found.values[active]
        is_better = values < best  # a negative bag's new nearest instance can raise the loss
        found.points[active[is_better]], found.values[active[is_better]] = points[is_better], values[is_better]
        goes_on = (values < (1 - SETTLED) * best) & (chosen != before).any(axis=1)
        found.converged[active[~goes_on]] = True
        active, points, chosen = active[goes_on], points[goes_on], chosen[goes_on]
        if not len(active):
            break
    return found


@dataclass(eq=False, repr=False, kw_only=True)
class ConceptSearch:
    """The search for Diverse Density's optima, with its parameters. `DiverseDensity` describes them."""

    n_starts: Annotated[int | None, whole(1).or_value(None)] = 32
    scale: Annotated[float, number(above=0, below=1e6)] = 1.0
    max_steps: Count = 30

    def _ascend(self, loss: DensityLoss, starts: np.ndarray) -> Minima:
        return minimise(lambda concepts, _: loss.of_bags(concepts), starts, self.max_steps, TOL)

    def _concepts(self, training: Labelled, frame: Frame | None = None) -> Concepts:
        frame = frame or Frame.of(training.bags.instances)
        n_instances, width = frame.matrix.shape
        loss = DensityLoss(frame.matrix, training.bags.offsets, training.is_positive, training.weights)
        rows, found = start_rows(training, self.n_starts), []
        batch = max(1, 2 * BLOCK_VALUES // max(n_instances, 40 * width))
        for first in range(0, len(rows), batch):
            targets = as_dense(frame.matrix[rows[first : first + batch]])
            scales = np.full_like(targets, self.scale / np.sqrt(width))
            found.append(self._ascend(loss, np.hstack([targets, scales])))
        points, losses, _ = map(np.concatenate, zip(*found, strict=True))
        order, unit = np.argsort(losses, kind="stable"), frame.unit
        targets, scales = np.hsplit(points[order], 2)
        return Concepts(frame.features, targets * unit + frame.centre, np.abs(scales) / unit, losses[order])
