"""Which study a file or a name stands for, through edits, moves, copies and merges."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from milpipe import Catalog, InputError
from milpipe.cli.app import app
from milpipe.engine.planning.plan import Plan
from milpipe.engine.sweep import run_directly

STUDY = """
datasets: [{path: data.csv, features: [a, b, c]}]
methods: [Minimax, Pooled]
folds: {outer: 3, inner: 2}
trials: 1
metrics: auc
"""


@pytest.fixture
def run(lab, cluster, monkeypatch):
    """Write liver/ and lung/, whose studies are equal but for their data, and return a function that runs a study."""
    monkeypatch.chdir(lab.root)
    for organ in ("liver", "lung"):
        Path(organ).mkdir()
        Path(organ, "study.yaml").write_text(STUDY)
        shutil.copy("toy.csv", f"{organ}/data.csv")
        lab.bags.reverse()
        lab.bags[0], lab.bags[1] = lab.bags[1], lab.bags[0]
        lab.save()

    def run(study, catalog="results", **options):
        plan = Plan(study, catalog, **options)
        run_directly(plan, cluster)
        return [row["value"] for row in plan.summary()]

    return run


def figures(study, catalog="results"):
    found = Catalog(catalog).metrics(study)
    assert set(found.status) == {"ok"}
    return found.value.tolist()


def names(catalog="results"):
    return sorted(set(Catalog(catalog).runs().study))


def test_files_of_one_name_are_two_studies(run):
    liver, lung = run("liver/study.yaml"), run("lung/study.yaml")
    assert liver != lung and names() == ["liver/study", "lung/study"]
    assert (figures("liver/study.yaml"), figures("liver/study"), figures(None)) == (liver, liver, lung)
    assert Catalog("results").query("FROM metrics WHERE study = 'liver/study'").value.tolist() == liver
    for command in (["results"], ["compare"], ["catalog", "status"], ["report"]):
        with pytest.raises(InputError, match="liver/study or lung/study"):
            CliRunner().invoke(app, [*command, "study", "--catalog", "results"], catch_exceptions=False)
    assert f"{liver[0]:.3f}" in CliRunner().invoke(app, ["compare", "liver/study.yaml", "--catalog", "results"]).stdout
    shutil.rmtree("liver")
    assert figures("liver/study.yaml") == liver


def test_a_file_that_was_never_run_does_not_get_its_namesakes_figures(run):
    run("lung/study.yaml")
    for name in ("liver/study.yaml", "kidney/study.yaml"):
        with pytest.raises(InputError, match=r"has not been run|Unknown study"):
            figures(name)


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_project_moves_with_its_catalog(run, relocate):
    before = run("liver/study.yaml", "liver/results")
    relocate("liver", "moved")
    assert figures("moved/study.yaml", "moved/results") == before
    Path("moved/study.yaml").write_text(STUDY + "seed: 1")
    assert set(Catalog("moved/results").metrics().status) == {"outdated"}
    run("moved/study.yaml", "moved/results")
    assert names("moved/results") == ["study"]


def test_a_study_moves_without_its_catalog_and_another_takes_its_place(run):
    liver = run("liver/study.yaml")
    shutil.move("liver", "archive")
    assert figures("archive/study.yaml") == run("archive/study.yaml") == liver and names() == ["study"]
    shutil.move("lung", "liver")
    assert run("liver/study.yaml") != liver
    assert figures("archive/study.yaml") == liver and names() == ["archive/study", "liver/study"]


def test_the_parts_from_two_machines_merge_into_one_study(run):
    whole = run("liver/study.yaml", "whole")
    shutil.copytree("liver", "remote")
    run("liver/study.yaml", "liver/results", methods=["Minimax"])
    run("remote/study.yaml", "elsewhere/results", methods=["Pooled"])
    for _ in range(2):
        Catalog("liver/results").merge("elsewhere/results")
    assert names("liver/results") == ["study"] and len(Catalog("liver/results").runs()) == 3
    for study in (None, "liver/study.yaml", "remote/study.yaml"):
        assert sorted(figures(study, "liver/results")) == sorted(whole)


def test_merged_namesakes_stay_apart(run):
    liver, lung = run("liver/study.yaml", "liver/results"), run("lung/study.yaml", "lung/results")
    shutil.move("lung/results", "liver/from-lung")  # where its own way to its file now leads to the liver's
    for _ in range(2):
        Catalog("liver/results").merge("liver/from-lung")
    assert names("liver/results") == ["liver/study", "lung/study"]
    assert [figures(f"{organ}/study.yaml", "liver/results") for organ in ("liver", "lung")] == [liver, lung]
