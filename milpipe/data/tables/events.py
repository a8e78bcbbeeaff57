"""The column that says whether a survival time ended in the event."""

import re

import numpy as np

from milpipe.data.tables.cell_values import Cells
from milpipe.errors import InputError, option

_YES, _NO = "1([.,]0*)?|true|yes", "0([.,]0*)?|false|no"
# These mean the same in either column: "dead" is an event, whatever its column is called.
_EVENT = "dead|deceased|died|death|event|uncensored|progressed|progression|recurred|relapsed?"
_NO_EVENT = "alive|living|censored|no event"


def event_cells(cells: Cells, name: str, role: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read an `event` or `censored` column.

    Return whether each distinct cell marks an event, each row's position among those, and which of them are missing.
    """
    texts, codes = cells.optional_ids(name)
    events = np.zeros(len(texts), bool)
    for code, text in enumerate(texts.tolist()):
        word = re.sub(r"^[01]:", "", text.lower())  # cBioPortal writes 1:DECEASED
        if re.fullmatch(f"{_YES}|{_NO}", word):
            events[code] = bool(re.fullmatch(_YES, word)) == (role == "event")
        elif re.fullmatch(f"{_EVENT}|{_NO_EVENT}|", word):
            events[code] = bool(re.fullmatch(_EVENT, word))
        else:
            meaning = "the event was seen" if role == "event" else "the time is censored"
            raise InputError(
                f"{cells.place(int(np.argmax(codes == code)))} has {text!r} in column {name!r}. For {option(role)}, "
                f"write 1, true or yes where {meaning}, and else 0, false or no."
            )
    return events, codes, texts == ""
