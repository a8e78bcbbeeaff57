"""Finding columns by name, and deciding which one plays which role."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from milpipe.data.options import ReadOptions
from milpipe.data.roles import ROLES, TABLE_ROLES, Roles, plain
from milpipe.errors import InputError, listing, option, unknown_name


def lookup(pattern: str, names: Sequence[str]) -> list[str]:
    """Return the columns meant by a name, by a name in another letter case, by a number from 1, or by a glob."""
    if pattern in names:
        return [pattern]
    if found := [name for name in names if _normalised(name) == _normalised(pattern)]:
        return found
    if re.fullmatch(r"[1-9][0-9]{0,8}", pattern):
        return list(names[int(pattern) - 1 : int(pattern)])
    return [name for name in names if fnmatchcase(_normalised(name), _normalised(pattern))]


def same_columns(wanted: Iterable[str], names: Sequence[str]) -> list[str | None]:
    """Return, for each wanted name, the column of that name or the only one that differs from it in letter case."""
    exact, wanted = set(names), list(wanted)
    spare = exact.difference(wanted)
    counts = Counter(map(_normalised, spare))
    loose = {_normalised(name): name for name in spare if counts[_normalised(name)] == 1}
    return [name if name in exact else loose.pop(_normalised(name), None) for name in wanted]


def named_exactly(patterns: Iterable[str], names: Iterable[str]) -> set[str]:
    """Return the columns that `patterns` name in full, and not merely through a glob."""
    spelled_out = {_normalised(name) for pattern in patterns for name in [pattern, *pattern.split(",")]}
    return {name for name in names if _normalised(name) in spelled_out} if spelled_out else set()


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold().replace(" ", "_")


def match(patterns: Iterable[str], names: Sequence[str], option_name: str) -> tuple[str, ...]:
    """Return the columns that an option's patterns mean, in their order. A pattern may be a comma-separated list."""
    known = set(names)
    found: list[str] = []
    for pattern in patterns:
        if pattern in known:
            found.append(pattern)
        elif columns := lookup(pattern, names):
            found += columns
        elif "," in pattern:
            found += match(filter(None, map(str.strip, pattern.split(","))), names, option_name)
        else:
            raise InputError(f"{option(option_name, pattern)}: {unknown_name('column', pattern, names)}")
    return tuple(dict.fromkeys(found))


def find_roles(names: Sequence[str], options: ReadOptions, wanted: Sequence[str], defaults: Roles) -> Roles:
    """Return the columns of the `wanted` roles: those that the user named, else the format's own, else usual names."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Give each its own name.")
    roles = {role: match(options.patterns(role), names, role) for role in wanted}
    roles["ignored"] = match(options.ignore, names, "ignore")
    taken = {name for columns in roles.values() for name in columns}
    taken.update(options.features, defaults.get("features", ()))
    spelled = {name: plain(name) for name in names}
    for role in wanted:
        if not roles[role] and getattr(options, role) is not False:
            shared = roles.get("group", ()) if role in ("bag", "file") else ()  # each bag may be a group of its own
            free = {name: spelling for name, spelling in spelled.items() if name not in taken or name in shared}
            roles[role] = tuple(name for name in defaults.get(role, ()) if name in free) or _by_usual_name(role, free)
            taken.update(roles[role])
        if len(roles[role]) > 1 and not ROLES[role].several:
            raise InputError(f"{option(role)} takes one column, but matches {listing(roles[role])}.")
    return {role: columns for role, columns in roles.items() if columns}


def _by_usual_name(role: str, spelled: dict[str, str]) -> tuple[str, ...]:
    for usual in map(str.split, ROLES[role].usual_names):
        if usual == ["y"] and "x" in spelled.values():  # beside x, y is a position
            continue
        found = tuple(name for name, spelling in spelled.items() if spelling in usual)
        if len(found) > 1:
            raise InputError(f"Any of {listing(found)} could be the {role} column. Pass {option(role)} with one.")
        if found:
            return found
    return ()


def assign_roles(names: Sequence[str], options: ReadOptions, defaults: Roles, wanted: Sequence[str]) -> Roles:
    """Give every column of a table with a row per instance a role. "features" are all that may still be features."""
    roles = find_roles(names, options, [role for role in TABLE_ROLES if role in wanted], defaults)
    if "bag" not in roles:
        raise InputError(
            f"It is not clear which column names the bags. The columns are {listing(names, most=30)}. Pass "
            f"{option('bag')} with that one and {option('label')} with the one that holds their labels."
        )
    if set(roles["bag"]) & set(roles.get("label", ())):
        raise InputError(f"Column {listing(roles['bag'])} cannot be both the bag and the label.")
    taken = {name for columns in roles.values() for name in columns}
    selected = match(options.features, names, "features") or names
    reserved = {name for role, columns in defaults.items() for name in columns if role != "features"}
    reserved -= named_exactly(options.features, reserved)
    free = [name for name in selected if name not in taken]
    roles["left_out"] = tuple(name for name in free if name in reserved)
    roles["features"] = tuple(name for name in free if name not in reserved)
    taken.update(free)
    roles["not_selected"] = tuple(name for name in names if name not in taken)
    return roles
