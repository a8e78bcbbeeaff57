"""`milpipe data`."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from typer.testing import CliRunner

from milpipe import Bags, Dataset, InputError, load_dataset, read_bags
from milpipe.cli.data import app
from milpipe.data.summary import summarise

TABLE = "mol,active,note,u,v,flat\n[b]a,1,x,1,2,7\n[b]a,1,x,3,4,7\nb,0,x,3,4,7\nb,0,x,1,2,7\nc,0,x,5,6,7\n"
FLAGS = ["--bag", "mol", "--label", "active", "--ignore", "note"]


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def facts(*arguments):
    return dict(re.split(r"\s{2,}", line, maxsplit=1) for line in run("info", *arguments).splitlines())


def test_list():
    assert re.search(r"musk1 +musk +92 +476 +166 +bundled", run("list"))
    assert re.search(r"flower .* no known source", run("list"))


def test_info(write):
    found = facts(write(TABLE), *FLAGS)
    assert found["Labels"] == "0 × 2, 1 × 1"
    assert (found["Columns, features"], found["Columns, ignored"]) == ("'u', 'v', 'flat'", "'note'")
    assert (found["Constant features"], found["Duplicate instances"]) == ("1: 'flat'", "2")
    assert found["Duplicate bags"] == "1: '[b]a' = 'b'"


def test_info_on_sparse_bags(write):
    found = facts(write("0:a:1 1:1 3:2\n1:a:1 1:1\n2:b:0 1:1\n", "s.svm"))
    assert (found["Constant features"], found["Duplicate instances"]) == ("2: 'f1', 'f2'", "1")


@settings(max_examples=25)
@given(
    st.lists(
        arrays(float, st.tuples(st.integers(1, 2), st.just(2)), elements=st.sampled_from([0, -0.0, 1])), min_size=1
    )
)
def test_duplicates_are_counted_as_by_sets(bags):
    rows = [sorted(map(tuple, bag)) for bag in bags]
    expected = [sum(map(len, rows)) - len(set().union(*rows)), len(rows) - len(set(map(tuple, rows)))]
    for kind in (np.asarray, sparse.csr_array):
        found = summarise(Dataset(Bags.from_list(list(map(kind, bags)))))
        assert [int(found[f"Duplicate {what}"].split(":")[0]) for what in ("instances", "bags")] == expected


def test_info_cites_a_named_dataset_and_refuses_a_group():
    assert "Dietterich" in facts("musk1")["Cite"]
    with pytest.raises(InputError, match="is a group"):
        run("info", "musk")


def test_fetch_prints_the_files():
    assert [line[-9:] for line in run("fetch", "musk").splitlines()] == ["musk1.npz", "musk2.npz"]


@pytest.mark.parametrize("name", ["out.zarr", "out.parquet"])
def test_convert_keeps_the_bags_and_overwrites_only_on_request(name, write, tmp_path, contents):
    command = ["convert", path := write(TABLE), *FLAGS, "-o", tmp_path / name]
    run(*command)
    assert contents(read_bags(tmp_path / name)) == contents(read_bags(path, bag="mol", label="active", ignore="note"))
    with pytest.raises(InputError, match="--overwrite"):
        run(*command)
    run(*command, "--overwrite", "--ignore", "flat")
    assert read_bags(tmp_path / name).feature_names == ("u", "v")


def test_a_generator_is_listed_described_and_converted(tmp_path, contents):
    assert re.search(r"nmi-gen +100 +5 +generated", run("list"))
    flags = ["--generate", "pi=0.5", "--generate", "n_bags=12"]
    assert "gamma=0.6667 pi=0.5" in facts("mi-gen", *flags)["Parameters"]
    run("convert", "mi-gen", *flags, "-o", tmp_path / "out.parquet")
    saved, made = read_bags(tmp_path / "out.parquet"), load_dataset("mi-gen", pi=0.5, n_bags=12)
    assert (contents(saved), saved.instance_y.tolist()) == (contents(made), made.instance_y.tolist())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("info mi-gen --generate pi", "takes NAME=VALUE"),
        ("info mi-gen --generate pi=1 --generate pi=0.5", "twice"),
        ("info musk1 --generate seed=1", "takes no parameters"),
        ("fetch gmil", "has no files"),
    ],
)
def test_a_misused_generator(arguments, message):
    with pytest.raises(InputError, match=message):
        run(*arguments.split())


@pytest.mark.parametrize("name", ["out.zarr", "out.parquet"])
def test_convert_keeps_the_target_the_positive_class_the_answers_and_unlabelled_bags(name, write, tmp_path):
    rows = "".join(f"{n},{'NA' if n == 7 else 1 + n // 2 % 2},{n // 2 % 2},{n // 2}\n" for n in range(60))
    flags = ["--target", "binary", "--positive", "1", "--group", "none", "--features", "copy,code"]
    run("convert", write("bag,label,copy,code\n" + rows), *flags, "-o", tmp_path / name)
    dataset = read_bags(tmp_path / name)
    assert (dataset.target, dataset.positive, dataset.groups, len(dataset.bags)) == ("binary", "1", None, 59)
    assert facts(tmp_path / name)["Unlabelled bags"].startswith("1,")
    assert read_bags(tmp_path / name, positive=2).positive == 2
    assert read_bags(tmp_path / name, labels={str(n): n % 7 / 2 for n in range(60)}).target is None


def test_info_shows_a_question_and_does_not_stop(write):
    found = facts(write("bag,label,copy\n" + "".join(f"{n},{n % 2},{n % 2}\n" for n in range(40))))
    assert found["Bags"].startswith("40") and "'copy'" in found["Question"]


@pytest.mark.parametrize("alias", ["itself", "dotted", "symbolic link", "hard link"])
def test_convert_never_replaces_its_input(alias, write, tmp_path):
    run("convert", write(TABLE), *FLAGS, "-o", path := tmp_path / "t.parquet")
    before, other = path.read_bytes(), tmp_path / "other.parquet"
    if alias.endswith("link"):
        (other.symlink_to if alias == "symbolic link" else other.hardlink_to)(path)
    output = {"itself": path, "dotted": tmp_path / ".." / tmp_path.name / path.name}.get(alias, other)
    with pytest.raises(InputError, match="is an input"):
        run("convert", path, "--ignore", "u", "-o", output, "--overwrite")
    assert path.read_bytes() == before


def test_convert_never_replaces_a_folder_that_holds_its_input(write, tmp_path):
    run("convert", write(TABLE), *FLAGS, "-o", folder := tmp_path / "t.zarr")
    for source in ([folder], [write(TABLE, "t.zarr/mine.csv"), *FLAGS]):
        with pytest.raises(InputError, match="is an input"):
            run("convert", *source, "-o", folder, "--overwrite")
