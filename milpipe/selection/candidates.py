"""Search spaces, and the candidates drawn from them."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from milpipe.errors import InputError, unknown_name
from milpipe.keys import digest
from milpipe.parameters import check_whole_number, nearest_rung

MAX_CANDIDATES = 100_000
Candidate = dict[str, Any]


@dataclass(frozen=True)
class Range:
    """A search range: `{log: [low, high]}` or `{uniform: [low, high]}`, with an optional number of grid `steps`."""

    log: bool
    low: float
    high: float
    steps: int | None

    @classmethod
    def parse(cls, name: str, keys: Mapping[str, Any]) -> "Range":
        """Read the range of the parameter `name` from a study's keys."""
        for key in keys:
            if key not in ("log", "uniform", "steps"):
                raise unknown_name(f"key in the search range of {name}", key, ("log", "uniform", "steps"))
        ends = keys.get("log", keys.get("uniform"))
        numbers = isinstance(ends, list) and len(ends) == 2 and all(type(end) in (int, float) for end in ends)
        lowest = 0 if "log" in keys else -math.inf
        if ("log" in keys) == ("uniform" in keys) or not numbers or not lowest < ends[0] <= ends[1] < math.inf:
            raise InputError(
                f"The search range of {name} must be {{log: [low, high]}} with 0 < low ≤ high, or "
                f"{{uniform: [low, high]}}; got {dict(keys)}."
            )
        if "steps" in keys:
            check_whole_number(f"steps of {name}", keys["steps"], least=1)
            _check_count(keys["steps"])
        return cls("log" in keys, ends[0], ends[1], keys.get("steps"))

    def grid(self, powers_of_two: bool) -> list[float]:
        """Return the values to try. Without `steps`: every power of two, one per decade, or five evenly spaced."""
        if not self.log:
            return np.linspace(self.low, self.high, self.steps or 5).tolist()
        octaves = math.log2(self.high) - math.log2(self.low)
        steps = self.steps or 1 + math.ceil(octaves * 2 if powers_of_two else octaves / math.log2(10) - 1e-9)
        return [self._tidy(value, powers_of_two) for value in np.geomspace(self.low, self.high, steps)]

    def draw(self, random: np.random.RandomState, powers_of_two: bool) -> float:
        """Return a random value of the range."""
        if not self.log:
            return float(random.uniform(self.low, self.high))
        return self._tidy(math.exp(random.uniform(math.log(self.low), math.log(self.high))), powers_of_two)

    @staticmethod
    def _tidy(value: float, powers_of_two: bool) -> float:
        return nearest_rung(value) if powers_of_two else float(f"{value:.10g}")


def parse_space(space: Mapping[str, Any]) -> dict[str, Range | list[Any]]:
    """Return each parameter's range or list of values. A lone value is a list of one."""
    axes: dict[str, Range | list[Any]] = {}
    for name, values in space.items():
        if values == []:
            raise InputError(f"The search lists no values for {name}.")
        if isinstance(values, dict):
            axes[name] = Range.parse(name, values)
        else:
            axes[name] = values if isinstance(values, list) else [values]
    return axes


def candidates_from(
    space: Mapping[str, Any], bandwidths: Collection[str], trials: int | None, seed: int
) -> list[Candidate]:
    """Return the grid over `space` or, given `trials`, that many distinct random draws, if there are so many.

    Log ranges of the parameters in `bandwidths` snap to powers of two. The grid's order, which breaks ties, is by
    parameter name and then as the values are listed.
    """
    axes = dict(sorted(parse_space(space).items()))
    if trials is None:
        grids = [
            _distinct(axis.grid(name in bandwidths) if isinstance(axis, Range) else axis) for name, axis in axes.items()
        ]
        _check_count(math.prod(map(len, grids)))
        return [dict(zip(axes, values, strict=True)) for values in product(*grids)]
    _check_count(trials)
    random = np.random.RandomState(seed)  # its stream is frozen across NumPy releases
    drawn: dict[str, Candidate] = {}
    for _ in range(20 * trials):
        candidate = {
            name: axis.draw(random, name in bandwidths) if isinstance(axis, Range) else axis[random.randint(len(axis))]
            for name, axis in axes.items()
        }
        drawn[repr(candidate)] = candidate
        if len(drawn) == trials:
            break
    return list(drawn.values())


def _distinct(values: list[Any]) -> list[Any]:
    return list({digest(value): value for value in values}.values())


def _check_count(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise InputError(f"The search has {count:,} candidates; the limit is {MAX_CANDIDATES:,}. Use fewer, or trials.")
