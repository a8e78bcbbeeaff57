"""Tables as people save them."""

import logging
import re

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from milpipe import InputError, read_bags

CLEAN = "bag,label,mass,charge\n007,1,0.5,-2\nZoë,0,1.25,3\n007,1,1000.75,4\n7,0,0.125,5\n"
BAGS = [("007", [[0.5, -2], [1000.75, 4]]), ("Zoë", [[1.25, 3]]), ("7", [[0.125, 5]])]
ROWS = [line.split(",") for line in CLEAN.splitlines()]
COLUMNS = {"bag": ["007", "Zoë", "007", "7"], "label": [1, 0, 1, 0], "mass": [0.5, 1.25, 1000.75, 0.125]}
COLUMNS["charge"] = [-2, 3, 4, 5]


def lines(make):
    return "".join(make(number, row) + "\n" for number, row in enumerate(ROWS))


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lines(lambda _, row: ",".join(f'"{cell.replace(".", ",")}"' for cell in row)),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n"),
    "title": "Screen 3, second batch\n\n" + CLEAN,
    "padded title": "Screen 3,,,\nExported,2024,,\n" + CLEAN,
    "title as wide as the table": "one, two, three, four\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded": CLEAN.replace(",", " , "),
    "padded and quoted": lines(lambda _, row: ", ".join(f'"{cell}"' for cell in row)),
    "upper case": CLEAN.replace("bag,label", "Bag ID,LABEL"),
    "savetxt header": "# " + CLEAN,
    "pandas index": lines(lambda number, row: ",".join([str(number - 1) if number else "", *row])),
    "index saved twice": lines(lambda number, row: ",".join([f"{number},{number}" if number else ",Unnamed: 0", *row])),
    "R row numbers": lines(lambda number, row: ",".join([str(number), *row] if number else row)),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": lines(lambda number, row: ",".join(row) + "," * bool(number)),
    "decomposed accent": CLEAN.replace("ë", "e\u0308"),
    "float labels": CLEAN.replace("007,1,0.5", "007,1.0,0.5"),
    "thousands commas": CLEAN.replace("1000.75", '"1,000.75"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
    "minus sign": CLEAN.replace("-", "−"),
}


@pytest.fixture
def check(contents):
    def check(dataset):
        assert contents(dataset) == BAGS
        assert dataset.y.tolist() == [1, 0, 0] and dataset.y.dtype.kind == "i"
        assert dataset.feature_names == ("mass", "charge")

    return check


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_saved_table_reads_like_the_clean_one(variant, write, check):
    check(read_bags(write(VARIANTS[variant])))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_can_be_given(encoding, write, check):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="pass encoding="):
        read_bags(path)
    check(read_bags(path, encoding=encoding))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).set_index("bag"),
        pd.DataFrame(COLUMNS, index=[9, 3, 3, 1]).astype({"bag": "category", "charge": "Int8", "label": float}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"bag": pl.Categorical}),
        pa.table(COLUMNS),
    ],
)
def test_frames(frame, check):
    check(read_bags(frame))


def test_parquet_with_a_saved_index(tmp_path, check):
    pd.DataFrame(COLUMNS, index=[9, 3, 4, 1]).to_parquet(tmp_path / "t.parquet", row_group_size=3)
    check(read_bags(tmp_path / "t.parquet"))


def test_a_column_of_vectors_is_spread_and_float32_is_kept(tmp_path, contents):
    vectors = pa.array([[1, 2], [3, 4]], pa.list_(pa.float32()))
    parquet.write_table(pa.table({"bag": [5, 5], "embedding": vectors}), tmp_path / "t.parquet")
    dataset = read_bags(tmp_path / "t.parquet")
    assert contents(dataset) == [("5", [[1, 2], [3, 4]])]
    assert dataset.bags.instances.dtype == np.float32


def test_workbook_with_notes_a_title_a_margin_and_a_padded_number(tmp_path, check):
    book = openpyxl.Workbook()
    book.active["A1"] = "Notes on the data"
    sheet = book.create_sheet("Data")
    for row in [["Screen 3"], [], [None, *COLUMNS], *([None, *row] for row in zip(*COLUMNS.values(), strict=True))]:
        sheet.append(row)
    sheet["B4"], sheet["B4"].number_format = 7, "000"
    book.save(path := tmp_path / "t.xlsx")
    check(read_bags(path))

    book.copy_worksheet(sheet)["D5"] = "high"
    book.save(path)
    with pytest.raises(InputError, match="Pass sheet="):
        read_bags(path)
    check(read_bags(path, sheet="data"))
    with pytest.raises(InputError, match=r"Row 5 \(bag 'Zoë'\) has 'high'"):
        read_bags(path, sheet="Data Copy")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.25", ""), "Row 3 (bag 'Zoë') has a missing value in column 'mass'"),
        ("Title\n\n" + CLEAN.replace("\n7,0,0.125", "\n\n \n7,0,NA"), "Row 9 (bag '7') has a missing value"),
        (CLEAN.replace("\n7,0,0.125", "\n\n7,0,"), "Row 6 (bag '7') has a missing value"),
        (CLEAN.replace("1.25", "inf"), "Row 3 (bag 'Zoë') has an infinite value"),
        (CLEAN.replace("1.25", "high"), "Row 3 (bag 'Zoë') has 'high' in column 'mass'"),
        (CLEAN.replace("007,1,1000", "007,0,1000"), "Row 4 (bag '007') has the label 0 in column 'label', but row 2"),
        (CLEAN.replace("007,1,1000", "007,,1000"), "Row 4 (bag '007') has no label in column 'label', but row 2"),
        (CLEAN.replace("Zoë,0", ",0"), "Row 3 has no value in column 'bag'"),
        (CLEAN.replace(",3\n", "\n"), "Row 3 has 3 cells where the table has 4"),
        (CLEAN.replace("1000.75", '"1,000"'), "thousands separators"),
        (CLEAN.replace(",", ";").replace("0.5", "0,5"), "Row 3 (bag 'Zoë') has '1.25'"),
        ("bag\tmass\na\t1,250\nb\t12\n", "'1,250' could have a decimal mark or a thousands separator"),
        ("bag;mass\na;1.250\nb;12\n", "'1.250' could have a decimal mark or a thousands separator"),
        ('bag,f\n"a,1\nb",2\n', "is a quote left open?"),
        ("bag,label,f\na,Active,1\nb,active,2\n", "only in letter case"),
        ("molecule,result,f\na,1,2\n", "The columns are 'molecule', 'result', 'f'. Pass bag="),
        ("0,1,2,3\n1,5,2,3\n", "Pass bag="),
        ("bag,class,target,f\na,1,2,3\n", "Any of 'class', 'target' could be the label column"),
        ("bag,f,f\na,1,2\n", "More than one column is named 'f'"),
        ("bag,label\na,1\n", "No column is left to be a feature"),
        ("bag,group,f\na,x,1\na,y,2\n", "A bag has one group"),
        ("bag,label,f\n", "no rows of data"),
        ("\n\n", "empty"),
    ],
)
def test_a_mistake_is_named(text, message, write):
    with pytest.raises(InputError, match=re.escape(message)):
        read_bags(write(text))


def test_text_in_a_frame_is_reported_with_its_row():
    with pytest.raises(InputError, match=r"Row 2 \(bag 'b'\) has 'high'"):
        read_bags(pd.DataFrame({"bag": ["a", "b"], "f": [1.5, "high"]}))


def test_what_first_shows_far_down_a_file_is_still_right(write):
    top = "bag;label;f\n" + "".join(f"{row % 50};1;{row}\n" for row in range(1000))
    assert read_bags(write(top + "z;0;0,25\n")).bags[-1].tolist() == [[0.25]]
    with pytest.raises(InputError, match=r"Row 1002 \(bag 'z'\)"):
        read_bags(write(top + "z;0;\n"))
    with pytest.raises(InputError, match="pass encoding="):
        read_bags(write((top * 3 + "é;0;1\n").encode("cp1252")))


def test_scattered_rows_across_many_blocks():
    generator = np.random.default_rng(0)
    bag, features = generator.integers(0, 300, 5000), generator.normal(size=(5000, 300))
    table = pa.table(
        [bag, bag % 2, np.arange(5000), *features.T], names=["bag", "label", "instance", *map(str, range(300))]
    )
    dataset = read_bags(pa.Table.from_batches(table.to_batches(700)))
    assert dataset.bags.ids.tolist() == list(dict.fromkeys(bag.astype(str)))
    rows_by_bag = dataset.bags.split(dataset.instance_ids.astype(int))
    for name, label, rows, instances in zip(
        dataset.bags.ids.astype(int), dataset.y, rows_by_bag, dataset.bags, strict=True
    ):
        assert label == name % 2
        assert np.array_equal(rows, np.flatnonzero(bag == name))
        assert np.array_equal(instances, features[rows])


@pytest.mark.parametrize(
    ("spelled", "expected"),
    [
        (["True", "FALSE"], [True, False]),
        (["+1", "-1"], [1, -1]),
        (["0.5", "2"], [0.5, 2.0]),
        (["active", "none"], ["active", "none"]),
        (["Yes", "yes", "no"], ["Yes", "Yes", "no"]),
    ],
)
def test_labels_keep_their_kind(spelled, expected, write):
    y = read_bags(write("bag,label,f\n" + "".join(f"{n},{label},1\n" for n, label in enumerate(spelled)))).y.tolist()
    assert y == expected and type(y[0]) is type(expected[0])


def test_a_table_without_labels_is_for_prediction(write):
    assert read_bags(write("bag,label,f\na,,1\n")).y is None
    dataset = read_bags(write("bag,x,y,result\na,1,2,1\n"))
    assert dataset.feature_names == ("x", "y", "result")
    with pytest.raises(InputError, match=r"'x', 'y', 'result'. Pass label="):
        dataset.require_labels()


def test_headerless_tables(write, contents):
    for text in ("1,a,0.5,2\n0,b,3,4\n", "1;a;0,5;2\n0;b;3;4\n", "Title\n1,a,0.5,2,\n0,b,3,4,\n"):
        dataset = read_bags(write(text))
        assert contents(dataset) == [("a", [[0.5, 2]]), ("b", [[3, 4]])] and dataset.y.tolist() == [1, 0]
    assert read_bags(write("pos,a,1\npos,b,2\n")).y.tolist() == ["pos", "pos"]
    assert contents(read_bags(write("5,0.5,2,1\n6,3,4,0\n"), bag=1, label=4)) == [("5", [[0.5, 2]]), ("6", [[3, 4]])]
    with pytest.raises(InputError, match=r"Row 1 .* '#DIV/0!'"):
        read_bags(write("1,5,#DIV/0!\n0,6,3\n"), label=1, bag=2)
    with pytest.raises(InputError, match=r"Row 1 .* missing value"):
        read_bags(write("1,a,,\n0,b,3,4\n0,b,3,4\n"))


WIDE = (
    "Molecule,Result,patientID,fold,row_id,witness,old_label,smiles,patient_age,fold_change,refractive index,f1,f2\n"
    "m1,on,p1,Train,1,1,1,CC,30,2,1.5,0,1\nm2,off,p1,TEST,2,0,0,CO,40,3,1.4,2,3\nm1,on,p1,train,3,0,1,CC,30,2,1.5,4,5\n"
)


def test_every_role(write):
    options = {"bag": "molecule", "label": 2, "group": "patientid", "split": "fold", "instance": "row_id"}
    dataset = read_bags(write(WIDE), **options, instance_label="witness", positive="on", ignore="smi*")
    assert dataset.feature_names == ("patient_age", "fold_change", "refractive index", "f1", "f2")
    assert (dataset.y.tolist(), dataset.positive) == (["on", "off"], "on")
    assert (dataset.groups.tolist(), dataset.split.tolist()) == (["p1", "p1"], ["train", "test"])
    assert (dataset.instance_ids.tolist(), dataset.instance_y.tolist()) == (["1", "3", "2"], [1, 0, 0])


def test_ids_splits_and_labels_are_features_only_when_named_exactly(write, caplog):
    options = {"bag": "Molecule", "label": "Result"}
    with caplog.at_level(logging.INFO, "milpipe"):
        assert read_bags(write(WIDE), **options, features="f*").feature_names == ("fold_change", "f1", "f2")
    assert "left out: 'fold'" in caplog.text
    assert read_bags(write(WIDE), **options, features="f2,row_id,f1").feature_names == ("f2", "row_id", "f1")
    with pytest.raises(InputError, match=r"ignore='smile': Unknown column 'smile'. Did you mean 'smiles'"):
        read_bags(write(WIDE), **options, ignore="smile")


def test_the_bag_column_may_serve_as_the_group(write):
    assert read_bags(write(CLEAN), group="bag").groups.tolist() == ["007", "Zoë", "7"]


def test_bag_labels_follow_from_instance_labels_on_request(write):
    dataset = read_bags(write("bag,label,f\na,-1,1\nb,-1,2\na,1,3\n"), instance_label="label")
    assert (dataset.y.tolist(), dataset.instance_y.tolist()) == ([1, -1], [-1, 1, -1])


@pytest.mark.parametrize("y", [np.arange(60) // 30, np.arange(60) % 3, np.sin(np.arange(60))])
def test_a_feature_that_gives_the_label_away_is_pointed_out(y, caplog):
    generator = np.random.default_rng(0)
    y = np.repeat(y, 2)
    columns = {"bag": np.arange(120) // 2, "label": y, "honest": y + generator.normal(size=120)}
    read_bags(pa.table(columns))
    assert not caplog.records
    read_bags(pa.table(columns | {"potency": -3 * y + generator.normal(0, 0.01, 120), "n": np.arange(1, 121)}))
    assert re.search("'potency'.* all but determines the label", caplog.text) and "'n' counts the rows" in caplog.text
    assert "honest" not in caplog.text


class TestLabelTable:
    FEATURES = "bag,site,f\n007,x,1\nb,y,2\n007,x,3\n"

    def test_is_joined_by_id(self, write, caplog):
        labels = write("Name;Sick;Group\nb;no;g2\nextra;no;g3\n007;yes;g1\n", "labels.csv")
        dataset = read_bags(write(self.FEATURES), labels=labels)
        assert (dataset.y.tolist(), dataset.groups.tolist()) == (["yes", "no"], ["g1", "g2"])
        assert "Rows without a bag: 'extra'" in caplog.text
        assert read_bags(write(self.FEATURES), labels=labels, label="sick", group="site").groups.tolist() == ["x", "y"]

    def test_may_be_a_frame_and_its_copy_is_no_feature(self):
        frame = pd.DataFrame({"bag": [1, 2], "sick": [0, 1], "f": [0.5, 2]})
        dataset = read_bags(frame, labels=frame[["bag", "sick"]])
        assert (dataset.y.tolist(), dataset.feature_names) == ([0, 1], ("f",))

    def test_unmatched_bags_stop_the_read_unless_skipped(self, write, contents):
        labels = write("bag,label\n7,1\nb,0\n", "labels.csv")
        with pytest.raises(InputError, match=r"without a row in the label table: '007'. Rows without a bag: '7'"):
            read_bags(write(self.FEATURES), labels=labels)
        assert contents(read_bags(write(self.FEATURES), labels=labels, skip_unmatched=True)) == [("b", [[2]])]

    def test_two_labels_for_a_bag(self, write):
        with pytest.raises(InputError, match=r"labels.csv: Row 4 \(bag 'b'\) has the label 1"):
            read_bags(write(self.FEATURES), labels=write("bag,label\n007,1\nb,0\nb,1\n", "labels.csv"))

    def test_without_a_header(self, write):
        assert read_bags(write(self.FEATURES), labels=write("b,0\n007,1\n", "labels.csv")).y.tolist() == [1, 0]

    @pytest.mark.parametrize("kind", [dict, pd.Series])
    def test_may_map_bags_to_labels(self, kind, write):
        assert read_bags(write(self.FEATURES), labels=kind({"b": 0, "007": 1})).y.tolist() == [1, 0]

    @pytest.mark.parametrize("kind", [list, np.array, pl.Series])
    def test_needs_the_bags_names(self, kind, write):
        with pytest.raises(InputError, match="a dict from bag to label"):
            read_bags(write(self.FEATURES), labels=kind([1, 0]))


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("1,.5,.3,1\n1,.4,.2,1\n2,.1,.7,0\n2,.2,.7,0\n3,.3,.2,0\n", 4),
        ("1,1,.3,1\n1,2,.2,1\n2,3,.7,0\n2,4,.7,0\n3,5,.2,0\n3,6,.1,0\n", 4),
        ("1,1,.3\n1,1,.2\n2,0,.7\n3,0,.1\n", 2),
    ],
)
def test_a_headerless_file_with_the_bag_first_is_not_misread(text, label, write):
    with pytest.raises(InputError, match="without a header is read as label, bag, features"):
        read_bags(write(text))
    assert read_bags(write(text), bag=1, label=label).y.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("bag  label    x\na    1      1.5\nbb   0     13.0\n", {}, "runs of spaces"),
        ("bag,label,x\na,1,1\nbag,label,x\nb,0,3\n", {}, "Row 3 .* header is repeated"),
        ("bag,label,x\na,sick,1\nb,well,3\n", {"positive": "ill"}, "no class 'ill'"),
    ],
)
def test_the_cause_is_named(text, options, message, write):
    with pytest.raises(InputError, match=message):
        read_bags(write(text), **options)


def test_what_is_not_a_table_is_pointed_elsewhere():
    with pytest.raises(InputError, match="load_dataset"):
        read_bags("musk1")
    with pytest.raises(InputError, match="from_list"):
        read_bags(pd.Series([1.0]))


def test_object_and_conformer_numbers_are_no_features(write):
    assert read_bags(write("bag,label,ObjectNumber,conf_no,conf,area\na,1,1,1,0.5,15\n")).feature_names == (
        "conf",
        "area",
    )
