"""The approximate views of `auto`, as commit a6361ae stored and fitted them."""

import json
import tarfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from milpipe import load_model

from .write_approximate_auto import figures_of, fitted_model


@pytest.mark.parametrize("origin", ["as-released", "saved-again", "fitted-again"])
def test_approximate_views(origin, tmp_path):
    with tarfile.open(Path(__file__).with_name("a6361ae-approximate-auto.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "figures.json").read_text())
    assert all(f"  {view}" in expected["account"] for view in ("NSK-Nystroem", "NSK-RFF", "Sliced-EMD"))

    model = fitted_model(instance_views="all") if origin == "fitted-again" else load_model(tmp_path / "auto.model")
    if origin == "saved-again":
        model.save(tmp_path / "again.model")
        model = load_model(tmp_path / "again.model")
    found = figures_of(model)
    tolerance = 2e-3 if origin == "fitted-again" else 1e-4  # Bags of this size are multiplied in float32.
    assert_allclose(found["bags"], expected["bags"], atol=tolerance)
    assert_allclose(found["instances"], expected["instances"], atol=tolerance)
    if origin != "fitted-again":
        assert found["account"] == expected["account"]
