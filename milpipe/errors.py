"""The errors that report a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches

__all__ = ["InputError", "Unavailable"]


class InputError(ValueError):
    """A mistake in data, a study or an argument. Commands print the message without a traceback."""


class Unavailable(InputError):
    """A dataset that the registry knows cannot be had here: it has no known source, or its download failed."""


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, pointing to the nearest one that is."""
    names = list(valid)
    by_lower_case = {known.lower(): known for known in names}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    listed = ", ".join(repr(known) if "," in known else known for known in names[:20]) + ", …" * (len(names) > 20)
    return InputError(f"Unknown {kind} {name!r}. Choose from: {listed or '(none)'}.")
