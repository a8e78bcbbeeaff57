"""Matching the names of datasets, methods and metrics that a user typed."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from milpipe.data.named.registry import entries
from milpipe.errors import InputError, unknown_name


def family(dataset: str) -> str:
    """Return a named dataset's family, such as `musk`. Any other dataset is a family of its own."""
    return entries()[dataset].family if dataset in entries() else dataset


def matching(kind: str, asked: Sequence[str], names: Iterable[str]) -> set[str]:
    """Return the `names` that `asked` refers to.

    Each text is a name, or several with commas between them. A name may be in any letter case unless that is
    ambiguous, may hold wildcards, and may be a family of datasets.

    Examples
    --------
    >>> sorted(matching("method", ["nsk*, emd"], ["NSK", "NSK+SMILe25", "EMD", "MILES"]))
    ['EMD', 'NSK', 'NSK+SMILe25']
    """
    known, found = list(dict.fromkeys(names)), set()
    for text in asked:
        for name in [text] if text in known else filter(None, map(str.strip, text.split(","))):
            matches = [name] if name in known else [other for other in known if other.lower() == name.lower()]
            if len(matches) > 1:
                raise InputError(f"{name!r} could be {' or '.join(map(repr, matches))}: case matters here.")
            matches = matches or [other for other in known if fnmatchcase(other.lower(), name.lower())]
            matches = matches or [other for other in known if kind == "dataset" and family(other) == name.lower()]
            if not matches:
                raise unknown_name(f"{kind} of this study", name, known)
            found.update(matches)
    return found
