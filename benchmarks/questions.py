"""How often reading asks about an ordinary covariate, and how often it finds a subject column by content alone."""

import logging
from itertools import product

import numpy as np
import pyarrow as pa
from scipy.stats import rankdata, zscore

from milpipe import read_bags
from milpipe.errors import Question

N_TABLES = 50
random = np.random.default_rng(0)
COVARIATES = {
    "age": lambda n_bags: random.integers(30, 80, n_bags),
    "dose": lambda n_bags: random.choice([0.1, 0.3, 1, 3, 10, 30, 100, 300], n_bags),
    "molecular weight": lambda n_bags: random.normal(350, 60, n_bags).round(1),
    "count": lambda n_bags: random.poisson(4, n_bags),
}
LABELS = {
    "balanced": lambda values: values > np.median(values),
    "rare": lambda values: values > np.quantile(values, 0.9),
    "quantity": lambda values: values.round(2),
}


def is_noticed(y: np.ndarray, column: np.ndarray) -> bool:
    """Return whether reading a table with this label and column for each bag groups by it or asks about it."""
    per_bag = {"bag": np.arange(len(y)), "label": y, "column": column}
    rows = {name: values.repeat(2) for name, values in per_bag.items()} | {"noise": random.normal(size=2 * len(y))}
    try:
        return read_bags(pa.table(rows)).groups is not None
    except Question:
        return True


def false_alarms(correlation: float, n_bags: int) -> float:
    """Return the share of tables in which a covariate with this correlation to the label is noticed."""
    noticed = []
    for covariate, label, _ in product(COVARIATES.values(), LABELS.values(), range(N_TABLES)):
        column = covariate(n_bags)
        values = correlation * zscore(rankdata(column)) + np.sqrt(1 - correlation**2) * random.normal(size=n_bags)
        noticed.append(is_noticed(label(values), column))
    return float(np.mean(noticed))


def detections(n_subjects: int, bags_each: int, dtype: type) -> float:
    """Return the share of tables in which the ids of subjects with coin-toss labels are noticed."""
    noticed = []
    for _ in range(4 * N_TABLES):
        subjects = random.permutation(np.arange(n_subjects).repeat(bags_each))
        ids = np.char.add("s", subjects.astype(str)) if dtype is str else subjects
        noticed.append(is_noticed(random.permutation(np.arange(n_subjects) % 2)[subjects], ids))
    return float(np.mean(noticed))


if __name__ == "__main__":
    logging.disable()
    for correlation in (0, 0.5, 0.8, 0.9):
        rates = (f"{n_bags} bags {false_alarms(correlation, n_bags):.1%}" for n_bags in (20, 40, 100, 400))
        print(f"Covariate, correlation {correlation}:", ", ".join(rates))
    for dtype in (str, int):
        designs = ((10, 2), (15, 2), (20, 2), (30, 2), (6, 10), (10, 4))
        rates = (f"{n} × {each} {detections(n, each, dtype):.0%}" for n, each in designs)
        print(f"Subjects × bags, {dtype.__name__} ids:", ", ".join(rates))
