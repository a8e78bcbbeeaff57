"""Random bags survive every text format, and damaged files of every format fail with a message."""

import contextlib
import csv
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from scipy.io import savemat

from milpipe import InputError, read_bags

quick = settings(derandomize=True, deadline=None, database=None, max_examples=40)
PLAIN_IDS = st.text("ab07é_-", min_size=1, max_size=4)
AWKWARD_IDS = st.text("ab07é ,;'\"%{}\\#", min_size=1, max_size=5).filter(lambda text: text == text.strip())


@st.composite
def bag_sets(draw, ids):
    """{id: (label, rows)}"""
    width = draw(st.integers(1, 4))
    number = st.floats(-1e30, 1e30) | st.integers(-9, 9).map(float)
    rows = st.lists(st.lists(number, min_size=width, max_size=width), min_size=1, max_size=3)
    return draw(st.dictionaries(ids, st.tuples(st.sampled_from([0, 1]), rows), min_size=1, max_size=4))


def instances(bags):
    return [(name, label, row) for name, (label, rows) in bags.items() for row in rows]


def feature_names(bags):
    return [f"f{number}" for number in range(len(instances(bags)[0][2]))]


def delimited(bags, separator=",", decimal="."):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(["bag", "label", *feature_names(bags)])
    for name, label, row in instances(bags):
        writer.writerow([name, label, *(f"{value:.17e}".replace(".", decimal) for value in row)])
    return text.getvalue()


def headerless(bags):
    return "".join(
        f"{label},{name},{','.join(f'{value:.17e}' for value in row)}\n" for name, label, row in instances(bags)
    )


def c45(bags):
    return "".join(f"{name},i,{','.join(map(repr, row))},{label}.\n" for name, label, row in instances(bags))


def sparse_text(bags):
    lines = [f"{len(instances(bags))} {len(feature_names(bags))}"]
    for name, label, row in instances(bags):
        lines.append(f"0:{name}:{label} " + " ".join(f"{j}:{value!r}" for j, value in enumerate(row, 1) if value))
    return "\n".join(lines)


def arff(bags):
    def quoted(text):
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"

    lines = ["@relation r", f"@attribute id {{{','.join(map(quoted, bags))}}}", "@attribute bag relational"]
    lines += [f"@attribute {name} numeric" for name in feature_names(bags)]
    lines += ["@end bag", "@attribute class {0,1}", "@data"]
    for name, (label, rows) in bags.items():
        lines.append(",".join([quoted(name), quoted("\n".join(",".join(map(repr, row)) for row in rows)), str(label)]))
    return "\n".join(lines)


WRITERS = {
    "comma.csv": (delimited, AWKWARD_IDS),
    "semicolon.csv": (lambda bags: delimited(bags, ";", ","), AWKWARD_IDS),
    "tab.tsv": (lambda bags: delimited(bags, "\t"), AWKWARD_IDS),
    "headerless.csv": (headerless, PLAIN_IDS),
    "c45.data": (c45, PLAIN_IDS),
    "sparse.svm": (sparse_text, PLAIN_IDS),
    "weka.arff": (arff, AWKWARD_IDS),
}


def read_bytes(name, content):
    with TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        dataset = read_bags(folder if name.endswith((".npy", ".h5")) else Path(folder, name))
        dataset.bags.load()
        return dataset


@pytest.mark.parametrize("name", WRITERS)
@quick
@given(data=st.data())
def test_round_trip(name, contents, data):
    writer, ids = WRITERS[name]
    bags = data.draw(bag_sets(ids))
    dataset = read_bytes(name, writer(bags).encode())
    assert contents(dataset) == [(bag, rows) for bag, (_, rows) in bags.items()]
    assert dataset.y.tolist() == [label for label, _ in bags.values()]


def binary_samples():
    matrix, bag = np.arange(6.0).reshape(3, 2), np.array([1, 1, 2])

    def workbook(file):
        book = openpyxl.Workbook()
        for row in (["bag", "f"], [1, 0.5]):
            book.active.append(row)
        book.save(file)

    def hdf5(file):
        with h5py.File(file, "w") as arrays:
            arrays["features"] = matrix

    writers = {
        "d.npz": lambda file: np.savez(file, X=matrix, bag=bag),
        "d.npy": lambda file: np.save(file, matrix),
        "d.mat": lambda file: savemat(file, {"features": matrix, "bag_ids": bag}, do_compression=True),
        "d.parquet": lambda file: parquet.write_table(pa.table({"bag": bag, "f": matrix[:, 0]}), file),
        "d.xlsx": workbook,
        "d.h5": hdf5,
    }
    for name, writer in writers.items():
        writer(file := io.BytesIO())
        yield name, file.getvalue()


BINARY = dict(binary_samples())
SAMPLE = {"a": (1, [[0.5, 2.0], [3.0, 4.0]]), "b": (0, [[5.0, 6.0]])}
TEXT = {name: writer(SAMPLE).encode() for name, (writer, _) in WRITERS.items()}


@pytest.mark.parametrize("name", BINARY)
def test_a_truncated_binary_file_is_refused(name):
    content = BINARY[name]
    assert read_bytes(name, content).bags.n_instances > 0
    for length in np.linspace(0, len(content) - 9, 6, dtype=int):
        with pytest.raises(InputError, match="damaged, cut short"):
            read_bytes(name, content[:length])


def test_a_matlab_file_with_an_unknown_data_type_cannot_crash_the_caller():
    savemat(file := io.BytesIO(), {"x": np.eye(2)})
    tag = np.array([9, 32], np.uint32).tobytes()  # four doubles follow
    with pytest.raises(InputError, match="damaged"):
        read_bytes("d.mat", file.getvalue().replace(tag, np.array([0xF009, 32], np.uint32).tobytes()))


@pytest.mark.parametrize("name", [*TEXT, "d.npz", "d.xlsx", "d.npy"])
@quick
@given(data=st.data())
def test_a_garbled_file_gives_valid_bags_or_a_message(name, data):
    content = (TEXT | BINARY)[name]
    start = data.draw(st.integers(0, len(content)))
    length = data.draw(st.sampled_from([0, 1, 5, len(content)]))
    patch = data.draw(st.binary(max_size=3) | st.text("\"',;:{}\n\r\t@%#.e-0 ", max_size=4).map(str.encode))
    with contextlib.suppress(InputError):
        dataset = read_bytes(name, content[:start] + patch + content[start + length :])
        assert dataset.y is None or len(dataset.y) == len(dataset.bags)
        assert 0 < dataset.bags.n_instances <= 6
