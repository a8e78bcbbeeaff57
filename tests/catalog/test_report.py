import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from milpipe import InputError
from milpipe.catalog.filters import Filter
from milpipe.catalog.held_out import BagPredictions
from milpipe.catalog.report.errors import error_blocks
from milpipe.catalog.report.labels import shortened
from milpipe.catalog.report.predictions import RATES, mean_roc
from milpipe.catalog.report.ranking import log_axis
from milpipe.catalog.report.sections import Report
from milpipe.catalog.studies import open_study
from milpipe.selection.intervals import HeldOut
from milpipe.selection.split import Decisions


def test_roc_curves_are_the_mean_of_scikit_learns():
    random = np.random.default_rng(0)
    truth, curves = random.random(90) < 0.4, np.arange(90) % 3
    scores = random.normal(truth).round(1)
    each = [np.interp(RATES + 1e-9, *roc_curve(truth[curves == at], scores[curves == at])[:2]) for at in range(3)]
    assert mean_roc(truth, scores, curves) == pytest.approx(np.mean(each, axis=0), abs=1e-6)


def test_a_study_that_has_only_begun_has_a_report(shelf, tmp_path):
    shelf.record(shelf.rows(methods=["NSK", "EMD"]))
    shelf.command("report", "-o", tmp_path / "report.html")
    assert "12 pending" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("format", ["svg", "pdf"])
def test_figures_and_tables_export_under_safe_names(shelf, tmp_path, format):
    shelf.add(shelf.rows(["../50%_a&b"], ["$x^$", "$X^$"], ["mae"], "regression"))
    shelf.command("report", "-o", tmp_path / "report.html", "--export", tmp_path / "out", "--figures", format)
    assert all(re.fullmatch(r"[a-z0-9_-]+\.\w+", file.name) for file in tmp_path.glob("out/[!.]*"))
    assert len(list(tmp_path.glob(f"out/predicted-*.{format}"))) == len(list(tmp_path.glob("out/search-*"))) == 2
    assert r"50\%\_a\&b" in (tmp_path / "out/results-mae.tex").read_text(encoding="utf-8")
    pareto = (tmp_path / f"out/pareto-mae.{format}").read_bytes()
    assert pareto.startswith(b"%PDF") if format == "pdf" else "$x^$" in ElementTree.fromstring(pareto).itertext()


def test_the_table_of_errors_is_bounded_and_starts_with_the_worst():
    truth = np.zeros(100_000)
    decisions = Decisions.of("regression", np.arange(len(truth)) * 1.0)
    held_out = HeldOut.of_folds("regression", truth, None, [(np.arange(len(truth)), decisions)])
    _, table = error_blocks("big", {"NSK": BagPredictions(held_out, held_out.groups.astype(str), [])})
    assert [line[0] for line in table.sheet.body] == [str(bag) for bag in range(99_999, 98_999, -1)]
    assert "the worst 1,000 of 99,999 bags" in table.sheet.notes[0]


@given(st.sets(st.text("ab+ ", min_size=1, max_size=40).map(lambda text: f"a{text}a"), max_size=6), st.integers(8, 30))
def test_shortened_names_stay_distinct(names, most):
    labels = shortened(list(names), most)
    assert len(set(labels)) == len(names) and all(len(label) <= most + 4 for label in labels)


def test_a_report_replaces_only_what_a_report_wrote(shelf, tmp_path):
    shelf.add(shelf.rows(methods=["NSK"], metrics=["mae"], target="regression"))
    for format in ("pdf", "pdf"):
        shelf.command("report", "-o", tmp_path / "report.html", "--export", tmp_path, "--figures", format)
    for name in ("datasets.tex", "report.html"):
        (tmp_path / name).write_text("Mine")
        with pytest.raises(InputError, match=f"{name} exists"):
            shelf.command("report", "-o", tmp_path / "report.html", "--export", tmp_path)
        assert (tmp_path / name).read_text() == "Mine"


def test_gains_compare_like_with_like_and_filters_keep_the_mmd_test(shelf):
    rows = shelf.rows(methods=["NSK", "NSK+Bagging5"], metrics=["accuracy"])
    active = shelf.rows(methods=["NSK+SMILe50%", "NSK b", "NSK+SMILe9 b"], metrics=["accuracy"], kind="active")
    rows += [row | {"method_name": row["method"].split()[0]} for row in active]
    shelf.add(rows + shelf.mmd_rows(["musk1"], rows[0]))
    sections = Report(open_study(shelf.files), Filter(methods="NSK*", metrics="accuracy")).sections
    (resampling,) = (section for section in sections if section.title == "Resampling")
    *curves, against_test = resampling.blocks[0].options["accuracy"]
    assert [curve.title for curve in curves] == ["NSK+Bagging", "NSK+SMILe b, after active learning"]
    assert list(against_test.legend) == ["NSK+SMILe9 b"]


def test_the_provenance_shows_the_settings_of_active_learning(shelf):
    rows = shelf.rows(methods=["NSK", "EMD"], metrics=["mae"], target="regression")
    shelf.add([row | {"active": '{"initial": 3, "queries": 4}'} for row in rows])
    provenance = Report(open_study(shelf.files), Filter()).sections[-1]
    assert ["active learning", "initial 3, queries 4: EMD, NSK"] in provenance.blocks[0].sheet.body


def test_active_learning_is_named_and_has_no_published_figure(shelf):
    shelf.add(shelf.rows(metrics=["accuracy"]) + shelf.rows(methods=["CC-NSK"], metrics=["accuracy"], kind="active"))
    rows = shelf.json("results", "--published", "--level", "bag")
    assert [(row["kind"], row["published"] is None) for row in rows] == [("cv", False), ("active", True)]
    for command in (["results"], ["results", "--pivot"], ["compare"]):
        assert "after its last query: CC-NSK." in shelf.command(*command)
    assert {row["published"] for row in shelf.json("results", "thesis-active", "--shipped", "--published")} == {None}


@pytest.mark.parametrize("ends", [(0.028, 0.03), (0.031, 0.06), (0.3, 1.1), (0.1, 5), (1e-50, 0.1)])
def test_a_log_axis_has_a_few_labels_however_narrow(ends):
    axes = Figure().add_subplot()
    axes.plot(ends, [0, 1])
    log_axis(axes)
    low, high = axes.get_xlim()
    assert 2 <= sum(low <= tick <= high for tick in axes.get_xticks()) <= 6
