"""The examples in the package's docstrings run as they are printed."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FILES = [*ROOT.glob("milpipe/**/*.py"), *ROOT.glob("flows/*.py")]


def module_name(file):
    parts = [part for part in file.relative_to(ROOT).with_suffix("").parts if part not in ("milpipe", "__init__")]
    return ".".join(["milpipe", *parts])


@pytest.mark.parametrize("name", sorted(module_name(file) for file in FILES if b">>> " in file.read_bytes()))
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(import_module(name), optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert outcome.attempted and not outcome.failed
