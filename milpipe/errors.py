"""The errors that report a user's mistake, and the wording that their messages share."""

import json
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType
from typing import Literal

__all__ = ["InputError", "Unavailable"]

Interface = Literal["python", "command", "study"]

# The last entry is in effect. It is not a context variable, so that worker threads see it too.
_interfaces: list[Interface] = ["python"]


class InputError(ValueError):
    """A mistake in data, a study or an argument. Commands print the message without a traceback."""


class Unavailable(InputError):
    """A dataset that the registry knows cannot be had here: it has no known source, or its download failed."""


class Question(InputError):
    """The data can be understood in two ways, and the wrong one would flatter. The message says how to choose."""


def option(name: str, value: object = None) -> str:
    """Spell an option for a message, as the user would type it in the interface that is in use.

    Examples
    --------
    >>> option("group", "none"), option("skip_unmatched", True), option("label")
    ("group='none'", 'skip_unmatched=True', 'label=')
    >>> with interface("command"):
    ...     option("group", "none"), option("skip_unmatched", True), option("label")
    ('--group none', '--skip-unmatched', '--label')
    >>> with interface("study"):
    ...     option("group", "none"), option("skip_unmatched", True), option("label")
    ('`group: none`', '`skip_unmatched: true`', '`label:`')
    """
    if _interfaces[-1] == "python":
        return f"{name}=" if value is None else f"{name}={value!r}"
    if _interfaces[-1] == "study":
        text = str(value) if str(value).isidentifier() and value is not True else json.dumps(value, default=str)
        return f"`{name}:`" if value is None else f"`{name}: {text}`"
    if value is None or value is True:
        return flag(name)
    return " ".join(f"{flag(name)} {shlex.quote(str(one))}" for one in (value if isinstance(value, list) else [value]))


def flag(name: str) -> str:
    """Return the command-line flag of an option."""
    return "--" + name.replace("_", "-")


@contextmanager
def interface(name: Interface) -> Iterator[None]:
    """Within the block, make `option` spell Python keywords, the flags of a command or the keys of a study."""
    _interfaces.append(name)
    try:
        yield
    finally:
        _interfaces.pop()


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that one of milpipe's extras installs, or raise an error with the command that does."""
    try:
        return import_module(module)
    except ImportError as error:
        needs = f"{purpose} needs {module.partition('.')[0]}"
        raise InputError(f"{needs}. Install it with: pip install 'milpipe[{extra}]'") from error


def listing(names: Iterable[object], most: int = 12) -> str:
    """List names for a message: quoted, so that odd characters show, and shortened if there are more than `most`."""
    quoted = [repr(str(name)[:80]) for name in names]
    if len(quoted) > most:
        return f"{', '.join(quoted[: most - 2])}, …, {quoted[-1]} ({len(quoted):,} in all)"
    return ", ".join(quoted)


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """Return the error for a name that is not among `valid`, which suggests the nearest one that is."""
    names = list(valid)
    by_lower_case = {known.lower(): known for known in names}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    choices = [repr(known) if "," in known else known for known in names[:20]]
    if len(names) > 20:
        choices.append("…")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices) or '(none)'}.")
