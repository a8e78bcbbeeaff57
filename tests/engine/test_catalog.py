import csv
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from milpipe import InputError
from milpipe.cli.app import app


def results(lab, *arguments, form="json"):
    command = ["results", "--catalog", str(lab.root / "catalog"), "--format", form, *arguments]
    out = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    return json.loads(out) if form == "json" else out


@pytest.mark.parametrize("aggregate", ["folds", "pooled"])
def test_figures_can_be_recomputed_from_the_stored_scores(lab, aggregate):
    folds = {"outer": 3, "inner": 2, "repeats": 2}
    lab.study(dataset={"instance_label": "witness"}, metrics=["auc"], aggregate=aggregate, folds=folds)
    rows = lab.run()
    parts = [[row] for row in rows] if aggregate == "folds" else [rows[:3], rows[3:]]
    assert sorted(bag for row in rows[:3] for bag in row["bag_ids"]) == [f"{i:03}" for i in range(36)]
    for figure, prefix in zip(results(lab), ("", "instance_"), strict=True):
        columns = (f"{prefix}is_positive", f"{prefix}scores")
        values = [roc_auc_score(*(np.concatenate([row[name] for row in part]) for name in columns)) for part in parts]
        assert (figure["value"], figure["std"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)))


def test_a_cell_with_a_missing_fold_is_marked_and_not_averaged(lab):
    lab.study(metrics=["auc"])
    rows = lab.run()
    for file in (lab.root / "catalog/results").iterdir():
        file.unlink()
    lab.plan().catalog.add_results(rows[:2])
    (figure,) = results(lab)
    assert (figure["value"], figure["status"], figure["note"]) == (None, "incomplete", "2 of 3 folds are done")


def test_superseded_results_need_history_and_narrowing_supersedes_nothing(lab):
    lab.study(["NSK", "EMD"], metrics=["auc"])
    lab.run(methods=["EMD"])
    lab.run(methods=["NSK"])
    assert [(row["method"], row["status"]) for row in results(lab)] == [("NSK", "ok"), ("EMD", "ok")]
    lab.study(["NSK", "EMD"], metrics=["auc"], seed=1)
    lab.run(methods=["EMD"])
    assert [row["method"] for row in results(lab, "study.yaml")] == ["EMD"]
    assert [row["method"] for row in results(lab, "--history")] == ["EMD", "NSK", "EMD"]
    with pytest.raises(InputError, match="Did you mean 'study'"):
        results(lab, "stdy")


def test_names_stay_text_in_every_format(lab):
    lab.study([{"name": "NSK", "label": "[bold]50%_a&b\x1b"}], {"name": "=1+1"}, metrics=["auc"])
    lab.run()
    header, line = csv.reader(io.StringIO(results(lab, form="csv")))
    assert header[:5] == ["dataset", "method", "level", "metric", "value"]
    assert line[0] == "'=1+1"
    assert results(lab)[0]["dataset"] == "=1+1"
    assert r"{[}bold]50\%\_a\&b" in results(lab, form="latex")
    assert "[bold]50%_a&b " in results(lab, form="table")


def test_a_newer_format_is_refused_and_not_taken_for_damage(lab):
    lab.study()
    lab.run()
    file = next((lab.root / "catalog/results").iterdir())
    pq.write_table(pq.read_table(file).replace_schema_metadata({"milpipe.catalog": "2"}), file)
    with pytest.raises(InputError, match="catalog format 2"):
        results(lab)
