"""Write the files of one release, with the figures that it gave: `python write_files.py RELEASE.tar.xz`.

Run it with the released milpipe installed. It uses documented names only, so that it works with any release.
"""

import contextlib
import json
import logging
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import milpipe
from milpipe.learners.registry import METHODS

MILPIPE = Path(sys.executable).with_name("milpipe")
N_TRAINING_BAGS, N_BAGS, N_FEATURES = 24, 32, 4
WRAPPED = ["NSK+SMILe5", "Level-2+SMILe50%", "MI-SVM_I+SMILe5", "MILES+SMILe5", "NSK+Bagging3", "SIL+Bagging3"]
REGRESSORS = ["NSK", "Level-2", "miGraph", "EMD", "Minimax", "MIGraph", "Sliced-EMD", "auto"]
SKLEARN_CLASSIFIERS = {
    "ensemble.AdaBoostClassifier": {"n_estimators": 3},
    "ensemble.BaggingClassifier": {"n_estimators": 3},
    "ensemble.ExtraTreesClassifier": {"n_estimators": 3},
    "ensemble.GradientBoostingClassifier": {"n_estimators": 3},
    "ensemble.HistGradientBoostingClassifier": {"max_iter": 3, "min_samples_leaf": 2},
    "ensemble.RandomForestClassifier": {"n_estimators": 3},
    "discriminant_analysis.LinearDiscriminantAnalysis": {},
    "linear_model.LogisticRegression": {},
    "naive_bayes.GaussianNB": {},
    "svm.SVC": {},
    "tree.DecisionTreeClassifier": {},
}
STUDIES = {
    "kinds": """
datasets:
  - {path: table.csv, name: two, label: outcome, positive: active, instance_label: witness, features: "f*"}
  - {path: table.csv, name: three, label: colour, features: "f*"}
  - {path: table.csv, name: tags, label: [wren, thrush], features: "f*"}
  - {path: table.csv, name: values, label: potency, features: "f*"}
methods: [{name: NSK, trials: 3}, {name: EMD, trials: 3}]
folds: {outer: 3, inner: 2, repeats: 2}
""",
    "pooled": """
datasets:
  - {path: table.csv, name: two, label: outcome, positive: active, instance_label: witness, features: "f*"}
  - {path: table.csv, name: tags, label: [wren, thrush], features: "f*"}
methods: [{name: MI-SVM, trials: 2}, released_lab.Failing]
folds: {outer: 3, inner: 2}
metrics: [f1, auc]
aggregate: pooled
threshold: tuned
""",
    "asking": """
datasets:
  - {path: table.csv, name: two, label: outcome, positive: active, instance_label: witness, features: "f*"}
methods: [NSK]
folds: 2
active: {initial: 2, batch: 2, queries: 4}
repetitions: 2
mmd_test: true
""",
}
USER_MODULE = """
import sys

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier

from milpipe.kernels import BagKernel


class MaxForest(ClassifierMixin, BaseEstimator):
    def fit(self, bags, y):
        self.forest_ = RandomForestClassifier(3, random_state=0).fit([bag.max(axis=0) for bag in bags], y)
        return self

    def predict(self, bags):
        return self.forest_.predict([bag.max(axis=0) for bag in bags])

    def predict_proba(self, bags):
        return self.forest_.predict_proba([bag.max(axis=0) for bag in bags])


class Failing(MaxForest):
    def fit(self, bags, y):
        sys.tracebacklimit = 0  # so that the stored failure names no folder
        raise ZeroDivisionError("on purpose")


class MeanKernel(BagKernel):
    def block(self, bags, other):
        return np.exp(-cdist(*([bag.mean(axis=0) for bag in side] for side in (bags, other)), "sqeuclidean"))
"""
VIEWS = ["metrics", "predictions", "instance_scores", "parameters", "trials", "curves", "mmd_tests", "failures"]


def make_table():
    """A row per instance, with a label of every kind. Half of the values are zero."""
    random = np.random.RandomState(0)
    rows = []
    for bag in range(N_BAGS):
        size, is_active, colour = random.randint(3, 7), bag % 2, bag // 2 % 3
        instances = random.normal(size=(size, N_FEATURES)) * (random.rand(size, N_FEATURES) < 0.5)
        instances[0, 0] += 3 * is_active
        instances[1, 1 + colour] += 3
        labels = {
            "bag": f"b{bag}",
            "outcome": "active" if is_active else "inactive",
            "colour": ["red", "green", "blue"][colour],
            "wren": is_active,
            "thrush": int(colour == 1),
            "potency": round(instances[:, 0].max() + 0.1 * random.normal(), 3),
        }
        for place, instance in enumerate(instances.round(3)):
            features = {f"f{column}": value for column, value in enumerate(instance)}
            rows.append(labels | {"witness": int(is_active and place == 0)} | features)
    return pd.DataFrame(rows)


def make_dataset(table, target, is_sparse, positions):
    by_bag = [rows for _, rows in table.groupby("bag", sort=False)][positions]
    matrices = [rows.filter(regex="^f").to_numpy() for rows in by_bag]
    bags = milpipe.Bags.from_list([sparse.csr_array(matrix) for matrix in matrices] if is_sparse else matrices)
    first_rows = pd.concat(rows[:1] for rows in by_bag)
    y = {
        "binary": first_rows["wren"].to_numpy(),
        "multiclass": first_rows["colour"].to_numpy(str),
        "multilabel": first_rows[["wren", "thrush"]].to_numpy(),
        "regression": first_rows["potency"].to_numpy(),
    }[target]
    return milpipe.Dataset(bags, y, name="toy", target=target)


def model_cases():
    """Yield the method, the target, whether the bags are sparse, and further options of `fit_model`."""
    for name in [*METHODS, *WRAPPED]:
        for target in ("binary", "multiclass", "multilabel"):
            yield {"name": name}, target, False, {}
        yield {"name": name}, "binary", True, {}
    for name in [*REGRESSORS, "milpipe.learners.KernelRidge"]:
        yield {"name": name}, "regression", False, {}
    for path, params in SKLEARN_CLASSIFIERS.items():
        nested = {"estimator": f"sklearn.{path}"} | {f"estimator__{name}": value for name, value in params.items()}
        yield {"name": "Pooled", "params": nested}, "binary", False, {}
    forest = {"estimator": "sklearn.ensemble.RandomForestClassifier", "estimator__n_estimators": 3}
    yield {"name": "SIL", "params": forest}, "multiclass", False, {}
    yield {"name": "NSK", "params": {"normalization": "featurespace"}}, "binary", False, {}
    yield {"name": "NSK", "params": {"instance_kernel": "poly"}}, "binary", False, {}
    yield {"name": "MI-SVM", "params": {"kernel": "linear"}}, "binary", False, {}
    yield {"name": "auto", "params": {"budget": 0.02}}, "binary", False, {}
    yield {"name": "auto+Bagging3"}, "binary", False, {"scale": "none"}
    yield {"name": "NSK"}, "binary", False, {"metric": "f1", "threshold": "tuned", "class_weight": "balanced"}
    yield {"name": "NSK"}, "multilabel", False, {"threshold": "tuned"}
    for path in ("released_lab.MaxForest", "released_lab.MeanKernel"):
        yield {"name": path}, "binary", False, {"trust": [path]}
    yield {"name": "EMD"}, "binary", False, {"folds": 3, "scale": "dataset"}


def write_models(table, folder):
    cases = []
    for number, (method, target, is_sparse, options) in enumerate(model_cases()):
        options = {
            "folds": 0,
            "inner_folds": 2,
            "threshold": "zero",
            "scale": "none" if is_sparse else "train",
        } | options
        training = make_dataset(table, target, is_sparse, slice(N_TRAINING_BAGS))
        new_bags = make_dataset(table, target, is_sparse, slice(N_TRAINING_BAGS, None)).bags
        model = milpipe.fit_model(training, method | {"trials": 3}, **options)
        model.save(folder / f"{number}.model")
        try:
            instances = model.instance_table(new_bags[:2]).to_pydict()
        except milpipe.InputError:  # the method does not score instances
            instances = None
        case = {"file": f"{number}.model", "method": method | {"trials": 3}, "target": target, "is_sparse": is_sparse}
        figures = {
            "bags": model.bag_table(new_bags).to_pydict(),
            "instances": instances,
            "estimate": {name: estimate.value for name, estimate in model.estimate.items()},
            "account": model.account(),
        }
        cases.append(case | {"options": options} | figures)
    return cases


def default_scores(table):
    """Each method's scores as an estimator with default parameters."""
    training = make_dataset(table, "binary", False, slice(N_TRAINING_BAGS))
    new_bags = make_dataset(table, "binary", False, slice(N_TRAINING_BAGS, None)).bags
    fitted = {name: milpipe.make_method(name).fit(training.bags, training.y) for name in [*METHODS, *WRAPPED]}
    return {name: estimator.decision_function(new_bags).tolist() for name, estimator in fitted.items()}


def write_catalog(folder):
    for name, text in STUDIES.items():
        (folder / f"{name}.yaml").write_text(text.lstrip())
        subprocess.run([MILPIPE, "run", f"{name}.yaml", "--direct", "--catalog", "catalog"], cwd=folder, check=False)
    shutil.rmtree(folder / "catalog" / "store")
    catalog = milpipe.Catalog(folder / "catalog")
    return {
        view: json.loads(catalog.query(f"FROM {view}").to_json(orient="records", double_precision=15)) for view in VIEWS
    }


def write_datasets(folder):
    reading = [
        "table.csv",
        "--label",
        "outcome",
        "--instance-label",
        "witness",
        "--group",
        "colour",
        "--features",
        "f*",
    ]
    for suffix in ("zarr", "parquet"):
        command = ["data", "convert", *reading, "--positive", "active", "-o", f"dataset.{suffix}"]
        subprocess.run([MILPIPE, *command], cwd=folder, check=True)
    subprocess.run([MILPIPE, "kernel", *reading, "--gamma", "0.25", "-o", "kernel.zarr"], cwd=folder, check=True)


def main(archive):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        folder, table = Path(name), make_table()
        table.to_csv(folder / "table.csv", index=False)
        (folder / "released_lab.py").write_text(USER_MODULE.lstrip())
        (folder / "models").mkdir()
        write_datasets(folder)
        figures = {
            "catalog": write_catalog(folder),
            "models": write_models(table, folder / "models"),
            "default_scores": default_scores(table),
        }
        (folder / "figures.json").write_text(json.dumps(figures))
        shutil.make_archive(archive.removesuffix(".tar.xz"), "xztar", folder)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
