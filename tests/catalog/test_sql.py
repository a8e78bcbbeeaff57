"""A query reads the catalog and local files, and can write nothing."""

import contextlib

import pandas as pd
import pytest

from milpipe import Catalog, InputError


@pytest.fixture
def catalog(shelf, tmp_path, monkeypatch):
    shelf.add(shelf.rows())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    sizes = pd.DataFrame({"dataset": ["musk1", "sizes.csv"], "bags": [92, 0]})
    sizes.to_csv("sizes.csv", index=False)
    sizes.to_csv("it's é.csv.gz", index=False)
    sizes.to_parquet("sizes.parquet")
    sizes.to_json("sizes.json", orient="records")
    return Catalog(shelf.root)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "source",
    [
        *("'sizes.csv'", '"sizes.parquet"', "sizes.csv", "'~/sizes.json'", "'*.parquet'", "'it''s é.csv.gz'"),
        *("read_csv('./sizes.csv', header = true)", "read_parquet(['sizes.parquet'])", "read_csv(?)"),
        "'sizes.csv' AS one NATURAL JOIN 'sizes.parquet'",
    ],
)
def test_a_query_can_join_local_files(catalog, source):
    sql = f"SELECT DISTINCT bags FROM {source} JOIN metrics USING (dataset)"
    assert catalog.query(sql, ["sizes.csv"] if "?" in source else []).bags.tolist() == [92]


def test_a_files_name_stays_as_it_is_where_it_is_a_value(catalog):
    assert catalog.query("SELECT bags FROM 'sizes.csv' WHERE dataset = 'sizes.csv'").bags.tolist() == [0]


@pytest.mark.parametrize(
    "target", ["sizes.csv", "catalog/results/new.parquet", "readonly://{}/sizes.csv", "readonly://new"]
)
@pytest.mark.parametrize(
    "statement",
    [
        "COPY (PIVOT metrics ON metric USING first(value)) TO '{}'",
        "COPY (FROM 'sizes.csv') TO '{}' (USE_TMP_FILE false)",
        "COPY metrics TO '{}' (PARTITION_BY method, OVERWRITE)",
        "EXPLAIN ANALYZE COPY metrics TO '{}'",
        "EXPORT DATABASE '{}'",
        "ATTACH '{}' AS other (TYPE duckdb); CREATE TABLE other.copy AS FROM metrics",
        "FROM enable_logging(storage = 'file', storage_path = '{}')",
        "SET enable_external_access = true; COPY metrics TO '{}'",
        "INSTALL '{}'",
    ],
)
def test_no_statement_writes_a_file(catalog, tmp_path, statement, target):
    before = contents(tmp_path)
    with pytest.raises(InputError):
        catalog.query(statement.format(target.format(tmp_path)))
    assert contents(tmp_path) == before


def test_no_statement_changes_what_the_next_one_sees(catalog):
    before = catalog.query("FROM folds")
    for statement in ("DROP VIEW folds", "DELETE FROM folds", "CREATE OR REPLACE VIEW folds AS SELECT 1"):
        with contextlib.suppress(InputError):
            catalog.query(statement)
    assert catalog.query("FROM folds").equals(before)


def test_views_can_be_listed_described_and_pivoted(catalog):
    assert len(catalog.query("SHOW TABLES")) >= 12
    assert "chosen" in catalog.query("DESCRIBE trials").column_name.tolist()
    assert "NSK" in catalog.query("PIVOT metrics ON method USING first(value) GROUP BY level")
    for sql, message in [("", "Give a query"), ("FROM metric", "views are"), ("FROM 'absent.csv'", "absent.csv")]:
        with pytest.raises(InputError, match=message):
            catalog.query(sql)
