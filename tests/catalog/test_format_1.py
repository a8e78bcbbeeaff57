"""Catalogs of format 1, from the archive of the first release."""

import json
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from milpipe import Catalog, InputError
from milpipe.catalog.storage import parts
from milpipe.catalog.storage.schema import RESULTS
from milpipe.engine.planning.plan import Plan


@pytest.fixture
def project(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "released/a6361ae.tar.xz") as archive:
        archive.extractall(tmp_path, [one for one in archive if not one.name.endswith(".model")], filter="data")
    monkeypatch.chdir(tmp_path)
    return Catalog("catalog")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.parquet")}


def test_every_target_gets_todays_columns(project):
    seen = set()
    for file in parts.listing(project.root / "results"):
        for old, new in zip(pq.read_table(file).to_pylist(), parts.read(file, RESULTS).to_pylist(), strict=True):
            expected = {name: old[name] for name in ("truth", "estimates", "classes")}
            expected["thresholds"] = json.loads(old["details"] or "{}").get("thresholds")
            if old["target"] == "binary":
                expected = {"truth": old["is_positive"], "estimates": old["predicted"], "classes": [None, "active"]}
                expected["thresholds"] = None if old["threshold"] is None else [old["threshold"]]
            assert {name: new[name] for name in expected} == expected
            seen.add((old["target"], expected["thresholds"] is not None))
    assert {("binary", True), ("multilabel", True), ("multiclass", False), ("regression", False)} <= seen


def test_reading_changes_no_file_and_pooled_figures_come_out_the_same(project):
    before, pooled = contents(project.root), project.metrics("pooled")
    project.query("FROM predictions")
    assert contents(project.root) == before
    parts.remove(parts.listing(project.root / "pooled"))
    assert project.metrics("pooled").equals(pooled)


def test_a_file_cannot_vouch_for_figures_that_did_not_record_it(project):
    by_name, by_file = project.metrics("kinds"), project.metrics("kinds.yaml")
    assert (set(by_name.status), set(by_file.status)) == ({"ok"}, {"outdated"})
    assert by_file.value.equals(by_name.value)
    assert Catalog("catalog", as_run=True).metrics("kinds.yaml").equals(by_name)
    Path("other").mkdir()
    Path("other/kinds.yaml").write_text("{datasets: musk1, methods: NSK}")
    with pytest.raises(InputError, match="has not been run"):
        project.metrics("other/kinds.yaml")


@pytest.mark.parametrize("study", ["kinds.yaml", "asking.yaml"])
def test_a_report_of_nothing_but_outdated_figures_shows_them_and_ranks_none(project, study):
    project.report("report.html", study)
    page = Path("report.html").read_text()
    assert f"outdated: {project.metrics(study).value[0]:.3f}" in page and 'id="ranking"' not in page


def test_a_new_run_continues_the_old_study(project):
    before = project.metrics("kinds").value.tolist()
    Plan("kinds.yaml", "catalog").record()
    assert sorted(set(project.runs().study)) == ["asking", "kinds", "pooled"]
    assert project.metrics("kinds.yaml", history=True).value.dropna().tolist() == before
