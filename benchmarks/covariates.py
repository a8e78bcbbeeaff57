"""Does a covariate ever leave `auto` worse than the bags alone or the covariate alone?

`python benchmarks/covariates.py` simulates cohorts in which the bags, the covariate, both or neither matter.
"""

from itertools import product

import numpy as np
import pandas as pd

from milpipe import Bags, survival_outcomes
from milpipe.learners import AutoMILClassifier, AutoMILSurvival
from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

N_TRAIN, N_TEST, SEEDS = 150, 1000, range(100, 105)
EFFECTS = {"bags": (1.2, 0), "covariate": (0, 1.2), "both": (1, 1), "neither": (0, 0)}


def compare(target: str, of_bags: float, of_age: float, seed: int) -> list[float]:
    """Return the AUC or C-index on new bags: of the bags alone, of the covariate alone, and of both."""
    random, n_bags = np.random.default_rng(seed), N_TRAIN + N_TEST
    instances, age = random.normal(size=(n_bags, 6, 8)), random.normal(size=n_bags)
    has_witness = random.random(n_bags) < 0.5
    instances[has_witness, 0, :2] += 3
    risk = of_bags * (2 * has_witness - 1) + of_age * age
    if target == "survival":
        due, followed = random.exponential(np.exp(-risk)), random.exponential(size=n_bags)
        y, truth = (
            survival_outcomes(np.minimum(due, followed), due < followed),
            np.where(due < followed, due, -followed),
        )
    else:
        y = truth = risk + random.logistic(size=n_bags) > 0

    def scores(bags: Bags) -> np.ndarray:
        if target == "survival":
            return AutoMILSurvival().fit(bags[:N_TRAIN], y[:N_TRAIN]).predict(bags[N_TRAIN:])
        return AutoMILClassifier().fit(bags[:N_TRAIN], y[:N_TRAIN]).decision_function(bags[N_TRAIN:])

    bags, metric = Bags.from_list(instances), "c_index" if target == "survival" else "auc"
    found = np.array([scores(bags), age[N_TRAIN:], scores(bags.with_covariates({"age": age}))])
    return measure(metric, truth[N_TRAIN:], Decisions.of(target, found), target).tolist()


if __name__ == "__main__":
    cases = product(("binary", "survival"), EFFECTS, SEEDS)
    rows = [(target, what, *compare(target, *EFFECTS[what], seed)) for target, what, seed in cases]
    table = pd.DataFrame(rows, columns=["target", "what matters", "bags", "covariate", "both"])
    table["gain"] = table["both"] - table[["bags", "covariate"]].max(axis=1)
    groups = table.groupby(["target", "what matters"], sort=False)
    print(groups.mean().assign(least_gain=groups["gain"].min()).round(3))
