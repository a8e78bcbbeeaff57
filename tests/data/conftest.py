import os
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch, tmp_path):
    """An empty cache, and a mirror that is an empty folder."""
    monkeypatch.setenv("MILPIPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MILPIPE_MIRROR", (tmp_path / "mirror").as_uri())


@pytest.fixture
def outside():
    """The folder that holds raw/, formats/ and reference/."""
    if not os.environ.get("MILPIPE_DATA"):
        pytest.skip("MILPIPE_DATA is not set, so the published datasets are not at hand")
    folder = Path(os.environ["MILPIPE_DATA"]).parent
    if not (folder / "reference").is_dir():
        pytest.skip("there is no reference/ folder beside MILPIPE_DATA")
    return folder


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def contents():
    """Bags as plain lists by id, for comparing with literals."""

    def contents(dataset):
        dense = (bag.toarray() if sparse.issparse(bag) else np.asarray(bag) for bag in dataset.bags)
        return [(name, bag.tolist()) for name, bag in zip(dataset.bags.ids.tolist(), dense, strict=True)]

    return contents
