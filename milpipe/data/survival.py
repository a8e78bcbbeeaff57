"""Right-censored times to an event, as users give them and as one number for each bag.

That number is the signed time: positive if the event was seen then, and negative if the bag was only followed until
then. So a survival target is indexed and stored as a regression target is.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from milpipe.errors import InputError


def survival_outcomes(time: ArrayLike, event: ArrayLike) -> np.ndarray:
    """Return the `y` of a survival estimator: a structured array, as scikit-survival's `Surv` makes it.

    Parameters
    ----------
    time : array of shape (n_bags,)
        The time of each bag's event or, if it had none, the end of its follow-up.
    event : array of shape (n_bags,)
        True or 1 where the event was seen, and false or 0 where the time is censored.

    Returns
    -------
    array of shape (n_bags,)
        With the fields "event" and "time".

    Examples
    --------
    >>> import milpipe
    >>> milpipe.survival_outcomes([12.5, 40], [1, 0]).tolist()
    [(True, 12.5), (False, 40.0)]
    """
    try:
        times, events = np.asarray(time, np.float64), np.asarray(event, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Survival needs a number for each time, and 1 or 0 for each event: {error}.") from None
    if times.ndim != 1 or events.shape != times.shape:
        raise InputError(f"Survival needs a time and an event for each bag; got shapes {times.shape}, {events.shape}.")
    for name, values, fine, rule in (
        ("time", times, (times >= 0) & (times < np.inf), "a finite number, zero or more"),
        ("event", events, (events == 0) | (events == 1), "1 or 0"),
    ):
        if not fine.all():
            bag = np.argmin(fine)
            raise InputError(f"The {name} of bag {bag} (counting from 0) is {values[bag]:g}. It must be {rule}.")
    outcomes = np.empty(len(times), [("event", bool), ("time", np.float64)])
    outcomes["event"], outcomes["time"] = events, np.abs(times)  # without −0
    return outcomes


def are_outcomes(y: Any) -> bool:
    """Return whether `y` is a structured array of two fields, or a data frame with the columns time and event."""
    names = getattr(getattr(y, "dtype", None), "names", None)
    return len(names) == 2 if names else {"time", "event"} == set(getattr(y, "columns", ()))


def signed_times(y: Any, n_bags: int) -> np.ndarray:
    """Return the signed times of outcomes. A structured array has the event first, unless "time" is."""
    if not are_outcomes(y):
        raise InputError("A survival target needs times and events. Give milpipe.survival_outcomes(time, event) as y.")
    names = getattr(getattr(y, "dtype", None), "names", None) or ("event", "time")
    event, time = names[::-1] if names[0] == "time" or np.asarray(y[names[1]]).dtype == bool else names
    outcomes = survival_outcomes(y[time], y[event])
    if len(outcomes) != n_bags:
        raise InputError(f"Expected a time and an event for each of {n_bags} bags; got {len(outcomes)}.")
    return np.where(outcomes["event"], outcomes["time"], -outcomes["time"])


def times_and_events(signed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the times, and whether each is that of an event. Censoring at time zero is −0."""
    return np.abs(signed), ~np.signbit(signed)
