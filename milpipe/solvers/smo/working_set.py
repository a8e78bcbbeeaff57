"""Which examples the next round of SMO works on."""

import numpy as np

from milpipe.compiled import compiled
from milpipe.solvers.problem import Problem

WORKING_SET = 2000  # It holds the free examples of most problems, which converge slowly if they are split up.
_FEWEST_NEW, _SUPPORT_PER_NEW = 32, 8  # A round adds this many violators per direction, or one per 8 support vectors.


@compiled
def choose(problem: Problem, coef: np.ndarray, gains: np.ndarray, slot: np.ndarray, members: np.ndarray) -> int:
    """Write the working set to `members`, ascending, and return its size. `gains` is as `violations` leaves it.

    The set is all violators, if they fit and their kernel rows are cached. Otherwise it is the worst violators in each
    direction, and then those that are free or have their rows. Computing rows is the main cost, so few new examples are
    added while there are few support vectors.
    """
    n, size = len(coef), 0
    for i in range(n):
        if max(gains[0, i], gains[1, i]) > 0:
            if size == len(members) or slot[problem.points[i]] < 0:
                size = -1
                break
            members[size] = i
            size += 1
    if size >= 0:
        return size

    n_support, ready_gains, is_chosen = 0, np.zeros(n), np.zeros(n, np.bool_)
    for i in range(n):
        n_support += coef[i] != 0
        if problem.lower[i] < coef[i] < problem.upper[i] or slot[problem.points[i]] >= 0:
            ready_gains[i] = max(gains[0, i], gains[1, i])
    quota = min(max(_FEWEST_NEW, n_support // _SUPPORT_PER_NEW), 1 + len(members) // 4)
    # The worst of each direction may be in different groups, and unable to trade. So the very worst gets a partner.
    worst = partner = int(np.argmax(gains[0]))
    for i in range(n):
        if problem.group[i] == problem.group[worst] and gains[1, i] > gains[1, partner]:
            partner = i
    is_chosen[worst] = is_chosen[partner] = True
    size = 1 + (worst != partner)
    for side in range(2):
        size += _mark_largest(gains[side], min(quota, len(members) - size), is_chosen)
    _mark_largest(ready_gains, len(members) - size, is_chosen)
    size = 0
    for i in range(n):
        if is_chosen[i]:
            members[size] = i
            size += 1
    return size


@compiled
def _mark_largest(values: np.ndarray, count: int, is_chosen: np.ndarray) -> int:
    """Choose up to `count` more examples, those with the largest positive values; return how many."""
    open_values, n_open = np.empty(len(values)), 0
    for i in range(len(values)):
        open_values[n_open] = values[i]
        n_open += (values[i] > 0) & ~is_chosen[i]
    count = min(count, n_open)
    if count == 0:
        return 0
    threshold, ties = _largest_first(open_values[:n_open], count), 0
    for k in range(count):
        ties += open_values[k] == threshold
    for i in range(len(values)):
        if values[i] >= threshold and not is_chosen[i] and (values[i] > threshold or ties > 0):
            is_chosen[i] = True
            ties -= values[i] == threshold
    return count


@compiled
def _largest_first(values: np.ndarray, count: int) -> float:
    """Move the `count` largest values to the front and return their least. `np.partition` takes long to compile."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, i, j = values[(low + high) // 2], low, high
        while i <= j:
            while values[i] > pivot:
                i += 1
            while values[j] < pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if count - 1 <= j:
            high = j
        elif count - 1 >= i:
            low = i
        else:
            break
    return values[count - 1]
