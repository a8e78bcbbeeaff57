"""Which column of a table plays which role."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TypeAlias

from milpipe.data.options import ReadOptions, flag
from milpipe.errors import InputError, listing, unknown_name

Roles: TypeAlias = dict[str, tuple[str, ...]]
"""Column names by role: an option's name, or "ignored" or "left_out"."""

ROLES = ("bag", "file", "label", "group", "split", "instance", "instance_label", "coordinates")
_SEVERAL_ALLOWED = ("label", "instance_label", "coordinates")

# Names that need no flag, as `plain` spells them. An earlier tier wins over a later one.
OBVIOUS: dict[str, list[tuple[str, ...]]] = {
    "bag": [("bag", "bagid"), ("bagname", "bags")],
    "file": [("file", "filename"), ("slideid", "slide", "slidename"), ("path", "filepath")],
    "label": [("baglabel",), ("label",), ("labels", "class", "target", "outcome")],
    "group": [("group", "groupid")],
    "instance": [("instance", "instanceid", "instid", "instancename")],
    "instance_label": [("instancelabel", "instlabel", "instancey")],
}
_GROUPS = "patient|subject|participant|donor|case|scaffold|group|family|cluster|site|batch"
_THINGS = f"{_GROUPS}|bag|instance|inst|row|slide|tile|patch|sample|molecule|mol|compound|conformer|conformation|image"
_SUFFIX = "( ?(id|idx|index|no|nr|num|number|name))?"
_GROUP_LIKE = re.compile(rf"(.* )?({_GROUPS}){_SUFFIX}")
_NOT_A_FEATURE = re.compile(
    rf"({_THINGS}){_SUFFIX}|(.* )?(id|uid|uuid)|id .*"
    r"|(conf|object|segment) ?(idx|index|no|nr|num|number)"
    r"|index|idx|level \d+|index level \d+|unnamed \d+( \d+)*"
    r"|(.* )?(split|fold|partition)( id| \d+)?|set|subset|(is )?(train|test)|train test"
    r"|(.* )?labels?|label .*|class|target|outcome|instance y"
    r"|(canonical |isomeric )?smiles|(standard )?in ?ch ?i ?(key)?"
)


def words(name: str) -> str:
    """`patientID` and `Patient_id` alike as "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def plain(name: str) -> str:
    return words(name).replace(" ", "")


def looks_like_group(name: str) -> bool:
    return _GROUP_LIKE.fullmatch(words(name)) is not None


def lookup(pattern: str, names: Sequence[str]) -> list[str]:
    """The columns meant by a name, by a name in another letter case, by a number from 1, or by a glob."""
    if pattern in names:
        return [pattern]
    if found := [name for name in names if _fold(name) == _fold(pattern)]:
        return found
    if re.fullmatch(r"[1-9][0-9]{0,8}", pattern):
        return list(names[int(pattern) - 1 : int(pattern)])
    return [name for name in names if fnmatchcase(_fold(name), _fold(pattern))]


def same_columns(wanted: Iterable[str], names: Sequence[str]) -> list[str | None]:
    """For each wanted name, the column of that name or else the only one that differs from it in letter case."""
    exact, wanted = set(names), list(wanted)
    spare = exact.difference(wanted)
    counts = Counter(map(_fold, spare))
    loose = {_fold(name): name for name in spare if counts[_fold(name)] == 1}
    return [name if name in exact else loose.pop(_fold(name), None) for name in wanted]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold().replace(" ", "_")


def match(patterns: Iterable[str], names: Sequence[str], option: str) -> tuple[str, ...]:
    """The columns that `patterns` mean, in that order. A pattern may be a comma-separated list."""
    known = set(names)
    found: list[str] = []
    for pattern in patterns:
        if pattern in known:
            found.append(pattern)
        elif columns := lookup(pattern, names):
            found += columns
        elif "," in pattern:
            found += match(filter(None, map(str.strip, pattern.split(","))), names, option)
        else:
            raise InputError(f"{flag(option)}: {unknown_name('column', pattern, names)}")
    return tuple(dict.fromkeys(found))


def patterns_for(role: str, options: ReadOptions) -> tuple[str, ...]:
    value = getattr(options, role)
    return (value,) if isinstance(value, str) else value or ()


def find_roles(names: Sequence[str], options: ReadOptions, wanted: Sequence[str], defaults: Roles) -> Roles:
    """The columns for the `wanted` roles: those the user named, else the format's own, else obvious names."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Give each its own name.")
    roles = {role: match(patterns_for(role, options), names, role) for role in wanted}
    roles["ignored"] = match(options.ignore, names, "ignore")
    taken = {name for columns in roles.values() for name in columns}
    taken.update(options.features, defaults.get("features", ()))
    spelled = {name: plain(name) for name in names}
    for role in wanted:
        if not roles[role]:
            shared = roles.get("group", ()) if role in ("bag", "file") else ()  # each bag may be a group of its own
            free = {name: spelling for name, spelling in spelled.items() if name not in taken or name in shared}
            roles[role] = tuple(name for name in defaults.get(role, ()) if name in free) or _obvious(role, free)
            taken.update(roles[role])
        if len(roles[role]) > 1 and role not in _SEVERAL_ALLOWED:
            raise InputError(f"{flag(role)} takes one column, but matches {listing(roles[role])}.")
    return {role: columns for role, columns in roles.items() if columns}


def _obvious(role: str, spelled: dict[str, str]) -> tuple[str, ...]:
    tiers = OBVIOUS.get(role, [])
    if role == "label" and "x" not in spelled.values():  # beside x, y is a position
        tiers = [*tiers, ("y",)]
    for tier in tiers:
        found = tuple(name for name, spelling in spelled.items() if spelling in tier)
        if len(found) > 1:
            raise InputError(f"Any of {listing(found)} could be the {role} column. Pass {flag(role)} with one.")
        if found:
            return found
    return ()


def assign_roles(names: Sequence[str], options: ReadOptions, defaults: Roles) -> Roles:
    """A role for every column of a table with one row per instance."""
    roles = find_roles(names, options, [role for role in ROLES if role != "file"], defaults)
    if "bag" not in roles:
        raise InputError(
            f"It is not clear which column names the bags. The columns are {listing(names, most=30)}. Pass --bag "
            "with that one and --label with the one that holds their labels (in Python and in study files: "
            "bag, label)."
        )
    if set(roles["bag"]) & set(roles.get("label", ())):
        raise InputError(f"Column {listing(roles['bag'])} cannot be both the bag and the label.")
    taken = {name for columns in roles.values() for name in columns}
    never = {name for columns in defaults.values() for name in columns}
    insisted = {_fold(name) for pattern in options.features for name in [pattern, *pattern.split(",")]}
    insisted.update(map(_fold, defaults.get("features", ())))
    asked = match(options.features, names, "features") if options.features else names
    free = [name for name in asked if name not in taken]
    left_out = {name for name in free if name in never or _NOT_A_FEATURE.fullmatch(words(name))}
    roles["left_out"] = tuple(name for name in free if name in left_out and _fold(name) not in insisted)
    roles["features"] = tuple(name for name in free if name not in left_out or _fold(name) in insisted)
    taken.update(free)
    roles["not_selected"] = tuple(name for name in names if name not in taken)
    return {role: columns for role, columns in roles.items() if columns}
