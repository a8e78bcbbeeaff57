"""Predicting for a folder of slides, and the files that the commands write."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from milpipe import InputError, load_model

METHOD = "--method NSK --param gamma=auto --param C=10 --folds 0"


def table(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.fixture
def slides(command):
    """24 slides of 12 cases, of which two have no label. Tile 3 of a positive case's second slide stands out."""
    Path("slides").mkdir()
    random, rows = np.random.default_rng(0), []
    for number in range(24):
        case, tiles = number // 2, random.normal(size=(5, 3)) / 4
        tiles[3] += 5 * (case % 2) * (number % 2)
        np.save(f"slides/s{number}.npy", tiles)
        rows.append({"slide_id": f"s{number}", "case_id": f"c{case}", "label": case % 2 if case > 1 else "NA"})
    labels = pd.DataFrame(rows)
    labels.to_csv("labels.csv", index=False)
    return labels


def test_unlabelled_bags_are_predicted_but_neither_trained_on_nor_scored(slides, command, logged):
    command(f"fit slides --labels labels.csv {METHOD} -o m")
    assert "4 of 24 bags have no label" in logged.text and "to 20 bags" in logged.text
    slides[:20].assign(label="<4").to_csv("slides/some.csv", index=False)
    for flags in ("", "--labels labels.csv"):
        assert sorted(row["bag"] for row in table(command(f"predict m slides {flags}"))) == sorted(slides.slide_id)
    command("score m slides --labels labels.csv --resamples 2")
    assert "20 bags. The 95% intervals come from resampling the 10 groups" in logged.text


def test_a_model_of_joined_slides_needs_to_know_how_to_join_them(slides, command):
    command(f"fit slides --labels labels.csv --bag case_id {METHOD} -o m")
    slides.drop(columns="case_id").to_csv("no-cases.csv", index=False)
    for line in ("predict m slides", "predict m slides --labels no-cases.csv", "score m slides --labels no-cases.csv"):
        with pytest.raises(InputError, match=r"join all the files of one 'case_id'.*--bag slide_id"):
            command(line)
    assert len(table(command("predict m slides --bag slide_id"))) == 24
    slides.drop(columns="label").to_csv("cases.csv", index=False)
    rows = table(command("predict m slides --labels cases.csv --key-instances --instances tiles.csv"))
    assert [(row["key_instance"], row["key_position"]) for row in rows[1::2]] == [
        (f"s{n}", "3") for n in range(3, 24, 4)
    ]
    assert pd.read_csv("tiles.csv").position.tolist() == list(range(5)) * 24


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_outputs_in_a_folder_are_not_its_label_table(slides, command, suffix):
    command(f"fit slides --labels labels.csv {METHOD} -o m")
    for _ in range(2):
        command(f"predict m slides -o slides/p.{suffix} --instances slides/i.{suffix} --overwrite")
    command("data convert slides -o slides/all.parquet")
    with pytest.raises(InputError, match="has no labels"):
        command(f"fit slides {METHOD} -o other")
    Path("labels.csv").rename("slides/labels.csv")
    command(f"fit slides {METHOD} -o other")
    assert load_model("other").target.classes.tolist() == [0, 1]


@pytest.mark.parametrize(
    "line",
    [
        "predict m slides -o slides/labels.csv",
        "predict m slides --labels labels.csv -o slides/labels.csv",
        "predict m slides --labels labels.csv --instances link.csv",
        f"fit slides {METHOD} -o slides/s3.npy",
        "fit slides --method mine.Mine -o mine.py",
        f"fit slides {METHOD} -o other --predictions slides/labels.csv",
        "kernel slides -o slides",
        "kernel slides --kernel mine.Mine -o mine.py",
        "fit --from study.yaml -o study.yaml",
        "fit --from study.yaml -o slides/labels.csv",
    ],
)
def test_overwrite_never_replaces_an_input(slides, command, line):
    slides.to_csv("slides/labels.csv", index=False)
    Path("link.csv").hardlink_to("labels.csv")
    Path("mine.py").write_text("class Mine: ...\n")
    Path("study.yaml").write_text("datasets: [slides]\nmethods: [NSK]\n")
    command(f"fit slides {METHOD} -o m")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(InputError, match="is an input"):
        command(f"{line} --overwrite")
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_workbook_keeps_ids_as_text_and_other_suffixes_are_refused(slides, command):
    command(f"fit slides --labels labels.csv {METHOD} -o m")
    ids = ["007", "=1+1", "#N/A", "1e3"]
    pd.DataFrame({"bag": ids, "a": 0.5, "b": 1, "c": 2}).to_csv("new.csv", index=False)
    command("predict m new.csv -o p.xlsx")
    header, *rows = openpyxl.load_workbook("p.xlsx").active.rows
    assert [cell.value for cell in header] == ["bag", "prediction", "score", "probability", "unfamiliar"]
    assert [(row[0].value, row[0].data_type) for row in rows] == [(name, "s") for name in ids]
    assert rows[0][2].value == pytest.approx(float(table(command("predict m new.csv"))[0]["score"]))
    with pytest.raises(InputError, match=r"must end in \.csv"):
        command("predict m new.csv --instances tiles.csv -o p.json")
    assert not Path("tiles.csv").exists()


def test_a_study_groups_subjects_and_leaves_out_unlabelled_bags(slides, command, logged):
    study = "datasets: [{path: slides, labels: labels.csv%s}]\nmethods: [NSK]\nfolds: {outer: 2, inner: 2}\n"
    Path("study.yaml").write_text(study % ", group: none")
    command("plan study.yaml")
    assert "4 of 24 bags have no label" in logged.text and "grouped" not in logged.text
    Path("study.yaml").write_text(study % "")
    command("plan study.yaml")
    assert "grouped by column 'case_id'" in logged.text
