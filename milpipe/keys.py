"""Keys and seeds: pure functions of what they describe, equal in every process."""

import hashlib
import json
import pickle
from typing import Any

_ENCODER = json.JSONEncoder(sort_keys=True)


def digest(*parts: Any) -> str:
    """Return a 128-bit key for JSON-like values. The order of a mapping's keys does not matter."""
    return plain_digest(*_canonical(parts))


def plain_digest(*parts: Any) -> str:
    """Return what `digest` would, but faster, for values that `json` can encode as they are."""
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()[:32]


def derive_seed(*parts: Any) -> int:
    """Return a 31-bit seed for JSON-like values."""
    return int(digest(*parts)[:8], 16) >> 1


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    except (pickle.PicklingError, AttributeError, TypeError):
        return repr(value)  # a lambda, say: only estimators in memory can hold one
