"""Studies from Python. A module made by `exec` stands in for a notebook: its classes have no file."""

import asyncio
import json
import logging
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from typer.testing import CliRunner

import milpipe
from milpipe import InputError, make_method, run_study
from milpipe.cli.app import app
from milpipe.engine.planning.plan import Plan
from milpipe.experiments.object_method import for_workers, parse_method
from milpipe.learners import BagPooler
from milpipe.learners.registry import METHODS

CELL = """
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from milpipe.kernels import BagKernel

SIGN = 1

def summary(bag, column):
    return SIGN * bag[:, column].max()

class Highest(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0, random_state=None):
        self.column, self.random_state = column, random_state
    def fit(self, bags, y):
        self.cut_ = np.median([summary(bag, self.column) for bag in bags])
        return self
    def decision_function(self, bags):
        return np.array([summary(bag, self.column) for bag in bags]) - self.cut_
    def predict(self, bags):
        return (self.decision_function(bags) > 0).astype(int)

class MaxKernel(BagKernel):
    def __init__(self, width=1.0):
        self.width = width
    def block(self, bags, other):
        sides = [[[summary(bag, 0)] for bag in side] for side in (bags, other)]
        return np.exp(-cdist(*sides, "sqeuclidean") / self.width)
"""
QUICK = {"folds": {"outer": 3, "inner": 2}, "metrics": "auc"}


@pytest.fixture
def notebook(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    names = {"__name__": "__main__"}
    exec(CELL, names)
    return names


@pytest.fixture
def run(cluster, notebook):
    return lambda datasets, methods, **keys: run_study(datasets, methods, **{"cluster": cluster} | QUICK | keys)


def pending(datasets, methods):
    plan = Plan({"datasets": datasets, "methods": methods, **QUICK}, "milpipe-results")
    return {(pair.source.title, pair.entry.method.label) for pair in plan.pairs if pair.pending}


def test_a_class_of_the_notebook_gives_the_figures_that_scikit_learn_does(lab, notebook, run):
    estimator = notebook["Highest"]()
    found = run({"toy": (lab.bags, lab.y)}, {"mine": {"estimator": estimator, "search": {"column": np.arange(3)}}})
    highest, rows = np.array([bag[:, 0].max() for bag in lab.bags]), found.predictions()
    folds = [own["bag"].astype(int) for _, own in rows.groupby("fold")]
    assert found.pivot().loc["toy", "mine"] == pytest.approx(
        np.mean([roc_auc_score(lab.y[f], highest[f]) for f in folds])
    )
    assert len(found.trials()) == 9 and not hasattr(estimator, "cut_")
    assert f"{found.pivot().iloc[0, 0]:.3f}" in repr(found)


def test_only_what_an_edit_touches_is_computed_again(lab, notebook, run):
    def methods():
        return {"nsk": make_method("NSK", gamma=1.0), "mine": notebook["Highest"](), "kernel": notebook["MaxKernel"]()}

    data = {"toy": (lab.bags, lab.y)}
    before = run(data, methods())
    assert (before.metrics().status == "ok").all()
    exec("# a comment\n" + CELL + "\ndef unrelated(): ...", notebook)
    assert pending(data, methods()) == set()

    exec("def summary(bag, column):\n    return -bag[:, column].max()", notebook)
    assert pending(data, methods()) == {("toy", "mine"), ("toy", "kernel")}
    after = run(data, methods())
    assert after.pivot().loc["toy", "mine"] == pytest.approx(1 - before.pivot().loc["toy", "mine"])
    assert before.pivot().loc["toy", "mine"] > 0.8
    assert list(milpipe.Catalog().metrics().value) == list(after.metrics().value)

    lab.bags[5][0, 1] += 1e-9
    assert len(pending(data, methods())) == 3


@pytest.mark.parametrize("change", ["y", "groups", "instance_y", "covariates", "positive"])
def test_all_that_is_known_of_the_bags_is_part_of_the_key(lab, notebook, change):
    n_instances = sum(map(len, lab.bags))
    changed = {"y": np.roll(lab.y, 1), "groups": np.arange(36) // 2, "instance_y": np.arange(n_instances) % 2}
    changed |= {"covariates": {"age": np.arange(36.0)}, "positive": 0}
    entries = ({"data": lab.bags, "y": lab.y} | own for own in ({}, {change: changed[change]}))
    one, other = (Plan({"datasets": entry, "methods": "NSK", **QUICK}, "results").cells for entry in entries)
    assert not {cell["key"] for cell in one} & {cell["key"] for cell in other}


def test_every_form_of_the_same_bags_is_the_same_dataset(lab, notebook):
    arrays, y = [bag[:1] for bag in lab.bags], lab.y
    bags = milpipe.Bags.from_list(arrays)
    pairs = [(own, y) for own in (arrays, tuple(arrays), np.stack(arrays), bags)] + [(arrays, list(y))]
    forms = [*pairs, milpipe.Dataset(bags, y), {"data": bags, "y": pd.Series(y)}]
    given = [own for form in forms for own in (form, [form], {"table": form})]
    keys = {Plan({"datasets": own, "methods": "NSK", **QUICK}, "results").cells[0]["key"] for own in given}
    assert len(keys) == 1


def test_objects_and_frames_give_what_names_and_files_do(lab, run):
    named = ["NSK", {"name": "EMD", "params": {"C": 3}}, "NSK+Bagging2", "Pooled", "NSK-RFF"]
    objects = [make_method("NSK"), make_method("EMD", C=3), *map(make_method, named[2:])]
    frame, options = (
        pd.read_csv("toy.csv", dtype={"bag": str}, float_precision="round_trip"),
        {"features": ["a", "b", "c"]},
    )
    from_files = run([{"path": "toy.csv", **options}], named, trials=3).predictions()
    from_memory = run({"toy": {"data": frame, **options}}, objects, trials=3).predictions()
    assert set(from_memory.method) == {"NSK", "EMD", "NSK+Bagging2", "Pooled", "NSK-RFF"}
    pd.testing.assert_frame_equal(from_memory, from_files)


@pytest.mark.parametrize("name", [*METHODS, "NSK+SMILe25", "MI-SVM+SMILe50%", "EMD+Bagging3"])
def test_each_of_our_methods_is_searched_and_seeded_alike_as_an_object(name):
    def plan_of(method):
        method.check()
        candidates = method.candidates(method.learner(), "seed")
        seeded = method.learner()._configured(dict.fromkeys(method.seed_parameters(candidates[0]), 123))
        seeds = {key: value for key, value in seeded._configured({}).get_params().items() if "random_state" in key}
        return method.label, method.base_name, method.runs_foreign_code, candidates, seeds

    named, given = (for_workers(parse_method(own, Path(), 5), Path()) for own in (name, make_method(name)))
    assert plan_of(given) == plan_of(named)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("Citation-kNN", {"references": 2}),
        ("NSK", {"gamma": "auto"}),
        ("NSK-RFF", {"random_state": 0}),
        ("EMD", {"gamma": 0.5, "C": 3}),
        ("NSK+Bagging3", {"gamma": "auto", "class_weight": "balanced"}),
        ("NSK+SMILe25+Bagging3", {"gamma": 0.5, "C": 3}),
    ],
)
def test_what_make_method_is_given_stays_fixed_even_at_its_default(name, params):
    named, given = (
        parse_method(own, Path()) for own in ({"name": name, "params": params}, make_method(name, **params))
    )
    candidates = given.candidates(given.learner())
    assert candidates == named.candidates(named.learner())
    assert params.items() <= given.params.items()
    assert not params.keys() & {*candidates[0], *given.seed_parameters(candidates[0])}


def test_a_seed_within_a_named_methods_parameter_is_kept_by_fit_model():
    def scores(method, seed=0):
        return milpipe.fit_model(data, method, folds=0, seed=seed).bag_table(data.bags)["score"]

    data, forest = milpipe.load_dataset("gmil", n_bags=30), RandomForestClassifier(3, random_state=7)
    named = {"name": "Pooled", "params": {"estimator": forest}}
    np.testing.assert_array_equal(scores(named), scores(make_method("Pooled", estimator=forest)))
    np.testing.assert_array_equal(scores(named), scores(named, seed=1))
    forest.set_params(random_state=None)
    assert not np.array_equal(scores(named), scores(named, seed=1))


def test_a_new_version_of_a_base_that_is_held_by_name_changes_the_key(monkeypatch):
    def key():
        return for_workers(parse_method(milpipe.learners.Bagging("MI-SVM"), Path()), Path()).key

    before = key()
    monkeypatch.setitem(METHODS, "MI-SVM", METHODS["MI-SVM"]._replace(version=99))
    assert key() != before


def test_a_class_that_an_object_names_by_its_path_is_part_of_the_key(lab, notebook):
    keys = set()
    for sign in ("1", "-1.0"):
        (lab.root / "by_path.py").write_text(CELL.replace("SIGN = 1", f"SIGN = {sign}"))
        keys.add(for_workers(parse_method(milpipe.learners.Bagging("by_path.Highest"), lab.root), lab.root).key)
    assert len(keys) == 2


def test_an_interrupted_study_keeps_its_folds_and_resumes(lab, notebook, run, monkeypatch):
    def interrupting(share):
        if len(moves) == 2:
            raise KeyboardInterrupt
        moves.append(share)

    data, mine, moves = (lab.bags, lab.y), notebook["Highest"](), []
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("milpipe.engine.sweep.progress_bar", lambda name: nullcontext(interrupting))
        run(data, mine)
    assert Plan({"datasets": data, "methods": mine, **QUICK}, "milpipe-results").n_pending_folds == 1
    assert run(data, mine).metrics().status.tolist() == ["ok"]


def test_the_commands_read_such_a_study_and_python_runs_a_file(lab, notebook, run, cluster, monkeypatch):
    found = run(
        {"mine": {"path": "toy.csv", "features": "a"}, "named": "musk1"}, notebook["Highest"](), name="pilot 1.5"
    )
    assert found.pivot().index.tolist() == ["mine", "named"]
    for line in (["results", "pilot 1.5"], ["report", "-o", "report.html"], ["store"]):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == 0 and "outdated" not in result.output, result.output
    monkeypatch.setattr(sys.modules["__main__"], "Highest", notebook["Highest"], raising=False)
    from_file = run_study(lab.study(["__main__.Highest"]), cluster=cluster)
    assert (from_file.metrics().status == "ok").all() and found.metrics().study[0] == "pilot 1.5"


def test_the_plots_name_the_methods_in_their_order(lab, notebook, run):
    methods = {"$bad$": notebook["Highest"](1), "good": notebook["Highest"](0)}
    found = run({"a": (lab.bags, lab.y), "b": (lab.bags[6:], lab.y[6:])}, methods)
    places = {text.get_text(): text.get_position()[0] for text in found.plot(ax=Figure().subplots()).texts}
    assert places["good"] < places["$bad$"]
    labels = found.plot(datasets="a", ax=Figure().subplots()).get_yticklabels()
    assert [(own.get_text(), own.get_parse_math()) for own in labels] == [("good", False), ("$bad$", False)]


def test_objects_within_pipelines_wrappers_and_parameters(lab, notebook, run):
    class Local(LogisticRegression):
        pass

    methods = {
        "pipeline": make_pipeline(BagPooler(), Local()),
        "function": make_pipeline(
            FunctionTransformer(lambda bags: [b.max(axis=0) for b in bags]), LogisticRegression()
        ),
        "parameter": {"name": "Pooled", "params": {"estimator": Local(C=0.5)}},
        "wrapped": milpipe.learners.Bagging(notebook["Highest"](), n_members=2),
        "class": {"estimator": notebook["MaxKernel"], "params": {"C": 1}, "search": {"width": (1, 4)}},
    }
    found = run((lab.bags, lab.y), methods)
    assert found.failures().error.tolist() == []
    assert (found.pivot().loc["table"] > 0.7).all()


def test_regression_and_survival(lab, run):
    values = np.array([bag[:, 0].mean() for bag in lab.bags])
    outcomes = milpipe.survival_outcomes(np.exp(-values), np.arange(36) % 4 > 0)
    methods = [make_method("NSK"), {"estimator": milpipe.learners.KernelRidge(), "datasets": "values"}]
    found = run({"values": (lab.bags, values), "times": (lab.bags, outcomes)}, methods, metrics=["r2", "c_index"])
    assert found.metrics().metric.tolist() == ["r2", "r2", "c_index"]
    assert (found.metrics().value > 0.6).all()


def test_a_module_counts_as_it_is_in_memory_and_a_late_import_as_it_is_on_disk(lab, run, monkeypatch):
    late = CELL.replace("    return SIGN *", "    import late_helper\n    return late_helper.SIGN * SIGN *")
    (lab.root / "my_methods.py").write_text(late)
    (lab.root / "late_helper.py").write_text("SIGN = 1")
    monkeypatch.syspath_prepend(lab.root)
    module = __import__("my_methods")
    try:
        figures = [run((lab.bags, lab.y), module.Highest()).pivot().iloc[0, 0]]
        module.SIGN = -1
        figures.append(run((lab.bags, lab.y), module.Highest()).pivot().iloc[0, 0])
        (lab.root / "late_helper.py").write_text("SIGN = -1.0")
        figures.append(run((lab.bags, lab.y), module.Highest()).pivot().iloc[0, 0])
        assert sys.modules["my_methods"] is module
    finally:
        del sys.modules["my_methods"]
    assert figures[0] > 0.8 and figures == pytest.approx([figures[0], 1 - figures[0], figures[0]])


def test_a_client_on_threads_is_left_open_and_the_notebooks_class_unchanged(lab, notebook):
    methods = dict(vars(notebook["Highest"]))

    async def in_a_running_loop(client):
        return run_study((lab.bags, lab.y), [notebook["Highest"](), notebook["MaxKernel"]()], cluster=client, **QUICK)

    options = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "set_as_default": False}
    with Client(protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as client:
        assert (asyncio.run(in_a_running_loop(client)).pivot() > 0.7).all(axis=None)
        assert client.submit(abs, -1).result() == 1
    assert notebook["Highest"].fit is methods["fit"]
    with pytest.raises(InputError, match="is closed"):
        run_study((lab.bags, lab.y), "NSK", cluster=client)


def test_a_script_needs_no_main_guard_and_a_new_process_finds_its_results(lab):
    script = CELL + textwrap.dedent("""
        import os, sys, milpipe
        print("the script runs")
        NAMES = {"a", "b", "c", "d"}
        class Named(Highest):
            def fit(self, bags, y):
                assert "a" in NAMES
                return super().fit(bags, y)
        os.environ.pop("OMP_NUM_THREADS", None)
        data = milpipe.read_bags("toy.csv", features=["a", "b", "c"])
        print(milpipe.run_study(data, ["__main__.Highest", Named()], folds=2, workers=1).pivot().to_json())
        print("distributed" in sys.modules, "OMP_NUM_THREADS" not in os.environ, __spec__)
    """)
    outputs = []
    for seed, lines in enumerate(("", "\n\n")):
        (lab.root / f"script{seed}.py").write_text(lines + script)
        settings = {"cwd": lab.root, "env": os.environ | {"PYTHONHASHSEED": str(seed)}, "timeout": 400}
        done = subprocess.run([sys.executable, f"script{seed}.py"], capture_output=True, text=True, **settings)
        assert (done.returncode, done.stderr) == (0, "")
        outputs.append(done.stdout.splitlines())
    (started, figures, first), (_, again, second) = outputs
    assert started == "the script runs" and figures == again and list(json.loads(figures)) == ["Highest", "Named"]
    assert (first, second) == ("True True None", "False True None")


def test_a_failing_method_is_reported_and_names_stay_text(lab, notebook, run, caplog):
    exec("def summary(bag, column):\n    raise KeyError('<img src=x>')", notebook)
    with caplog.at_level(logging.WARNING):
        found = run({"<i>$x$</i>": (lab.bags, lab.y)}, {"<b>": notebook["Highest"](), "a": "NSK", "&": "EMD"}, trials=2)
    assert "<b> on <i>$x$</i>: 3 of 3 folds failed: KeyError" in caplog.text
    assert found.metrics().status.tolist() == ["failed", "ok", "ok"]
    page = found._repr_html_()
    assert "&lt;img src=x&gt;" in page and "in summary" in page and f"{found.pivot().iloc[0, 1]:.3f}" in page
    for text in (page, found.compare()._repr_html_()):
        assert not any(tag in text for tag in ("<b>", "<i>", "<img"))
    assert "no results" in milpipe.Catalog("nowhere")._repr_html_()


def test_mistakes_are_refused_before_any_work(lab, notebook):
    class Renaming(notebook["Highest"]):
        def __init__(self, depth=1):
            self.other = depth

    data, highest, lock = (lab.bags, lab.y), notebook["Highest"], threading.Lock()
    frame = pd.read_csv("toy.csv").rename(columns={"bag": "x"})
    for datasets, methods, keys, message in [
        (data, None, {}, "needs methods"),
        (lab.bags, "NSK", {}, "need their labels"),
        ((lab.bags, lab.y[1:]), "NSK", {}, "one entry per bag"),
        ((lab.bags, [None, *lab.y[1:]]), "NSK", {}, "lacks a value for bag 0"),
        (frame, "NSK", {}, "options go beside it"),
        ([data, data], "NSK", {}, "2 datasets called 'table'"),
        ({"mine": "musk"}, "NSK", {}, "names 2 datasets"),
        ([], "NSK", {}, "one or more datasets"),
        (data, "NSK", {"positive": 1}, "belongs to a dataset"),
        ({"data": frame, "bag": "x", "labl": "label"}, "NSK", {}, "Did you mean 'label'"),
        (data, {"estimator": highest(), "serch": {"column": [1]}}, {}, "Did you mean 'search'"),
        (data, LogisticRegression(), {}, "takes a matrix, not bags"),
        (data, [len], {}, "A method is a name"),
        (data, [highest(), highest(1)], {}, "2 methods called 'Highest'"),
        (data, {"estimator": highest(), "search": {"colum": [1]}}, {}, "Did you mean 'column'"),
        (data, {"estimator": make_method("NSK"), "search": {"gama": [1]}}, {}, "Did you mean 'gamma'"),
        (data, {"estimator": highest(), "search": {"column": [len]}}, {}, "only numbers, text and lists"),
        (data, make_method("NSK", C=-1), {}, "C must be"),
        (data, make_method("MI-SVM", pos_label=1), {}, "positive="),
        (data, Renaming(), {}, "must store each argument"),
        (data, highest(lambda: lock), {}, "cannot be sent to the workers"),
        (data, "__main__.Absent", {}, "give the class"),
        (data, "NSK", {"fold": 3}, "Did you mean 'folds'"),
        (data, "NSK", {"client": 3}, "as cluster="),
        (data, "NSK", {"cluster": 3}, "takes a Dask client"),
        (data, "NSK", {"name": "../x"}, "without slashes"),
    ]:
        with pytest.raises(InputError, match=message):
            run_study(datasets, methods, **keys)
    assert not (lab.root / "milpipe-results" / "runs").exists()
