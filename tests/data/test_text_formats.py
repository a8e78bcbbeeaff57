"""KEEL, sparse rows with commas, comment lines, gzip, and columns of categories."""

import gzip
import zipfile

import pandas as pd
import pytest

from milpipe import InputError, read_bags
from milpipe.data.layout import Layout
from milpipe.data.source import parse_sources
from milpipe.models.reading import new_data

BAGS = [("a", [[1, 2], [0, 9]]), ("b", [[0, 1]])]
FILES = {
    "keel.dat": (
        "@relation toy\n@attribute Id{a, b}\n@attribute Active {0, 1}\n@attribute shape=round real[0.0,1.0]\n"
        "@attribute unused real\n@attribute size integer [1, 9]\n@inputs Id, shape=round, size\n@outputs Active\n"
        "@data\na, 1, 1.0, <null>, 2\na, 1, 0.0, 5, 9\nb, 0, 0.0, 5, 1\n"
    ),
    "commas.data": "a1,a,1,1:1,2:2\na2, a, 1, 2:9,\nb1,b,0,2:1e0\n",
    "colons.svm": "a1:a:1 1:1 2:2\na2:a:1 2:9\nb1:b:0 2:1\n",
    "c45.data": "a,a1,1,2,1.\na,a2,0,9,1.\nb,b1,0,1,0.\n",
    "comments.txt": '% label, bag, "values\n\n# four words in all\n1 a 1 2\n1 a 0 9\n0 b 0 1\n \n',
    "savetxt.txt": "# made up\n# bag label x z\na 1 1 2\na 1 0 9\nb 0 0 1\n",
    "savetxt.csv": "# made up; 2 bags; 3 rows\n# bag,label,x,z\na,1,1,2\na,1,0,9\nb,0,0,1\n",
    "flat.arff": (
        "@relation toy\n@attribute id {a,b}\n@attribute day date yyyyMMdd\n@attribute x {0,1}\n@attribute z numeric\n"
        "@attribute class {0,1}\n@data\na,20200101,1,2,1\na,20200102,0,9,1\nb,20200103,0,1,0\n"
    ),
}
CELLS = pd.DataFrame({"bag": list("aabb"), "label": [1, 1, 0, 0], "kind": ["T", "B", "NA", "T"], "size": [1, 2, 3, 4]})


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_text_formats_plain_and_gzipped(name, zipped, write, contents):
    content = FILES[name].encode()
    dataset = read_bags(write(gzip.compress(content), f"{name}.gz") if zipped else write(content, name))
    assert (contents(dataset), dataset.y.tolist(), dataset.name) == (BAGS, [1, 0], name.partition(".")[0])


def test_a_gzip_file_that_is_cut_short(write):
    rows = "bag,label,x\n" + "".join(f"b{number},{number % 2},{number**2}\n" for number in range(30_000))
    for content in (gzip.compress(rows.encode())[:-2000], b"bag,label,x\n"):
        with pytest.raises(InputError, match="damaged, cut short or not gzip"):
            read_bags(write(content, "table.csv.gz"))
    with pytest.raises(InputError, match="only text is read from"):
        read_bags(write(b"", "table.parquet.gz"))


def test_a_binary_file_gets_the_list_of_formats(tmp_path, write):
    with zipfile.ZipFile(tmp_path / "cells.xyz", "w") as archive:
        archive.writestr("x", "1")
    with pytest.raises(InputError, match=r"is binary.*\.csv, \.parquet"):
        read_bags(tmp_path / "cells.xyz")
    with pytest.raises(InputError, match="not UTF-8 text"):
        read_bags(write("bag,label,ā\n".encode("utf-16"), "cells.txt"))


def test_nominal_attributes_are_categories(write, contents):
    dataset = read_bags(
        write(
            "@relation toy\n@attribute id {a,b}\n@attribute bag relational\n@attribute element {C,H}\n"
            "@attribute kind {27,21,22}\n@attribute charge numeric\n@end bag\n@attribute class {0,1}\n@data\n"
            'a,"C,21,0.5\\nH,27,-4",1\nb,"H,?,2",0\n',
            "atoms.arff",
        )
    )
    assert dataset.feature_names == ("element=C", "element=H", "kind=27", "kind=21", "kind=22", "charge")
    assert contents(dataset) == [("a", [[1, 0, 0, 1, 0, 0.5], [0, 1, 1, 0, 0, -4]]), ("b", [[0, 1, 0, 0, 0, 2]])]


def test_a_text_column_is_encoded_when_it_is_named(contents, caplog):
    assert read_bags(CELLS).feature_names == ("size",) and "features=['*', 'kind']" in caplog.text
    dataset = read_bags(CELLS, features=["*", "kind"])
    assert dataset.feature_names == ("kind=B", "kind=T", "size")
    assert contents(dataset) == [("a", [[0, 1, 1], [1, 0, 2]]), ("b", [[0, 0, 3], [0, 1, 4]])]


def test_new_data_gets_the_categories_of_the_training_data(tmp_path, contents, caplog):
    new = pd.DataFrame({"size": [5, 6], "kind": ["NK", "T"], "bag": "c", "label": 1})
    expected = ("c", [[0, 0, 5], [0, 1, 6]])
    layout = Layout.of(read_bags(CELLS, features="kind,size"))
    assert contents(new_data(new, {}, layout, labelled=False)) == [expected] and "'NK'" in caplog.text
    with pytest.raises(InputError, match="'big' in column 'size', which is not a number"):
        new_data(new.assign(size="big"), {}, layout, labelled=False)
    CELLS.to_csv(tmp_path / "train.csv")
    new.to_csv(tmp_path / "test.csv")
    (source,) = parse_sources({"path": "train.csv", "test": "test.csv", "features": "kind,size"}, tmp_path)
    assert contents(source.load())[2] == expected
