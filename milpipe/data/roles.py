"""The roles that a column can play, and what its name suggests about it."""

import re
import unicodedata
from typing import Literal, NamedTuple, TypeAlias

Roles: TypeAlias = dict[str, tuple[str, ...]]
"""Column names by role: a key of `ROLES`, or "features", "categories", "ignored", "left_out" or "not_selected"."""


class Role(NamedTuple):
    """A part that a column can play. Its key in `ROLES` is also the field of `ReadOptions` that names the column.

    Attributes
    ----------
    field : str or None
        The field of `Dataset` that the column fills.
    per : {"bag", "instance"}
        Whether there is a value for each bag or for each instance.
    usual_names : tuple of str
        The names that need no option, as `plain` spells them. Each entry lists names of equal rank, and an earlier
        entry wins over a later one.
    several : bool
        Whether more than one column can have the role.
    supervision : bool
        Whether only training and scoring use it, so that it is not read for prediction.
    """

    field: str | None
    per: Literal["bag", "instance"]
    usual_names: tuple[str, ...] = ()
    several: bool = False
    supervision: bool = False


ROLES = {
    "bag": Role(None, "bag", ("bag bagid", "bagname bags")),
    "file": Role(None, "instance", ("file filename", "slideid slide slidename", "path filepath")),
    "label": Role("y", "bag", ("baglabel", "label", "labels class target outcome", "y"), True, supervision=True),
    "event": Role("events", "bag", supervision=True),
    "censored": Role(None, "bag", supervision=True),
    "covariates": Role("covariates", "bag", several=True),
    "group": Role("groups", "bag", ("group groupid",), supervision=True),
    "split": Role("split", "bag", several=True, supervision=True),
    "instance": Role("instance_ids", "instance", ("instance instanceid instid instancename",)),
    "instance_label": Role("instance_y", "instance", ("instancelabel instlabel instancey",), True, supervision=True),
    "coordinates": Role("coordinates", "instance", several=True),
}
SUPERVISION = tuple(name for name, role in ROLES.items() if role.supervision)
"""The roles that training and scoring read, and prediction does not."""
TABLE_ROLES = tuple(name for name in ROLES if name != "file")
"""The roles in a table with a row per instance."""
LABEL_TABLE_ROLES = tuple(name for name, role in ROLES.items() if role.per == "bag" and name != "bag")
"""What a separate label table can say about a bag."""

# The regular expressions below match a whole name, as `words` spells it.
_ID = "(submitter )?(id|idx|index|no|nr|num|number|name|code|barcode|uid|uuid|key|hash|identifier|smiles)"
SUBJECT_WORD = (
    "patient|subject|subj|participant|volunteer|person|individual|donor|case|family|household|speaker|writer|author|"
    "animal|mouse|rat|litter|(bemis )?(murcko )?scaffold|(generic )?murcko|chemotype|chemical series|mrn|pid|u?subjid"
)
_PARTS = "bag|instance|inst|row|slide|tile|patch|sample|molecule|mol|compound|conformer|conformation|image|cluster"
_SITES = "site|batch|centre|center|hospital|clinic|institution|lab|laboratory|scanner|plate|cohort|study|project|tss"

SUBJECT_ID = rf"(.* )?({SUBJECT_WORD}|pt|pat|user|cluster) ?{_ID}|id ({SUBJECT_WORD})|medical record {_ID}"
IDENTIFIER = (
    rf"({_PARTS}|group|site|batch)( ?{_ID})?|(.* )?(id|uid|uuid)|id .*|{SUBJECT_ID}"
    r"|(conf|object|segment) ?(idx|index|no|nr|num|number)|(canonical |isomeric )?smiles|(standard )?in ?ch ?i ?(key)?"
)
_ROW_NUMBER = r"index|idx|level \d+|index level \d+|unnamed \d+( \d+)*"
_SPLIT = r"(.* )?(split|fold|partition)( id| \d+)?|set|subset|(is )?(train|test)|train test"
_LABEL = r"(.* )?labels?|label .*|class|target|outcome|instance y"

NOT_A_FEATURE = f"{IDENTIFIER}|{SUBJECT_WORD}|{_ROW_NUMBER}|{_SPLIT}|{_LABEL}"
"""Names of ids, splits and labels. Such a column is a feature only if its values show that it is a measurement."""
SITE = rf"(.* )?({_SITES})( ?{_ID})?"
"""Names of columns that say where or when a bag was made."""
NOT_A_SUBJECT = rf"(.* )?({_SITES}|diagnosis|histology|subtype|type|grade|stage)( ?{_ID})?|{_SPLIT}|{_LABEL}"
"""Names of columns that many bags share, and that can agree with the label, without being subjects."""
CELL_TYPE = r"(.* )?(cell ?types?|annotations?)( .*)?"
MAY_BE_A_COUNT = rf"label (?!{_ID}$).*|.* fold|test"
"""Names among `NOT_A_FEATURE` that measurements in whole numbers have too, such as `label_area`."""


def words(name: str) -> str:
    """Split a name into lower-case words: `patientID` and `Patient_id` both give "patient id"."""
    if name.isascii() and name.isalnum() and name[1:] == name[1:].lower():  # as most of a wide table's names are
        return name.lower()
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def plain(name: str) -> str:
    """Return a name in lower case, without spaces or punctuation."""
    return words(name).replace(" ", "")


def named_like(name: str, *patterns: str) -> bool:
    """Return whether a column's name matches one of this module's patterns."""
    spelled = words(name)
    return any(re.fullmatch(pattern, spelled) for pattern in patterns)
