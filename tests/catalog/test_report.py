import re
import runpy
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from milpipe import InputError
from milpipe.catalog.filters import Filter
from milpipe.catalog.report.page import Report
from milpipe.catalog.report.predictions import RATES, mean_roc
from milpipe.catalog.report.ranking import log_axis
from milpipe.catalog.studies import open_study

NAMES = ["<script>alert(1)</script>", "=1+1", "50%_a&b"]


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
    assert all(re.fullmatch(r"[a-z0-9_-]+\.\w+", file.name) for file in (tmp_path / "out").iterdir())
    assert len(list(tmp_path.glob(f"out/predicted-*.{format}"))) == len(list(tmp_path.glob("out/search-*"))) == 2
    assert r"50\%\_a\&b" in (tmp_path / "out/results-mae.tex").read_text(encoding="utf-8")
    pareto = (tmp_path / f"out/pareto-mae.{format}").read_bytes()
    assert pareto.startswith(b"%PDF") if format == "pdf" else "$x^$" in ElementTree.fromstring(pareto).itertext()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_report_works_offline_in_a_browser(shelf, tmp_path):
    browser_page = runpy.run_path(Path(__file__).parents[2] / "benchmarks/report_picture.py")["browser_page"]
    datasets, methods = ["fox", "musk1", "musk2", *NAMES], ["NSK", "NSK+SMILe25", "CC-NSK", "NSK+Bagging10", NAMES[0]]
    rows = shelf.rows(datasets, methods, kind="active")
    rows += shelf.rows(["kinds"], methods, target="multiclass") + shelf.rows(["tags"], methods, target="multilabel")
    rows[0] |= {"error": f"ValueError: {NAMES[0]}", "traceback": NAMES[0]}
    shelf.add(rows + shelf.mmd_rows(datasets[:3], rows[0]))
    report = tmp_path / "report.html"
    shelf.command("report", "-o", report, "--published")
    with browser_page() as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda error: errors.append(error))
        page.goto(report.as_uri())
        assert page.locator("script").count() == 1
        text = page.locator("main").inner_text()
        titles = ("Critical differences", "against time", "MMD test", "Kernel PCA", "NSK+Bagging", "ROC", "Domains")
        expected = (*NAMES, *titles, "labels asked for", "highest C (10)", "no figure for NSK: fox")
        assert [part for part in expected if part not in text] == []
        assert "lowest gamma" not in text

        table = page.locator("#results table:visible")
        table.get_by_role("button", name="CC-NSK").click()
        shown = [float(cell.split()[0]) for cell in table.locator("tbody td:nth-child(4)").all_inner_texts()]
        assert shown == sorted(shown, reverse=True)
        page.locator("#predictions select").select_option("kinds")
        assert page.locator("#predictions .counts:visible").count() == len(methods)
        assert page.locator("#searches select").input_value() == "kinds"
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert (requests, errors) == ([report.as_uri()], [])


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
