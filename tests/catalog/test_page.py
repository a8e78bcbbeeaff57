"""The report as a reader meets it, in Chromium."""

import csv
import json
import runpy
import shutil
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from milpipe.experiments.measures import measure_result

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium: apt-get install chromium")

PHONE, LAPTOP = {"width": 375, "height": 700}, {"width": 1280, "height": 800}
SCRIPT = "<script>alert(1)</script>"
LONG = [f"NSK with a long label, and gamma = {gamma}, trained on all the bags" for gamma in (1, 2)]


@pytest.fixture(scope="module")
def browser():
    browser_page = runpy.run_path(Path(__file__).parents[2] / "benchmarks/report_picture.py")["browser_page"]
    with browser_page() as page:
        yield page.context.browser


@pytest.fixture
def opened(browser, shelf, tmp_path):
    """Return a function that reports on rows and opens the page. No page may make a request or meet an error."""
    page, report, requests, errors = browser.new_page(viewport=LAPTOP), tmp_path / "report.html", set(), []
    page.on("request", lambda request: requests.add(request.url.split("?")[0]))
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda error: errors.append(error))

    def open_report(rows, *options):
        shelf.add(rows)
        shelf.command("report", "-o", report, *options)
        page.goto(report.as_uri())
        return page

    yield open_report
    page.close()
    assert (requests, errors) == ({report.as_uri()}, [])


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.suggested_filename, download.value.path().read_text(encoding="utf-8-sig")


def test_every_section_shows_and_names_stay_text(opened, shelf):
    names = [SCRIPT, "=1+1", "50%_a&b"]
    datasets, methods = ["fox", "musk1", "musk2", *names], ["NSK", "NSK+SMILe25", "CC-NSK", "NSK+Bagging10", SCRIPT]
    rows = shelf.rows(datasets, methods, kind="active")
    rows += shelf.rows(["kinds"], methods, target="multiclass") + shelf.rows(["tags"], methods, target="multilabel")
    rows[0] |= {"error": f"ValueError: {SCRIPT}", "traceback": SCRIPT}
    page = opened(rows + shelf.mmd_rows(datasets[:3], rows[0]), "--published")
    assert page.locator("script").count() == 1
    text = page.locator("main").inner_text()
    titles = ("Critical differences", "against time", "MMD test", "Kernel PCA", "NSK+Bagging", "ROC", "Domains")
    expected = (*names, *titles, "labels asked for", "highest C (10)", "no figure for NSK: fox", "over the datasets")
    assert [part for part in expected if part not in text] == []
    assert "lowest gamma" not in text

    table = page.locator("#results table:visible")
    table.get_by_role("button", name="CC-NSK").click()
    shown = [float(cell.split()[0]) for cell in table.locator("tbody td:nth-child(4)").all_inner_texts()]
    assert shown == sorted(shown, reverse=True)
    page.locator("#predictions select").select_option("kinds")
    assert page.locator("#predictions .counts:visible").count() == len(methods)
    assert page.locator("#searches select").input_value() == "kinds"

    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    scale = "Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b)"
    sizes = f"texts => texts.map(text => parseFloat(getComputedStyle(text).fontSize) * {scale})"
    assert min(page.locator("svg:visible text").evaluate_all(sizes)) >= 10.5


@pytest.mark.parametrize("design", ["folds", "pooled", "fixed split"])
def test_one_dataset_has_intervals_and_a_truthful_provenance(opened, shelf, design):
    protocol = {"aggregate": "pooled" if design == "pooled" else "folds", "folds": {"outer": 10, "inner": 5}}
    rows = shelf.rows(methods=["NSK", "EMD", "SIL"], metrics=["mae"], target="regression", **protocol)
    page = opened([row for row in rows if design != "fixed split" or not row["fold"]], "--methods", "NSK,EMD")
    assert page.locator("main strong").first.inner_text().endswith("cannot be told apart.")
    assert page.locator("[data-file=methods-musk1-mae] path[style*='stroke-width: 2']").count() == 2
    assert page.locator("[data-file=intervals-musk1-mae] td:has-text(' to ')").count() == 2
    provenance = page.locator("#provenance").inner_text()
    assert ("a fixed split, inner 5" if design == "fixed split" else "outer 3, inner 5") in provenance
    assert "methods NSK,EMD" in provenance and "only methods NSK,EMD" in page.locator("header").inner_text()


def test_errors_are_listed_by_id_and_can_be_searched_and_saved(opened, shelf):
    rows = shelf.rows(methods=["NSK", "EMD"], metrics=["accuracy"])
    for row in rows:
        wrong = (np.arange(8) < 1 + (row["method"] == "EMD" and row["repeat"])) & (row["fold"] == 0)
        ids = [SCRIPT, "=1+1", *row["bag_ids"][2:]] if row["fold"] == 0 else row["bag_ids"]
        row |= {"estimates": np.abs(row["truth"] - wrong), "bag_ids": ids}
    page = opened(rows)
    assert "2 of 24 test bags are predicted wrongly by some method, and 1 by every method." in page.inner_text(
        "#errors"
    )
    expected = [[SCRIPT, "yes", "NSK, EMD → no", "100%"], ["'=1+1", "no", "EMD (1 of 2) → yes", "25%"]]
    name, text = saved(page, page.locator("#errors button[value=csv]"))
    assert (name, list(csv.reader(text.splitlines()))[1:]) == ("errors-musk1.csv", expected)
    page.set_viewport_size(PHONE)
    page.locator("#errors input").fill("nsk")
    assert page.locator("#errors tbody tr:visible td:first-child").all_inner_texts() == [SCRIPT]
    _, text = saved(page, page.locator("[data-file=confusion-musk1-emd] button"))
    assert list(csv.reader(text.splitlines())) == [["", "no", "yes"], ["no", "23", "1"], ["yes", "2", "22"]]


def test_choices_move_together_survive_a_reload_and_figures_can_be_saved(opened, shelf):
    page = opened(shelf.rows(["musk1", "fox"], ["NSK", "NSK+SMILe5"], ["accuracy", "auc"]))
    assert "2 datasets are too few" in page.locator("main strong").first.inner_text()
    page.locator("#results").get_by_role("button", name="instance auc").click()
    page.locator("#errors select").select_option("fox")
    page.get_by_role("link", name="Searches").click()
    page.reload()
    assert page.locator("#results [aria-pressed=true]").inner_text() == "instance auc"
    search = page.locator("#searches figure:visible").first
    assert search.get_attribute("data-file") == "search-fox-nsk-auc"
    assert search.locator(".chosen").inner_text() == ".90" and search.locator(".scale").inner_text().endswith("0.900")
    name, text = saved(page, page.locator("[data-file=roc-fox] button"))
    assert name == "roc-fox.svg" and "━ NSK+SMILe5" in ElementTree.fromstring(text).itertext()
    assert r"\begin{tabular}" in saved(page, page.locator("#results button[value=tex]:visible"))[1]


def test_each_outlined_edge_has_its_flag_on_its_own_map(opened, shelf):
    grid = [
        {"C": C, "gamma": gamma, "epsilon": e} for C, gamma, e in product((1, 2, 3, 4), (0.101, 0.102, 0.103), (1, 2))
    ]
    draws = [{"C": C, "gamma": gamma} for C, gamma in np.random.default_rng(0).random((60, 2)).tolist()]
    searches = {
        "third": (grid, lambda C, gamma, epsilon: abs(C - 2) + abs(gamma - 0.102) + epsilon),
        "plateau": (grid, lambda C, gamma, epsilon: 1 + (C > 2)),
        "near": (draws, lambda C, gamma: abs(C - 0.9) + abs(gamma - 0.5)),
        "far": (draws, lambda C, gamma: 2 - C),
    }
    rows = shelf.rows(methods=list(searches), metrics=["mae"], target="regression")
    for row in rows:
        candidates, error = searches[row["method"]]
        row |= {"candidates": json.dumps(candidates), "inner_scores": [error(**own) for own in candidates]}
    flags = {}
    for figure in opened(rows).locator("#searches figure").all():
        ticks = figure.locator(".columns span").all_inner_texts()
        assert len(set(ticks)) == len(ticks)
        outer = "tr:has(.chosen):is(:first-child, :nth-last-child(3)):not(:first-child:nth-last-child(3))"
        at_edge = figure.locator(f".chosen:is(:first-of-type, :last-of-type), {outer}").count()
        warning = " ".join(figure.locator(".warning").all_inner_texts())
        assert bool(at_edge) == bool(warning)
        if warning:
            flags[figure.locator("h3").inner_text()] = warning.split(" (")[0], figure.locator(".across").inner_text()
    assert flags == {"third": ("Best at the lower epsilon", "epsilon"), "far": ("Best at the highest C", "gamma")}


def test_long_names_stay_distinct_and_clear_of_lines_and_a_failing_method_stands_out(opened, shelf):
    datasets = ["a_very_long_name_of_a_dataset_from_the_liver_cohort", *"bcdefg"]
    rows = shelf.rows(datasets, ["WWWWWWWWWW", *LONG, "EMD"], ["mae"], "regression")
    for row in rows:
        row |= {"value": 0.01, "search_seconds": 0.0} if row["method"][0] == "W" else {}
        row |= {"error": "MemoryError"} if row["method"] == "EMD" and row["dataset"] > "b" else {}
    page = opened(rows)
    assert "EMD is left out" in page.inner_text("#ranking .warning") and "over 7 datasets" in page.inner_text(
        "#ranking"
    )
    pareto, diagram = (page.locator(f"[data-file={name}-mae]") for name in ("pareto", "critical-differences"))
    assert "dashed" not in pareto.inner_text() and "WWWWWWWWWW is the fastest" in pareto.inner_text()
    for chart in (pareto, diagram):
        assert all(f"={gamma}" in "".join(chart.locator("svg").text_content().split()) for gamma in (1, 2))
    boxes = "parts => parts.map(part => part.getBoundingClientRect().toJSON())"
    labels = diagram.locator("text").filter(has_text="W").evaluate_all(boxes)
    lines = diagram.locator("path[style*='stroke-width: 1.3']").evaluate_all(boxes)
    assert diagram.locator("svg").bounding_box()["x"] <= labels[0]["left"]
    assert labels[0]["right"] < min(line["left"] for line in lines)
    page.set_viewport_size(PHONE)
    assert page.locator("#results td").first.bounding_box()["width"] < 0.4 * PHONE["width"]


def test_twenty_classes_fit_a_laptop_and_a_phone(opened, shelf):
    rows, truth = shelf.rows(methods=["NSK"], metrics=["accuracy"], target="multiclass"), np.arange(40) % 20
    for row in rows:
        scores = np.random.default_rng(row["fold"]).normal(2 * (truth[:, None] == np.arange(20)))
        row |= {"classes": [f"comp.sys.group.{number}" for number in range(20)], "truth": truth * 1.0}
        row |= {"scores": scores.ravel(), "estimates": scores.argmax(axis=1) * 1.0}
        row |= {"bag_ids": [f"{row['fold']}-{bag}" for bag in range(40)]}
        row["value"] = measure_result(row, "bag")
    page = opened(rows)
    assert "95% interval" in page.locator("main strong").first.inner_text()
    for size in (LAPTOP, PHONE):
        page.set_viewport_size(size)
        assert page.locator("#predictions .scroll").evaluate("box => box.scrollWidth - box.clientWidth") <= 1
    assert len(set(page.locator("#predictions .columns span").all_inner_texts())) == 20


def test_a_gain_on_one_dataset_has_error_bars(opened, shelf):
    rows = shelf.rows(methods=["NSK", "NSK+SMILe10", "NSK+SMILe25"], metrics=["mae"], target="regression")
    chart = opened(rows).locator("#resampling figure")
    assert "intervals of the paired difference" in chart.inner_text()
    upright = "paths => paths.map(path => path.getBBox()).filter(box => !box.width && box.height > 5).length"
    assert chart.locator("path[style*='stroke-width: 2']").evaluate_all(upright) == 2
