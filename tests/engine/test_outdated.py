"""Figures are marked when an edit has outdated them, or when a run left part of the study out."""

import json
import os

import numpy as np
import pytest
from typer.testing import CliRunner

from milpipe import Catalog, InputError, versions
from milpipe.cli.app import app
from milpipe.models import fit_winner

OWN = "from milpipe.kernels import MinimaxKernel\nclass Own(MinimaxKernel):\n    width = 1\n"
METHODS = ["Minimax", "Pooled", "outdating.Own"]


@pytest.fixture
def study(lab):
    """Return a function that writes the study, with changes."""
    (lab.root / "outdating.py").write_text(OWN)
    return lambda methods=METHODS, **keys: lab.study(methods, **{"trials": 1, "metrics": ["auc"]} | keys)


def statuses(lab, **options):
    return Catalog(lab.root / "catalog", **options).metrics().status.tolist()


def command(lab, *arguments):
    arguments = [*map(str, arguments), "--catalog", str(lab.root / "catalog")]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_an_edit_outdates_the_figures_that_it_would_change(lab, study, monkeypatch):
    study()
    lab.run()
    os.utime(lab.root / "toy.csv")
    (lab.root / "outdating.py").write_text(f"# a comment\n{OWN}")
    study(time_limit=1000)
    assert statuses(lab) == ["ok"] * 3
    study([{"name": "Minimax", "params": {"C": 3}}, *METHODS[1:]])
    assert statuses(lab) == ["outdated", "ok", "ok"]
    study([METHODS[0], METHODS[2], "EMD"])
    assert statuses(lab) == ["ok", "ok", "incomplete", "outdated"]
    study(metrics=["auc", "f1"])
    assert statuses(lab) == ["ok", "incomplete"] * 3
    for keys in ({"seed": 1}, {"dataset": {"positive": 0}}, {"methods": ["Minmax"]}):
        study(**keys)
        assert statuses(lab) == ["outdated"] * 3
    study()
    with monkeypatch.context() as patch:
        patch.setattr(versions, "SOLVERS_VERSION", 0)
        assert statuses(lab) == ["outdated"] * 3
    (lab.root / "outdating.py").write_text(OWN.replace("1", "2"))
    assert statuses(lab) == ["ok", "ok", "outdated"]
    lab.bags[0][0, 0] += 1
    lab.save()
    assert (statuses(lab), statuses(lab, as_run=True)) == (["outdated"] * 3, ["ok"] * 3)
    lab.run()
    assert statuses(lab) == ["ok"] * 3
    for name in ("toy.csv", "outdating.py", "study.yaml"):  # what is not here cannot be compared
        (lab.root / name).unlink()
        assert statuses(lab) == ["ok"] * 3


def test_outdated_figures_keep_their_values_and_are_never_ranked(lab, study):
    study()
    lab.run()
    catalog = Catalog(lab.root / "catalog")
    before = catalog.metrics().value.tolist()
    file = study([{"name": "Minimax", "params": {"C": 3}}, *METHODS[1:]])
    assert [row["value"] for row in json.loads(command(lab, "results", file, "--format", "json"))] == before
    for flags in ([], ["--pivot"]):
        assert f"outdated: {before[0]:.3f}" in command(lab, "results", *flags)
    assert np.isnan(catalog.pivot().Minimax.toy) and sorted(catalog.compare().methods) == METHODS[1:]
    assert "Outdated, and not ranked (1 figure)" in command(lab, "compare")
    assert "for testing 3 pairs" in command(lab, "compare", "--as-run")
    assert catalog.query("SELECT DISTINCT method FROM folds WHERE status = 'outdated'").method.tolist() == ["Minimax"]
    assert "6 of 9 results done (66%), 0 failed, 0 pending, 3 outdated" in command(lab, "catalog", "status")
    catalog.report(lab.root / "report.html")
    assert all(text in (lab.root / "report.html").read_text() for text in ("3 outdated", "for testing 1 pair,"))
    with pytest.raises(InputError, match="no current results of Minimax"):
        fit_winner(file, catalog=catalog.root)


def test_a_study_run_in_part_is_incomplete_until_the_rest_is_run(lab, study):
    sources = [{"path": "toy.csv", "name": name, "features": ["a", "b"]} for name in ("one", "two")]
    study(METHODS[:2], datasets=sources)
    lab.run(methods=["Pooled"], datasets=["one"])
    assert statuses(lab) == statuses(lab, as_run=True) == ["incomplete", "ok", "incomplete", "incomplete"]
    for arguments in (["results"], ["results", "--pivot"], ["catalog", "status"]):
        assert "is incomplete" in command(lab, *arguments)
    command(lab, "report", "-o", lab.root / "report.html")
    assert '"alert">incomplete' in (lab.root / "report.html").read_text()
    lab.run(methods=["Minimax"])
    assert statuses(lab) == ["ok", "ok", "ok", "incomplete"]
    lab.bags[0][0, 0] += 1
    lab.save()
    lab.run(methods=["Pooled"], datasets=["one"])
    assert statuses(lab) == ["incomplete", "ok", "outdated", "incomplete"]
