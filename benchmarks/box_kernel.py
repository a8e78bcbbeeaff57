"""Time the box count of a pair of bags beside the published estimator, at equal guarantee and at equal measured error.

Run `python benchmarks/box_kernel.py`. It prints a Markdown table. Both estimators are compiled, run on one core, and
share their random generator and the code that sizes the families. Errors are against exact counts on the small grid,
and elsewhere against our estimate at ε = 0.005. Datasets that cannot be loaded are left out.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement

import numba
import numpy as np

from milpipe import Bags, InputError, load_dataset
from milpipe.kernels.boxes import BoxCounter
from milpipe.solvers.box_union import _family_sizes, _first_above, log_box_count, random_bits

EPSILON, DELTA = 0.1, 0.01
PAIRS = {"mi-gen": 100, "musk1": 300, "elephant": 200, "musk2": 30, "trx": 20}
LARGEST_BAG = 200  # a pair of musk2's largest takes the published estimator minutes
Pair = tuple[np.ndarray, np.ndarray]
Estimator = Callable[..., float]


@numba.njit(error_model="numpy")
def published(a: np.ndarray, b: np.ndarray, top: np.ndarray, epsilon: float, delta: float, seed: int) -> float:
    """The self-adjusting coverage algorithm of Karp, Luby and Madras, as Tao et al. use it."""
    cumulative, log_total = _family_sizes(a, b, top)
    steps = math.ceil(8 * (1 + epsilon) * len(cumulative) * math.log(2 / delta) / epsilon**2)
    low, high = np.empty(len(top), np.int16), np.empty(len(top), np.int16)
    state, trials, is_covered = np.uint64(seed), 0, True
    for _ in range(steps):
        if is_covered:
            state, bits = random_bits(state)
            pair = _first_above(cumulative, (bits >> np.uint64(11)) * 2.0**-53 * cumulative[-1])
            x, y = a[pair // len(b)], b[pair % len(b)]
            for j in range(len(top)):
                state, bits = random_bits(state)
                least, most = min(x[j], y[j]), max(x[j], y[j])
                low[j] = (np.int64(bits >> np.uint64(32)) * (least + 1)) >> 32
                high[j] = most + (((np.int64(bits) & 0xFFFFFFFF) * (top[j] - most + 1)) >> 32)
        state, bits = random_bits(state)
        i = (bits >> np.uint64(32)) * np.uint64(len(a)) >> np.uint64(32)
        k = (bits & np.uint64(0xFFFFFFFF)) * np.uint64(len(b)) >> np.uint64(32)
        is_covered = True
        for j in range(len(top)):
            if min(a[i, j], b[k, j]) < low[j] or max(a[i, j], b[k, j]) > high[j]:
                is_covered = False
                break
        trials += is_covered
    return math.log(steps) + log_total - math.log(len(cumulative)) - math.log(trials)


def exact(a: np.ndarray, b: np.ndarray, top: np.ndarray, *_: float) -> float:
    """By enumerating the boxes of a grid with three features."""

    def meeting(points: np.ndarray) -> np.ndarray:
        ends = [np.array(list(combinations_with_replacement(range(last + 1), 2))) for last in top]
        holds = [
            (low <= x[:, None]) & (x[:, None] <= high)
            for x, (low, high) in zip(points.T, map(np.transpose, ends), strict=True)
        ]
        return np.einsum("pi,pj,pk->ijk", *holds)

    return math.log((meeting(a) & meeting(b)).sum())


def cases() -> Iterator[tuple[str, Bags, float | None, int]]:
    random = np.random.default_rng(0)
    yield "10 × 10 × 10 grid", Bags.from_list([random.integers(0, 10, (20, 3)) for _ in range(40)]), 1.0, 60
    for name, n_pairs in PAIRS.items():
        try:
            yield name, load_dataset(name).bags, None, n_pairs
        except (InputError, OSError) as error:
            print(f"{name} is left out: {error}", file=sys.stderr)


def run(
    estimator: Estimator, pairs: list[Pair], top: np.ndarray, epsilon: float, seed: int
) -> tuple[np.ndarray, float]:
    """The logarithms of the counts, and the CPU seconds per pair."""
    began = time.process_time()
    counts = [estimator(a, b, top, epsilon, DELTA, seed + number) for number, (a, b) in enumerate(pairs)]
    return np.array(counts), (time.process_time() - began) / len(pairs)


def row(name: str, bags: Bags, step: float | None, n_pairs: int) -> list[str]:
    bags = bags[bags.sizes <= LARGEST_BAG]
    counter = BoxCounter.spanning(bags, step, EPSILON, DELTA, 0)
    points, top, random = [bag.points for bag in counter.place(bags)], counter.top, np.random.default_rng(0)
    pairs = [(points[i], points[j]) for i, j in (random.choice(len(bags), 2, replace=False) for _ in range(n_pairs))]
    published(points[0][:1], points[1][:1], top, EPSILON, DELTA, 0)  # compiles it
    truth, _ = run(log_box_count if step is None else exact, pairs, top, 0.005, 2**40)

    def error_and_time(estimator: Estimator, epsilon: float) -> tuple[float, float]:
        counts, seconds = run(estimator, pairs, top, epsilon, 2**20)
        return float(np.sqrt(np.mean(np.expm1(counts - truth) ** 2))), seconds

    goal, slow = error_and_time(published, EPSILON)
    epsilon, (error, seconds) = EPSILON, error_and_time(log_box_count, EPSILON)
    cells = [name, f"{slow * 1e3:.3g}", f"{goal:.2%}", f"{seconds * 1e3:.3g}", f"{error:.2%}", f"{slow / seconds:.0f}x"]
    while error > goal and epsilon > 0.01:  # closer to the reference, its own error would count
        epsilon /= 2**0.5
        error, seconds = error_and_time(log_box_count, epsilon)
    return [*cells, f"{epsilon:.3f}", f"{error:.2%}", f"{slow / seconds:.0f}x"]


def main() -> None:
    header = ["data", "published, ms", "RMS error", "ours, ms", "RMS error", "speed-up at ε = 0.1"]
    header += ["ε to match the error", "RMS error", "speed-up at that ε"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for case in cases():
        print("|", " | ".join(row(*case)), "|", flush=True)


if __name__ == "__main__":
    main()
