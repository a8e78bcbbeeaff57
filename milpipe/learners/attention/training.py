"""Training one network for each inner fold, in rounds, until the bags that they leave out stop gaining.

A round begins with one pass over all instances, which scores the left-out bags and draws a few dozen instances from
each training bag, mostly those that hold its attention. The round's steps of Adam see only those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from milpipe import progress
from milpipe.bags import Bags, offsets_from_sizes
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD
from milpipe.learners.attention.exemplars import Exemplars, n_exemplars
from milpipe.learners.attention.losses import Loss
from milpipe.learners.attention.network import GatedNetwork, Pooled, pool
from milpipe.memory import BLOCK_VALUES
from milpipe.selection.split import Split
from milpipe.threads import blas

_BAGS_PER_STEP = 16
_LEAST_STEPS = 24
_DRAWN_PER_BAG = 48
_EVEN_SHARE = 0.25  # Of the draws, those that ignore attention, so that the network can come upon new instances.
_WEIGHT_DECAY = 0.1
_PATIENCE, _LEAST_GAIN = 2, 0.01
_TYPICAL_ROUNDS = 6
_FULL_NOISE_INPUTS = 64  # With fewer inputs the noise is less, since it cannot average out over them.
_NOISE_ROWS = 4096


class Settings(NamedTuple):
    """How to train. `Attention` describes each."""

    n_units: int = 32
    learning_rate: float = 0.01
    noise: float = 0.4
    max_rounds: int = 30


@dataclass(frozen=True, eq=False)
class AttentionEnsemble:
    """The networks of one output. A bag's score is `offset` + `unit` × the mean of their outputs.

    `log_totals` holds each network's log Σ exp(a) for a typical training bag.
    """

    networks: list[GatedNetwork]
    log_totals: np.ndarray
    offset: float
    unit: float
    n_rounds: int

    def bag_scores(self, bags: Bags) -> np.ndarray:
        """Return the score of each projected bag."""
        outputs = [_pooled(network, bags).outputs for network in self.networks]
        return self.offset + self.unit * np.array(outputs, np.float64).mean(axis=0)

    def evidence(self, points: np.ndarray) -> np.ndarray:
        """Return how far each projected instance would move the score of a typical bag, if it were added to it.

        That is its value, times the share of the attention that it would hold there.
        """
        total = np.zeros(len(points))
        for network, log_total in zip(self.networks, self.log_totals, strict=True):
            logits, values = network.logits_and_values(points)
            total += values * expit(logits - log_total)
        return self.unit * total / len(self.networks)

    def check_loaded(self) -> None:
        if not self.networks or self.log_totals.shape != (len(self.networks),):
            raise ValueError("an ensemble does not have one total for each network")


class Outcome(NamedTuple):
    """An ensemble, and the training bags' scores: by all its networks, and by the one that left each bag out."""

    ensemble: AttentionEnsemble
    fitted: np.ndarray
    left_out: np.ndarray


def fit_ensembles(
    bags: Bags, losses: Sequence[Loss], splits: Sequence[Split], settings: Settings, seed: int | None
) -> list[Outcome]:
    """Train an ensemble for each loss, on projected bags.

    The test sides of `splits` hold each bag once. A bag's label reaches its left-out score only through the loss's
    offset and unit and the number of rounds, which all the networks of an ensemble share.
    """
    random = np.random.default_rng(seed)
    exemplars = Exemplars.drawn(bags, random)
    spread = settings.noise * min(1.0, bags.n_features / _FULL_NOISE_INPUTS) ** 0.5
    noise = np.float32(spread) * random.standard_normal((_NOISE_ROWS, bags.n_features), np.float32)

    def trainer(loss: Loss, train: np.ndarray) -> _Trainer:
        network = GatedNetwork.random(bags.n_features, settings.n_units, random)
        exemplars.start(network, loss, train, bags.sizes.mean())
        return _Trainer(network, bags, train, loss, settings.learning_rate, noise, random)

    return [
        _best_round([trainer(loss, split.train) for split in splits], loss, splits, settings.max_rounds)
        for loss in progress.steps(losses)
    ]


def _best_round(trainers: list["_Trainer"], loss: Loss, splits: Sequence[Split], max_rounds: int) -> Outcome:
    """Train until `_PATIENCE` rounds have gained little, and return the round with the least left-out loss."""
    best, lowest, last_gain = None, np.inf, 0
    for n_rounds in progress.steps(range(1, max_rounds + 1), [0.8**done for done in range(max_rounds)]):
        if n_rounds - last_gain > _PATIENCE or lowest < _LEAST_GAIN:
            continue  # so that the progress bar reaches its end
        outputs, log_totals = np.array([trainer.run_round() for trainer in trainers], np.float64).swapaxes(0, 1)
        left_out = np.empty(outputs.shape[1])
        for own, split in zip(outputs, splits, strict=True):
            left_out[split.test] = own[split.test]
        value = loss.value(left_out)
        if value < lowest - _LEAST_GAIN:
            last_gain = n_rounds
        if best is None or value < lowest:
            networks = [replace(each.network, parameters=each.network.parameters.copy()) for each in trainers]
            ensemble = AttentionEnsemble(networks, log_totals.mean(axis=1), loss.offset, loss.unit, n_rounds)
            best = Outcome(ensemble, loss.offset + loss.unit * outputs.mean(axis=0), loss.offset + loss.unit * left_out)
            lowest = value
    assert best is not None
    return best


class Draw(NamedTuple):
    """A sample of the instances. Adding `log_weights` to the logits makes up for the instances that it lacks."""

    rows: np.ndarray
    log_weights: np.ndarray
    offsets: np.ndarray


def draw_instances(pooled: Pooled, random: np.random.Generator) -> Draw:
    """Draw about `_DRAWN_PER_BAG` instances of each bag, by their attention. A smaller bag is taken whole."""
    sizes = pooled.sizes
    floors = np.where(sizes > _DRAWN_PER_BAG, _DRAWN_PER_BAG * _EVEN_SHARE / sizes, 1).astype(np.float32)
    chances = _DRAWN_PER_BAG * (1 - _EVEN_SHARE) * pooled.attention + floors.repeat(sizes)
    offsets = offsets_from_sizes(sizes)
    chances[offsets[:-1] + random.integers(sizes)] = 1  # so that no bag is left empty
    rows = np.flatnonzero(random.random(len(chances), np.float32) < chances)
    return Draw(rows, -np.log(np.minimum(chances[rows], 1)), np.searchsorted(rows, offsets))


class _Trainer:
    """Trains one network in place on the bags at `train`, by Adam with decoupled weight decay."""

    def __init__(
        self,
        network: GatedNetwork,
        bags: Bags,
        train: np.ndarray,
        loss: Loss,
        learning_rate: float,
        noise: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        self.network, self.bags, self.train, self.loss = network, bags, train, loss
        self.learning_rate, self.noise, self.random = float(learning_rate), noise, random
        self.n_steps, (self.mean, self.mean_square) = 0, np.zeros((2, len(network.parameters)), np.float32)
        self.draw = draw_instances(_pooled(network, bags), random)

    def run_round(self) -> tuple[np.ndarray, np.ndarray]:
        """Visit each training bag once or more, and return the `outputs` and `log_totals` of all bags."""
        n_visits = _steps_per_round(len(self.train)) * _BAGS_PER_STEP
        epochs = [self.random.permutation(self.train) for _ in range(ceil(n_visits / len(self.train)))]
        with blas().limit(limits=1):  # A step's products are too small for threads.
            for batch in np.concatenate(epochs)[:n_visits].reshape(-1, _BAGS_PER_STEP):
                self._step(self._gradient(batch))
        pooled = _pooled(self.network, self.bags)
        self.draw = draw_instances(pooled, self.random)
        return pooled.outputs, pooled.log_totals

    def _gradient(self, batch: np.ndarray) -> np.ndarray:
        starts = self.draw.offsets[batch]
        sizes = self.draw.offsets[batch + 1] - starts
        places = np.arange(sizes.sum()) + (starts - offsets_from_sizes(sizes)[:-1]).repeat(sizes)
        points = self.bags.instances.take(self.draw.rows[places], axis=0)
        first = self.random.integers(len(self.noise) - len(points))
        points += self.noise[first : first + len(points)]
        active = self.network.forward(points)
        pooled = pool(active.logits + self.draw.log_weights[places], active.values, sizes)
        return self.network.backward(points, active, pooled, self.loss.slopes(pooled.outputs, batch))

    def _step(self, gradient: np.ndarray) -> None:
        self.n_steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.mean_square += 0.01 * (gradient**2 - self.mean_square)
        for weights in self.network.layers.hidden, self.network.layers.linear:
            weights *= 1 - self.learning_rate * _WEIGHT_DECAY
        rate = self.learning_rate * (1 - 0.99**self.n_steps) ** 0.5 / (1 - 0.9**self.n_steps)
        self.network.parameters[:] -= rate * self.mean / (np.sqrt(self.mean_square) + 1e-6)


def _pooled(network: GatedNetwork, bags: Bags) -> Pooled:
    logits, values = network.logits_and_values(bags.instances)
    return pool(logits, values, bags.sizes)


def _steps_per_round(n_bags: int) -> int:
    return max(_LEAST_STEPS, ceil(n_bags / _BAGS_PER_STEP))


def training_seconds(sizes: np.ndarray, n_inputs: float, n_units: int, n_networks: int) -> float:
    """Estimate the time of `fit_ensembles` on one core, for so many networks in all."""
    n_instances, multiply_add = float(sizes.sum()), SECONDS_PER_MULTIPLY_ADD / 4
    matching = n_instances * n_exemplars(len(sizes), n_instances) * (n_inputs * multiply_add + 3e-10)
    per_instance = 2 * n_units * (n_inputs * multiply_add + 1e-9) + 2e-8
    per_step = 2e-4 + 3 * _BAGS_PER_STEP * float(np.minimum(sizes, _DRAWN_PER_BAG).mean()) * per_instance
    per_round = n_instances * per_instance + _steps_per_round(len(sizes)) * per_step
    return matching + n_networks * _TYPICAL_ROUNDS * per_round


def training_bytes(n_instances: float, n_inputs: float) -> float:
    """Return roughly the most memory that the projected bags and `fit_ensembles` hold."""
    return 4 * n_instances * (n_inputs + 8) + 32 * min(BLOCK_VALUES, n_instances * n_exemplars(1, n_instances))
