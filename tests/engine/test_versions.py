"""A change to the numerical code reaches the key of every result."""

import pkgutil
from importlib import import_module

import pytest

from milpipe import kernels, versions
from milpipe.kernels.tables.base import Table


def descendants(kind):
    return [one for child in kind.__subclasses__() for one in (child, *descendants(child))]


@pytest.mark.parametrize("name", [name for name in vars(versions) if name.isupper()])
def test_raising_a_version_changes_every_results_key(lab, monkeypatch, name):
    lab.study(["NSK", "APR", "NSK+Bagging3"], mmd_test=True)
    before = {cell["key"] for cell in lab.plan().cells}
    monkeypatch.setattr(versions, name, getattr(versions, name) + 1)
    assert before.isdisjoint(cell["key"] for cell in lab.plan().cells)


def test_no_table_has_a_version_that_results_would_not_see():
    for module in pkgutil.walk_packages(kernels.__path__, "milpipe.kernels."):
        if ".cuda." not in module.name:
            import_module(module.name)
    tables = [table for table in descendants(Table) if table.__module__.startswith("milpipe.")]
    assert len(tables) > 5 and Table.version == versions.TABLES_VERSION
    assert [table for table in tables if "version" in vars(table)] == [], (
        "raise milpipe.versions.TABLES_VERSION instead"
    )
