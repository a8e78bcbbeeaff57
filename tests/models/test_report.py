"""`milpipe fit --report`, and the paragraph for a methods section."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from milpipe import fit_model, load_dataset, load_model, write_report
from milpipe.errors import InputError

QUICK = {"name": "NSK", "params": {"C": 100, "gamma": "auto"}}


def headings(page):
    return re.findall(r"<h[23]>(.*?)</h[23]>", page)


@pytest.mark.parametrize(
    "label, chart",
    [
        ("outcome --positive active", "Calibration"),
        ("kind", "ROC curve"),
        ("has_b,has_any", "Precision and recall"),
        ("value", "Residuals"),
    ],
)
def test_the_page_shows_the_printed_figures_for_every_target(toy, command, label, chart):
    toy.write("t.csv", rows=[row | {"mol": f"<i>{row['mol']}", "site": row["series"] % 2} for row in toy.rows()])
    command(f"fit t.csv --bag mol --features u,v,w --label {label} --method NSK --trials 2 -o m --report r.html")
    page, model = Path("r.html").read_text(), load_model("m")
    assert {"Estimate", chart, "Sites", "Errors", "Permutation importance", "Methods"} <= set(headings(page))
    assert all(f"{found.low:.3f} to" in page for metric, found in model.estimate.items() if metric in ("auc", "r2"))
    assert "one of 2 parameter settings" in page and "<i>0" not in page
    with pytest.raises(InputError, match="held-out predictions"):
        write_report(model, "again.html")


def test_survival_gets_kaplan_meier_curves_and_no_errors(toy, command):
    toy.write("t.csv", rows=[row | {"died": int(row["code"] > 0)} for row in toy.rows()])
    command(
        "fit t.csv --bag mol --features u,v,w --time value --event died --method NSK --trials 2 -o m --report r.html"
    )
    found = headings(Path("r.html").read_text())
    assert "Survival by predicted risk" in found and not {"Errors", "ROC curve"} & set(found)


def test_slides_get_heatmaps_and_the_surest_mistake_comes_first(tmp_path):
    slides = load_dataset("slides", n_bags=20, min_size=20, max_size=30, n_features=8)
    model = fit_model(replace(slides, groups=None), {"name": "Pooled", "trials": 2}, folds=2)
    write_report(model, tmp_path / "r.html", slides)
    page, table = (tmp_path / "r.html").read_text(), model.held_out.table().to_pandas()
    assert page.count("held-out score. Truth") == 4
    wrong = table[table.truth != table.prediction]
    listed = re.findall(r'<tr><td class="name">(\d+)</td>', page.split("<h2>Errors")[1])
    assert listed == wrong.bag[(wrong.truth - wrong.probability).abs().sort_values(ascending=False).index].tolist()


def test_the_paragraph_follows_the_protocol(toy):
    def paragraph(data, method=QUICK, **options):
        return fit_model(data, method, **options).procedure

    data = toy.dataset("binary")
    text = paragraph(replace(data, groups=toy.groups), folds=4, scale="dataset", threshold="tuned", inner_folds=3)
    for phrase in ("4-fold", "(16 in all)", "including the test folds", "inner 3-fold", "chose the decision threshold"):
        assert phrase in text
    text = paragraph(replace(data, split=np.where(np.arange(48) < 36, "train", "test")))
    assert "trained on 36 bags" in text and "test set of 12" in text and "Nadeau" not in text
    text = paragraph(data, folds=0)
    assert "not estimated" in text and "interval" not in text and "as independent" in text


def test_a_report_without_folds_is_refused_before_the_fit(command):
    with pytest.raises(InputError, match="--folds 2 or more"):
        command("fit missing.csv --folds 0 -o m --report r.html")
