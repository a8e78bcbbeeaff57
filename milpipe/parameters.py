"""What values a parameter may take, and the parameters whose default is read off the training data.

A class declares its constraints with its fields, as in `max_rounds: Annotated[int, whole(1)] = 50`. The aliases at the
end of this module stand for the common ones. A default from the data is written "auto", or as a multiple: "auto*4".
"""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Annotated, Any

import numpy as np

from milpipe.errors import InputError, unknown_name

_AUTO = re.compile(r"auto(?:\s*([*/])\s*(\d+\.?\d*(?:e[-+]?\d+)?))?")


@dataclass(frozen=True, repr=False)
class Constraint:
    """The values that a parameter may take. `description` completes the sentence "The parameter must be …"."""

    description: str
    accepts: Callable[[Any], bool]
    choices: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def check(self, name: str, value: Any) -> None:
        """Raise `InputError` unless the parameter `name` may take this value."""
        if self.accepts(value):
            return
        if self.choices:
            raise unknown_name(name, value, self.choices)
        raise InputError(f"{name} must be {self.description}; got {value!r}.")

    def or_value(self, other: str | float | None) -> "Constraint":
        """Return the constraint that also accepts one further value, such as None."""

        def accepts(value: Any) -> bool:
            is_comparable = value is None or isinstance(value, str) or _is_number(value)
            return bool(is_comparable and value == other) or self.accepts(value)

        return Constraint(f"{self.description}, or {other!r}", accepts)


def whole(least: int, most: float = math.inf) -> Constraint:
    """Return the constraint of an integer from `least` to `most`, both included."""

    def accepts(value: Any) -> bool:
        return isinstance(value, int | np.integer) and not isinstance(value, bool) and bool(least <= value <= most)

    return Constraint(f"a whole number from {least} {'up' if most == math.inf else f'to {most:,}'}", accepts)


def number(
    *, above: float = -math.inf, least: float = -math.inf, below: float = math.inf, most: float = math.inf
) -> Constraint:
    """Return the constraint of a finite number within the given bounds, of which `least` and `most` are included."""
    bounds = {"above": above, "at least": least, "below": below, "at most": most}
    stated = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound))
    description = f"a number that is {stated}".removesuffix(" that is ")
    return Constraint(
        "a positive number" if stated == "above 0" else description,
        lambda value: _is_number(value) and above < value < below and least <= value <= most,
    )


def one_of(*choices: str) -> Constraint:
    """Return the constraint of a name. Its error suggests the nearest choice."""
    description = " or ".join(map(repr, choices))
    return Constraint(description, lambda value: isinstance(value, str) and value in choices, choices)


def check_constraints(instance: Any) -> None:
    """Raise `InputError` for the first attribute that breaks the constraint that its class declares."""
    for name, constraint in _constraints_of(instance.__class__).items():
        constraint.check(name, getattr(instance, name))


def check_cost(instance: Any, name: str, value: Any) -> None:
    """Raise `InputError` if a parameter such as C may not take this value. It need not declare a constraint."""
    _constraints_of(instance.__class__).get(name, POSITIVE_OR_AUTO).check(name, value)


def check_whole_number(name: str, value: Any, least: int) -> None:
    """Raise `InputError` unless the argument `name` is an integer of at least `least`."""
    _whole(least).check(name, value)


def check_positive(name: str, value: Any) -> None:
    """Raise `InputError` unless the argument `name` is a finite number above zero."""
    POSITIVE.check(name, value)


def auto_multiple(name: str, value: Any) -> float | None:
    """Return the multiple of the default that `value` asks for, or None if it is a plain positive number."""
    if (multiple := _parsed_multiple(value)) is None:
        POSITIVE_OR_AUTO.check(name, value)
    return multiple


def size_order(value: Any) -> float:
    """Return a key that sorts numbers, or multiples of "auto", by their size. Any other value counts as zero."""
    return float(value) if _is_number(value) else _parsed_multiple(value) or 0.0


def auto_window(exponents: range, base: int = 2) -> list[str]:
    """Return the search values that multiply the default by each power of `base`, such as "auto/2" and "auto*4"."""
    return [f"auto*{base**k}" if k > 0 else f"auto/{base**-k}" if k < 0 else "auto" for k in exponents]


def nearest_rung(gamma: float) -> float:
    """Return the nearest power of two. Bandwidths that are powers of two are computed together."""
    return 2.0 ** round(math.log2(gamma))


def bandwidth_for(typical_distance: float) -> float:
    """Return the power of two that is nearest to 1 / distance."""
    return nearest_rung(1 / typical_distance) if typical_distance > 1e-280 else 1.0


def _is_number(value: Any) -> bool:
    return isinstance(value, float | int | Real) and not isinstance(value, bool)  # the first two are far faster


def _parsed_multiple(value: Any) -> float | None:
    match = _AUTO.fullmatch(value) if isinstance(value, str) else None
    if match is None or not 0 < (factor := float(match[2] or 1)) < math.inf:
        return None
    return 1 / factor if match[1] == "/" else factor


@cache
def _constraints_of(kind: type) -> dict[str, Constraint]:
    """Return the constraints of a class and its bases. A field that is declared again takes its new one."""
    annotations = {
        name: hint for base in reversed(kind.__mro__) for name, hint in inspect.get_annotations(base).items()
    }
    extras = ((name, extra) for name, hint in annotations.items() for extra in getattr(hint, "__metadata__", ()))
    return {name: extra for name, extra in extras if isinstance(extra, Constraint)}


_whole = cache(whole)

POSITIVE = number(above=0)
POSITIVE_OR_AUTO = Constraint(
    "a positive number, 'auto', or a multiple such as 'auto*4'",
    lambda value: POSITIVE.accepts(value) or _parsed_multiple(value) is not None,
)
CLASS_WEIGHT = Constraint(
    "'balanced' or a mapping of labels to weights",
    lambda value: value is None or isinstance(value, dict) or (isinstance(value, str) and value == "balanced"),
)

Count = Annotated[int, whole(1)]
Positive = Annotated[float, POSITIVE]
NotNegative = Annotated[float, number(least=0)]
Probability = Annotated[float, number(above=0, below=1)]
PositiveOrAuto = Annotated[float | str, POSITIVE_OR_AUTO]
Flag = Annotated[bool, Constraint("true or false", lambda value: isinstance(value, bool | np.bool_))]
Seed = Annotated[int | None, whole(0).or_value(None)]
ClassWeight = Annotated[dict | str | None, CLASS_WEIGHT]
Device = Annotated[str, one_of("cpu", "cuda")]
