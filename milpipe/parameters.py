"""Parameters that default to a value read off the training data: "auto", or a multiple such as "auto*4"."""

import math
import re
from numbers import Real
from typing import Any

from milpipe.errors import InputError

_AUTO = re.compile(r"auto(?:\s*([*/])\s*(\d+\.?\d*(?:e[-+]?\d+)?))?")


def auto_multiple(name: str, value: Any) -> float | None:
    """Return the multiple of the default that `value` asks for, or None if it is a plain positive number."""
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf:
        return None
    match = _AUTO.fullmatch(value) if isinstance(value, str) else None
    if match is None or not 0 < (factor := float(match[2] or 1)) < math.inf:
        raise InputError(f"{name} must be a positive number, 'auto', or a multiple such as 'auto*4'; got {value!r}.")
    return 1 / factor if match[1] == "/" else factor


def auto_window(exponents: range, base: int = 2) -> list[str]:
    """Return the search values that multiply the default by each power of `base`, such as "auto/2" and "auto*4"."""
    return [f"auto*{base**k}" if k > 0 else f"auto/{base**-k}" if k < 0 else "auto" for k in exponents]


def nearest_rung(gamma: float) -> float:
    """Return the nearest power of two. Bandwidths that are powers of two are computed together."""
    return 2.0 ** round(math.log2(gamma))


def bandwidth_for(typical_distance: float) -> float:
    """Return the power of two that is nearest to 1 / distance."""
    return nearest_rung(1 / typical_distance) if typical_distance > 1e-280 else 1.0


def check_whole_number(name: str, value: Any, least: int) -> None:
    """Raise `InputError` unless the parameter `name` is an integer of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise InputError(f"{name} must be a whole number from {least} up; got {value!r}.")


def check_positive(name: str, value: Any, below: float = math.inf) -> None:
    """Raise `InputError` unless the parameter `name` is a number between 0 and `below`, both excluded."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        limit = "" if below == math.inf else f" below {below:g}"
        raise InputError(f"{name} must be a positive number{limit}; got {value!r}.")
