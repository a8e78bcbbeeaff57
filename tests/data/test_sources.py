"""The entries of a study's `datasets:`."""

import subprocess
import sys

import numpy as np
import pytest
from ruamel.yaml import YAML

from milpipe import InputError
from milpipe.data.source import parse_sources


@pytest.fixture
def source(tmp_path):
    return lambda **keys: parse_sources(keys, tmp_path)[0]


def test_names_groups_and_paths(tmp_path):
    assert [source.title for source in parse_sources("Musk", tmp_path)] == ["musk1", "musk2"]
    (mine,) = parse_sources("data/mine.csv", tmp_path)
    assert (mine.title, mine.path) == ("mine", tmp_path / "data/mine.csv")
    with pytest.raises(InputError, match="There is no file"):
        mine.files()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("musk_1", "Did you mean 'musk1'"),
        ({"path": "a.csv", "lable": "x"}, "Did you mean 'label'"),
        ({"bag": "x"}, "needs a 'name' or a 'path'"),
        ({"path": "a.csv", "test": "b.csv", "split": "s"}, "not both"),
        ({"path": "a.csv", "encoding": "klingon"}, "'encoding'"),
        (["musk1"], "got list"),
    ],
)
def test_a_bad_entry(entry, message, tmp_path):
    with pytest.raises(InputError, match=message):
        parse_sources(entry, tmp_path)


@pytest.mark.parametrize("key", ["features", "positive", "name"])
def test_an_alias_bomb_is_not_expanded(key, source):
    levels = ["a0: &a0 [x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30))]
    with pytest.raises(InputError, match=key):
        source(path="a.csv", **{key: YAML(typ="safe").load("\n".join(levels))["a29"]})


def test_files_are_all_that_load_reads(source, write, tmp_path):
    expected = [write("", name) for name in ("m.data", "m.names", "labels.csv", "test.data")]
    assert source(path="m.data", labels="labels.csv", test="test.data").files() == expected
    np.save(tmp_path / "a.npy", [[1]])
    assert source(path=".").files() == [tmp_path / "a.npy", tmp_path / "labels.csv"]


def test_listing_files_imports_no_heavy_library():
    code = (
        "import sys, pathlib, milpipe.cli.data, milpipe.data.source as s\n"
        "s.parse_sources('musk1', pathlib.Path())[0].files()\n"
        "s.parse_sources('digits', pathlib.Path())[0].files()\n"
        "print({'numpy', 'scipy', 'pyarrow', 'zarr', 'pandas', 'sklearn', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_options_apply_to_a_registry_dataset(source):
    assert source(name="musk1", features=["f1", "f1?"]).load().bags.n_features == 11


def test_a_test_file_lines_up_by_name(source, write, contents):
    write("bag,label,u,v\na,1,1,2\n", "train.csv")
    write("V;bag;u;label\n4;b;3;0\n", "test.csv")
    dataset = source(path="train.csv", test="test.csv").load()
    assert contents(dataset) == [("a", [[1, 2]]), ("b", [[3, 4]])]
    assert (dataset.y.tolist(), dataset.split.tolist()) == ([1, 0], ["train", "test"])


@pytest.mark.parametrize("narrow_first", [False, True])
def test_sparse_widths_line_up_and_own_numbers_stay_apart(narrow_first, source, write, contents):
    files = [("wide.svm", "0:0:1 3:5\n", [[0, 0, 5]]), ("narrow.svm", "0:0:0 1:2\n", [[2, 0, 0]])]
    train, test = files[::-1] if narrow_first else files
    dataset = source(path=write(train[1], train[0]), test=write(test[1], test[0])).load()
    assert contents(dataset) == [("0", train[2]), ("test:0", test[2])]


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("bag,label,u\na,1,5\n", "Bags 'a' are in both"),
        ("bag,label,w\nb,1,5\n", "'u', 'w' are in only one"),
        ("bag,u\nb,5\n", "Only the training file has labels"),
        ("bag,label,u\nb,yes,5\n", "but 'yes' in the test file"),
    ],
)
def test_a_test_file_that_does_not_fit(test, message, source, write):
    with pytest.raises(InputError, match=message):
        source(path=write("bag,label,u\na,1,1\n"), test=write(test, "test.csv")).load()
