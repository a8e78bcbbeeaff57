"""Folders with one file per bag."""

import pickle

import h5py
import numpy as np
import pytest

from milpipe import InputError, read_bags

SLIDES = {name: np.full((size, 3), size, np.float16) for size, name in enumerate(["s1.a", "Zoe\u0308", "007"], start=1)}


@pytest.fixture
def slides(tmp_path):
    (folder := tmp_path / "slides").mkdir()
    for name, features in SLIDES.items():
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["features"], file["coords"] = features, np.full((len(features), 2), 256 * len(features))
    (folder / "._s1.a.h5").write_bytes(b"left by macOS")
    return folder


def test_one_bag_per_file(slides):
    (slides / "labels.csv").write_text(
        "slide_id,case_id,label\ns1.a,p1,tumour\nZoë.svs,p2,normal\nh5/007.h5,p1,tumour\n"
    )
    dataset = read_bags(slides, group="case_id")
    assert dataset.bags.on_disk and dataset.bags.sizes.tolist() == [1, 2, 3]
    assert (dataset.y.tolist(), dataset.groups.tolist()) == (["tumour", "normal", "tumour"], ["p1", "p2", "p1"])
    bags = pickle.loads(pickle.dumps(dataset.bags))
    assert bags[1].tolist() == [[2, 2, 2]] * 2 and bags[1].dtype == np.float32
    assert bags.read_rows(2, 5)[:, 0].tolist() == [2, 3, 3]
    assert read_bags(slides, features="f3,f1").bags[0].shape == (1, 2)


def test_a_patients_slides_join_into_one_bag(slides, write):
    labels = write("slide_id,case_id,label\ns1.a,p1,1\nZoë,p2,0\n007,p1,1\n")
    dataset = read_bags(slides, labels=labels, bag="case_id")
    assert (dataset.bags.ids.tolist(), dataset.y.tolist()) == (["p1", "p2"], [1, 0])
    assert dataset.bags[0][:, 0].tolist() == [1, 3, 3, 3]
    assert dataset.coordinates[:, 0].tolist() == [256, 768, 768, 768, 512, 512]
    assert dataset.instance_ids[:2].tolist() == ["s1.a", "007"]


def test_unmatched_rows_and_files_are_listed(slides, write, caplog):
    labels = write("file,label\ns1.a,1\nZoë,0\n7,1\n")
    with pytest.raises(InputError, match=r"without a file: '7'. Files without a row: '007.h5'"):
        read_bags(slides, labels=labels)
    assert read_bags(slides, labels=labels, skip_unmatched=True).y.tolist() == [1, 0]
    assert "'007.h5'" in caplog.text


def test_key_chooses_among_arrays(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["small"], file["models/large"] = np.zeros((2, 3)), np.ones((1, 2, 5))
    with pytest.raises(InputError, match="Pass key= with"):
        read_bags(tmp_path)
    assert read_bags(tmp_path, key="models/large").bags[0].tolist() == [[1] * 5] * 2


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.ones((2, 4)), "b.npy has 4 features, where a.npy has 3"),
        (np.ones(3), "b.npy: A bag is a matrix"),
        (np.full((2, 3), np.inf, np.float16), "Bag 'b' holds infinity"),
    ],
)
def test_a_bad_file_is_named(second, message, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 3), np.float32))
    np.save(tmp_path / "b.npy", second)
    with pytest.raises(InputError, match=message):
        read_bags(tmp_path).bags.load()
