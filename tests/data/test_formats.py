"""The field's file formats: published samples, and small files for each quirk and limit."""

import pickle
import re
import zipfile

import numpy as np
import pytest
from scipy import io, sparse

from milpipe import InputError, read_bags

ARFF = """% A comment
@RELATION 'r 1'
@attribute id {'a b',c}
@attribute bag relational
\t@attribute 'f 1' REAL
\t@attribute f2 numeric
@end bag
@attribute cat {0,1}
@attribute dog {0,1}

@data
'a b',\t'1,2\\n3 4,', 1,0, {2} % weighted
c,"{1 5}",0,0,
"""


@pytest.mark.parametrize(
    ("sample", "rescaled"),
    [
        ("csv_label_bag/musk1.csv", False),
        ("uci/clean1.data", False),
        ("weka_relational_arff/musk1.arff", False),
        ("mat_cell/musk1.mat", False),
        ("mat_prtools/musk1.mat", False),
        ("mat_cell/musk1+.mat", True),
        ("mat_andrews/musk1norm_matlab.mat", True),
    ],
)
def test_every_musk1_sample(sample, rescaled, outside, contents):
    dataset = read_bags(outside / "formats" / sample)
    bags = dataset.bags
    assert (len(bags), bags.n_instances, bags.n_features, (dataset.y == 1).sum()) == (92, 476, 166, 47)
    assert dataset.instance_y is None
    reference = np.load(outside / "reference/musk1.npz")
    matrix, bag, y = reference["X"], reference["bag"], reference["y"]
    if rescaled:
        ours = np.concatenate([rows for _, rows in contents(dataset)])
        assert min(np.corrcoef(ours[:, j], matrix[:, j])[0, 1] for j in range(166)) > 0.9999
    else:
        expected = sorted((y[number], matrix[bag == number].tolist()) for number in range(92))
        assert sorted(zip(dataset.y, (rows for _, rows in contents(dataset)), strict=True)) == expected


def test_classdef_file_says_how_to_resave(outside):
    with pytest.raises(InputError, match=r"classdef.*save\('plain.mat'"):
        read_bags(outside / "formats/mat_classdef_unreadable/Musk1.mat")


def test_published_sparse_text(outside):
    tiger, reference = read_bags(outside / "formats/andrews_svm/tiger.data"), np.load(outside / "reference/tiger.npz")
    for number, bag in enumerate(tiger.bags):  # the reference orders a bag's rows otherwise
        assert sorted(bag.toarray().tolist()) == sorted(reference["X"][reference["bag"] == number].tolist())
    assert np.array_equal(tiger.y > 0, reference["y"] > 0)


def test_published_multi_label_files(outside):
    assert read_bags(outside / "formats/miml_arff/toy.arff").y.tolist() == [[1, 0, 0, 1], [0, 1, 1, 0]]
    birds = read_bags(outside / "formats/miml_arff/miml_birds.arff")
    assert (birds.y.shape, birds.bags.n_features) == ((257, 19), 38)
    reference = np.load(path := outside / "reference/birdsong.npz")
    for label in (3, "deju"):
        junco = read_bags(path, label=label)
        assert np.array_equal(junco.y, reference["Y"][:, 2])
        assert np.array_equal(junco.instance_y, reference["instance_y"][:, 2])


def test_arff_as_weka_reads_it(write, contents):
    dataset = read_bags(path := write(ARFF, "r.arff"))
    assert contents(dataset) == [("a b", [[1, 2], [3, 4]]), ("c", [[0, 5]])]
    assert (dataset.y.tolist(), dataset.label_names) == ([[1, 0], [0, 0]], ("cat", "dog"))
    for label in (1, "cat"):
        one = read_bags(path, label=label)
        assert (one.y.tolist(), one.feature_names) == ([1, 0], ("f 1", "f2"))
    write('<labels xmlns="http://mulan.sourceforge.net/labels"><label name="dog"/></labels>', "r.xml")
    listed = read_bags(path)
    assert (listed.y.tolist(), listed.bags.n_features) == ([0, 0], 2)


def test_flat_arff(write, contents):
    text = "@attribute m string\n@attribute f real\n@attribute c {n,p}\n@data\na,1,p\nb,2,n\na,3,p\n"
    dataset = read_bags(write(text, "r.arff"))
    assert contents(dataset) == [("a", [[1], [3]]), ("b", [[2]])] and dataset.y.tolist() == ["p", "n"]


@pytest.mark.parametrize("text", ["a,1,0.5,9,1.\nb,2,3,9,0.\n", "| comment\n\na, 1, 0.5, 9, 1.,\nb, 2, 3, 9, 0.,\n"])
def test_c45_with_names(text, write, contents):
    write("| classes\n0,1.\nmol: a,b.\nconf: 1,2.\nw: continuous.\nnote: ignore.\n", "m.names")
    dataset = read_bags(write(text, "m.data"))
    assert contents(dataset) == [("a", [[0.5]]), ("b", [[3]])]
    assert (dataset.y.tolist(), dataset.feature_names) == ([1, 0], ("w",))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.arff", ARFF.replace("3 4", "3 ?"), "Line 12 (bag 'a b') has a missing value in column 'f2'"),
        ("r.arff", ARFF.replace("3 4", "3"), "Line 12 (bag 'a b'), instance 2, has 1 values"),
        ("r.arff", ARFF.replace('"{1 5}"', '""'), "Line 13 (bag 'c') is empty"),
        ("r.arff", ARFF.replace("\nc,", "\n'a b',"), "repeats the bag id of line 12"),
        ("r.arff", ARFF.replace('",0,0', '",0,2'), "Line 13 has '2', which is not declared for 'dog'"),
        ("r.arff", ARFF.replace("{1 5}", "{1000000000000 5}"), "positions below 2"),
        ("r.arff", ARFF[:-10], "Line 13 has a quote that is never closed"),
        ("r.arff", ARFF[: ARFF.index("@end")], "ends before @data"),
        ("s.txt", "0:a:1 1:2\n1:a:1 1000000000000:1\n", "Line 2 (bag 'a') has '1000000000000:1': the limit"),
        ("s.txt", "1 1000000000000\n0:a:1 1:2\n", "the limit is 50,000,000"),
        ("s.txt", "3\n0:a:1 1:2\n", "announces 3 instances, but 1 follow"),
        ("s.txt", "0:a:1 1:2 1:3\n", "gives this feature twice"),
        ("s.txt", "0:a:1 0:2\n", "numbered from 1"),
        ("s.txt", "0:a:1 1:x\n", "Line 1 (bag 'a') has '1:x'"),
        ("s.txt", "0:a:1 1:2\n\n1:a:-1 1:2\n", "Line 3 (bag 'a') has the label -1"),
        ("t.csv", ",".join(["1"] * 200_001), "limit of 200,000"),
        ("t.xls", "", "Save it as .xlsx"),
        ("t.mat", b"MATLAB 7.3".ljust(124) + b"\0\2IM", "'-v7'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named(name, text, message, write):
    with pytest.raises(InputError, match=re.escape(message)):
        read_bags(write(text, name))


def test_a_sparse_file_of_hashed_features_stays_sparse(write):
    bags = read_bags(write(f"0:a:1 {2**24}:1.5 3:2\n1:b:0\n", "s.svm")).bags
    assert (bags.n_features, bags.instances.indices.tolist(), bags.sizes.tolist()) == (2**24, [2, 2**24 - 1], [1, 1])


@pytest.mark.parametrize(
    ("last", "n_features", "instance_y"),
    [([1, 1, 0], 2, None), ([0, 1, 0], 2, [0, 1, 0]), ([0.5, 7, 3], 3, None)],
    ids=["bag labels copied down", "instance labels", "a feature"],
)
def test_the_last_column_of_a_cell_array(last, n_features, instance_y, tmp_path):
    matrix = np.column_stack([np.arange(6).reshape(3, 2), last])
    cells = np.empty((2, 2), object)
    cells[0], cells[1] = (matrix[:2], 1), (matrix[2:], -1)
    io.savemat(tmp_path / "c.mat", {"data": cells})
    dataset = read_bags(tmp_path / "c.mat")
    assert np.array_equal(dataset.bags.instances, matrix[:, :n_features])
    assert dataset.y.tolist() == [1, -1]
    assert np.array_equal(dataset.instance_y, instance_y)


def test_andrews_and_prtools_layouts(tmp_path, contents):
    matrix, bag = np.array([[1, 0], [0, 2], [3, 0]], np.int16), np.array([[4], [2], [4]])
    io.savemat(tmp_path / "a.mat", {"features": sparse.csc_array(matrix * 1.0), "bag_ids": bag.T, "labels": [1, -1, 1]})
    prtools = {"data": matrix, "nlab": [[1], [2], [1]], "lablist": ["positive", "negative"], "ident": {"milbag": bag}}
    io.savemat(tmp_path / "p.mat", {"x": prtools})
    for name, y in (("a.mat", [1, -1]), ("p.mat", [1, 0])):
        dataset = read_bags(tmp_path / name)
        assert contents(dataset) == [("4", [[1, 0], [3, 0]]), ("2", [[0, 2]])] and dataset.y.tolist() == y
    assert read_bags(tmp_path / "a.mat", ignore="f1").bags[1].toarray().tolist() == [[2]]
    with pytest.raises(InputError, match="split= cannot be used with the mat format"):
        read_bags(tmp_path / "a.mat", split="fold")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"bag": [1, 0]}, "must be sorted"),
        ({"y": [1, 0, 1]}, "one entry per bag"),
        ({"instance_y": [1, np.nan]}, "missing value at entry 1"),
        ({"bag_names": ["a", "a"]}, "same name"),
        ({"X": [[1.0], [np.nan]]}, "Bag '1' holds NaN"),
    ],
)
def test_an_inconsistent_archive(arrays, message, tmp_path):
    np.savez(tmp_path / "d.npz", **{"X": [[1.0], [2.0]], "bag": [0, 1]} | arrays)
    with pytest.raises(InputError, match=message):
        read_bags(tmp_path / "d.npz")


@pytest.mark.parametrize(("column", "width", "message"), [(0, 10**12, "limit"), (9, 2, "damaged")])
def test_a_sparse_archive_out_of_bounds(column, width, message, tmp_path):
    np.savez(tmp_path / "d.npz", X_data=[1.0], X_indices=[column], X_indptr=[0, 1], X_shape=[1, width], bag=[0])
    with pytest.raises(InputError, match=message):
        read_bags(tmp_path / "d.npz")


@pytest.mark.parametrize("name", ["big.npz", "big.xlsx"])
def test_an_archive_that_declares_a_petabyte(name, tmp_path):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("X.npy", b"")
        archive.getinfo("X.npy").file_size = 10**15
    with pytest.raises(InputError, match="the limit is"):
        read_bags(tmp_path / name)


class LeavesATrace:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    trace = tmp_path / "trace"
    objects = np.array([[LeavesATrace(trace)]])
    (tmp_path / "folder").mkdir()
    np.save(tmp_path / "folder/a.npy", objects)
    np.savez(tmp_path / "objects.npz", X=objects, bag=[0])
    for name in ("renamed.npz", "bags.pkl"):
        (tmp_path / name).write_bytes(pickle.dumps(objects))
    for name in ("folder", "objects.npz", "renamed.npz", "bags.pkl"):
        with pytest.raises(InputError, match="pickle"):
            read_bags(tmp_path / name)
    assert not trace.exists()


def test_a_sparse_arff_row_omits_the_first_declared_value(tmp_path):
    header = "@attribute bag {a,b}\n@attribute x numeric\n@attribute class {1,0}\n@data\n"
    (tmp_path / "rows.arff").write_text(header + "{1 2.5}\n{0 b, 2 0}\n")
    data = read_bags(tmp_path / "rows.arff")
    assert (data.bags.ids.tolist(), data.y.tolist(), data.bags.instances.tolist()) == (["a", "b"], [1, 0], [[2.5], [0]])
