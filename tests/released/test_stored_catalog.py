"""A catalog that commit a6361ae wrote opens with the same figures."""

import json
import shutil

import pytest

from milpipe import Catalog

from .write_files import VIEWS


def in_order(rows, columns):
    def rounded(value):
        if isinstance(value, list):
            return [rounded(item) for item in value]
        return round(float(value), 9) if isinstance(value, int | float) else value

    return sorted(([rounded(row[column]) for column in columns] for row in rows), key=repr)


@pytest.mark.parametrize("step", ["opened", "compacted", "merged"])
def test_every_view_has_the_same_rows(release, step, tmp_path):
    catalog = Catalog(shutil.copytree(release.folder / "catalog", tmp_path / "catalog"))
    if step == "compacted":
        catalog.compact()
    elif step == "merged":
        catalog = Catalog(tmp_path / "mine")
        catalog.merge(tmp_path / "catalog")
    for view in VIEWS:
        expected = release.figures["catalog"][view]
        found = json.loads(catalog.query(f"FROM {view}").to_json(orient="records", double_precision=15))
        assert in_order(found, expected[0]) == in_order(expected, expected[0]), view


@pytest.mark.parametrize("study", ["kinds", "pooled", "asking"])
def test_its_studies_can_be_reported(release, study, tmp_path):
    Catalog(release.folder / "catalog").report(tmp_path / "report.html", study)
    assert ("MI-SVM" if study == "pooled" else "NSK") in (tmp_path / "report.html").read_text()
