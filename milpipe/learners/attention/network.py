"""One gated attention network, and its gradient.

An instance z has the hidden units h = tanh(Vz + b) ⊙ sigmoid(2(Uz + c)), the attention logit a = w·h, and the value
v = p·z + q·h + r. A bag's output is Σ softmax(a) v over its instances. Ilse, Tomczak and Welling (2018) pool the
instances and then apply a linear layer, which is the same thing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from milpipe.bags import offsets_from_sizes
from milpipe.kernels.compute.tiles import spans
from milpipe.threads import map_tiles

_ROWS_IN_CACHE, _ROWS_PER_TASK = 2**10, 2**15


class Layers(NamedTuple):
    """The parts of a network's parameters, as views of one vector."""

    hidden: np.ndarray
    """V above U, of shape (2 × units, inputs)."""
    hidden_bias: np.ndarray
    """b above c, as a column."""
    heads: np.ndarray
    """w above q, of shape (2, units)."""
    linear: np.ndarray
    """p."""
    bias: np.ndarray
    """r, of shape (1,)."""


class Activations(NamedTuple):
    """What a network computes from instances. They run along the last axis."""

    signals: np.ndarray
    gates: np.ndarray
    hidden: np.ndarray
    logits: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class GatedNetwork:
    """A network whose `parameters` lie in one vector, so that an optimiser can step in all of them at once."""

    parameters: np.ndarray
    n_inputs: int
    n_units: int

    @classmethod
    def zeros(cls, n_inputs: int, n_units: int, dtype: type = np.float32) -> Self:
        return cls(np.zeros(_n_parameters(n_inputs, n_units), dtype), n_inputs, n_units)

    @classmethod
    def random(cls, n_inputs: int, n_units: int, random: np.random.Generator) -> Self:
        """Return a network that attends to all instances nearly alike, and gives them the value 0."""
        network = cls.zeros(n_inputs, n_units)
        network.layers.hidden[:] = random.normal(0, 0.5 / np.sqrt(n_inputs), (2 * n_units, n_inputs))
        network.layers.heads[0] = random.normal(0, 0.05, n_units)
        return network

    @cached_property
    def layers(self) -> Layers:
        rows = 2 * self.n_units
        ends = np.cumsum([rows * self.n_inputs, rows, rows, self.n_inputs])
        hidden, hidden_bias, heads, linear, bias = np.split(self.parameters, ends)
        return Layers(hidden.reshape(rows, -1), hidden_bias[:, None], heads.reshape(2, -1), linear, bias)

    def forward(self, points: np.ndarray) -> Activations:
        """Return the activations for these instances."""
        layers = self.layers
        units = layers.hidden @ points.T
        units += layers.hidden_bias
        np.tanh(units, out=units)
        signals, gates = units[: self.n_units], units[self.n_units :]
        gates += 1
        gates *= 0.5  # sigmoid(2x) = (1 + tanh x) / 2
        hidden = signals * gates
        logits, values = layers.heads @ hidden
        return Activations(signals, gates, hidden, logits, values + points @ layers.linear + layers.bias)

    def logits_and_values(self, points: np.ndarray) -> np.ndarray:
        """Return the attention logits above the values, for any number of instances."""
        found = np.empty((2, len(points)), points.dtype)

        def fill(task: slice) -> None:
            for rows in spans(task.start, task.stop, _ROWS_IN_CACHE):
                found[:, rows] = self.forward(points[rows])[-2:]

        list(map_tiles(fill, spans(0, len(points), _ROWS_PER_TASK)))
        return found

    def backward(
        self, points: np.ndarray, active: Activations, pooled: "Pooled", output_slopes: np.ndarray
    ) -> np.ndarray:
        """Return the gradient of a loss in the parameters, given its slope in each bag's output."""
        by_value = output_slopes.astype(points.dtype).repeat(pooled.sizes) * pooled.attention
        by_heads = np.stack([by_value * (active.values - pooled.outputs.repeat(pooled.sizes)), by_value])
        by_hidden = self.layers.heads.T @ by_heads
        by_units = np.empty((2, *by_hidden.shape), points.dtype)
        np.multiply(by_hidden, active.gates - active.hidden * active.signals, out=by_units[0])
        np.multiply(by_hidden * active.hidden, 2 - 2 * active.gates, out=by_units[1])
        by_units = by_units.reshape(2 * self.n_units, -1)
        parts = by_units @ points, by_units.sum(axis=1), by_heads @ active.hidden.T, by_value @ points, by_value.sum()
        return np.concatenate(parts, axis=None)

    def check_loaded(self) -> None:
        if self.parameters.shape != (_n_parameters(self.n_inputs, self.n_units),):
            raise ValueError("a network has the wrong number of parameters")


class Pooled(NamedTuple):
    """Bags after attention pooling. `attention` has a value for each instance, and the rest for each bag."""

    sizes: np.ndarray
    attention: np.ndarray
    outputs: np.ndarray
    log_totals: np.ndarray
    """log Σ exp(a), the softmax's denominator."""


def pool(logits: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> Pooled:
    """Average the values within each of consecutive bags, weighted by the softmax of the logits."""
    starts = offsets_from_sizes(sizes)[:-1]
    peaks = np.maximum.reduceat(logits, starts)
    attention = np.exp(np.maximum(logits - peaks.repeat(sizes), -30))  # Subnormal numbers would slow all that follows.
    totals = np.add.reduceat(attention, starts)
    attention /= totals.repeat(sizes)
    return Pooled(sizes, attention, np.add.reduceat(attention * values, starts), peaks + np.log(totals))


def _n_parameters(n_inputs: int, n_units: int) -> int:
    return 2 * n_units * (n_inputs + 2) + n_inputs + 1
