"""Harrell's C-index.

Two bags are comparable if one is known to have had its event first, and concordant if that one has the higher risk. A
bag that is censored at the time of another's event outlived it. Tied risks count half, and tied events not at all.

References
----------
F. E. Harrell, R. M. Califf, D. B. Pryor, K. L. Lee and R. A. Rosati. Evaluating the yield of medical tests. JAMA 247,
1982.
"""

import numpy as np

from milpipe.data.survival import times_and_events
from milpipe.memory import rows_per_block


def c_index(truth: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """Return the C-index of the risks along their last axis, for signed times. It is NaN if no pair is comparable.

    Examples
    --------
    >>> float(c_index(np.array([1.0, -2.0, 3.0, 4.0]), np.array([3.0, 9.0, 2.0, 1.0])))
    0.75
    """
    order, cases, n_outliving = _from_the_last(truth)
    rows = risks.reshape(-1, len(truth))[:, order]
    counts = np.array([_concordant_pairs(row, cases, n_outliving) for row in rows]).reshape(risks.shape[:-1])
    return counts / (n_outliving.sum() or np.nan)


def pairs_by_unit(
    truth: np.ndarray, risks: np.ndarray, units: np.ndarray, n_units: int, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of the concordant and of all comparable pairs, by the units of their earlier and later bag."""
    order, cases, n_outliving = _from_the_last(truth)
    risks, units, weights = risks[order], units[order], weights[order]
    totals, step = np.zeros((2, n_units**2)), rows_per_block(4 * len(truth))
    for top in range(0, len(cases), step):
        own, reach = cases[top : top + step], n_outliving[top : top + step]
        later = np.arange(reach.max())
        comparable = (later < reach[:, None]) * np.outer(weights[own], weights[later])
        concordant = comparable * (1 + np.sign(risks[own, None] - risks[later])) / 2
        cells = (units[own, None] * n_units + units[later]).ravel()
        totals += [np.bincount(cells, pairs.ravel(), n_units**2) for pairs in (concordant, comparable)]
    concordant, comparable = totals.reshape(2, n_units, n_units)
    return concordant, comparable


def _from_the_last(truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Order the bags so that those which outlived an event come before it.

    Return that order, the places of the events in it, and the number of bags that outlived each of those.
    """
    times, events = times_and_events(truth)
    keys = 2 * np.unique(-times, return_inverse=True)[1] + events
    order = np.argsort(keys, kind="stable")
    cases = np.flatnonzero(events[order])
    return order, cases, np.searchsorted(keys[order], keys[order][cases])


def _concordant_pairs(risks: np.ndarray, cases: np.ndarray, n_outliving: np.ndarray) -> float:
    """Count the lower risks among the first `n_outliving` of each case, with equal ones as half.

    As in a Fenwick tree, such a run is cut into blocks whose sizes are powers of two. One sort serves each size.
    """
    n_bags, ranks, total = len(risks), np.unique(risks, return_inverse=True)[1], 0.0
    for level in range(n_bags.bit_length()):
        keys = np.sort((np.arange(n_bags) >> level) * n_bags + ranks)
        has_block = (n_outliving >> level) & 1 == 1
        blocks = (n_outliving[has_block] >> level) - 1
        wanted = blocks * n_bags + ranks[cases[has_block]]
        total += (
            (keys.searchsorted(wanted, "left") + keys.searchsorted(wanted, "right")) / 2 - (blocks << level)
        ).sum()
    return total
