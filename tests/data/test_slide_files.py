"""The files that pathologists hold: those of CLAM, TRIDENT, STAMP and slideflow."""

import sys

import h5py
import numpy as np
import pandas as pd
import pytest

from milpipe import InputError, read_bags
from milpipe.data.dataset import Slide
from milpipe.data.source import parse_sources
from milpipe.selection.folds import nested_folds
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import inner_splits, outer_split

NAMES = [f"s{number}" for number in range(12)]
LABELS = pd.DataFrame({"slide_id": NAMES, "case_id": [f"p{n // 2}" for n in range(12)], "label": [0, 0, 1, 1] * 3})


def save_slides(folder, names=NAMES):
    folder.mkdir()
    for name in names:
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["features"], file["coords"] = np.full((2, 3), NAMES.index(name), "f4"), [[0, 0], [256, 0]]
    return folder


@pytest.fixture
def slides(tmp_path):
    return save_slides(tmp_path / "slides")


def save_split(path, **columns):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame({side: pd.Series(names) for side, names in columns.items()}).to_csv(path)


def outer_folds(dataset):
    protocol = Protocol.parse({"folds": {"inner": 2}})
    folds = nested_folds("slides", dataset.y == 1, dataset.groups, dataset.split, protocol, exact=False)
    for fold in folds:
        for train, test in inner_splits(fold.inner):
            assert sorted([*train, *test]) == outer_split(fold.inner).train.tolist()
    return [[dataset.bags.ids[side].tolist() for side in outer_split(fold.inner)] for fold in folds]


@pytest.mark.parametrize("order", [1, -1])
def test_two_label_tables_are_joined(slides, write, order, caplog):
    patients = write("Patient;status\np0;0\np1;1\np1;1\np2;0\np3;1\np4;0\np9;1\n", "patients.csv")
    files = pd.DataFrame({"PATIENT": LABELS.case_id, "FILENAME": LABELS.slide_id + ".h5"})
    dataset = read_bags(slides, labels=[patients, files][::order])
    assert dataset.y.tolist() == LABELS.label[:10].tolist() and dataset.groups.tolist() == LABELS.case_id[:10].tolist()
    assert [bag[0, 0] for bag in dataset.bags] == list(range(10))
    assert "2 of 12 bags have no label" in caplog.text


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("person,age\np0,3\n", "share no column"),
        ("case_id,age\nq0,3\n", "no value of 'case_id' in common"),
        ("case_id,age\np0,3\np0,4\n", "single row for each value"),
        ("case_id,label\np0,0.0\np1,0\n", "disagree on 'label' where 'case_id' is 'p1'"),
    ],
)
def test_tables_that_cannot_be_joined(slides, write, other, message):
    with pytest.raises(InputError, match=message):
        read_bags(slides, labels=[LABELS, write(other)])


@pytest.mark.parametrize(
    ("marks", "n_train"), [(["Train", "train", "val", "TEST"], 9), (["train", "train", "Validation", "val"], 6)]
)
def test_validation_bags_are_trained_on_unless_there_are_no_test_bags(slides, marks, n_train):
    dataset = read_bags(slides, labels=LABELS.assign(part=np.repeat(marks, 3)), split="part", group="none")
    assert dataset.test_bags().tolist() == list(range(n_train, 12))
    assert outer_folds(dataset) == [[NAMES[:n_train], NAMES[n_train:]]]


def test_fold_columns(slides):
    folds = {f"fold_{k}": np.where(np.arange(12) // 4 == k, "test", "train") for k in range(3)}
    dataset = read_bags(slides, labels=LABELS.assign(**folds), split="fold_*")
    assert [test for _, test in outer_folds(dataset)] == [NAMES[:4], NAMES[4:8], NAMES[8:]]
    with pytest.raises(InputError, match="but 'fold_1' has '1', '2'"):
        read_bags(slides, labels=LABELS.assign(**folds | {"fold_1": [1, 2] * 6}), split="fold_*")


def test_a_folder_of_split_files(slides, tmp_path, caplog):
    splits = tmp_path / "splits"
    save_split(splits / "splits_2.csv", train=[*NAMES[:6], "gone"], val=NAMES[6:8], test=["s8.svs", "s9.svs"])
    save_split(splits / "splits_10.csv", train=NAMES[2:], val=NAMES[:2], test=NAMES[:2])
    (splits / "splits_2_bool.csv").write_text(",train,val,test\ns0,True,False,False\n")
    dataset = read_bags(slides, labels=LABELS, split=splits)
    assert outer_folds(dataset) == [[NAMES[:8], NAMES[8:10]], [NAMES[2:], NAMES[:2]]]
    assert len(dataset.test_bags()) == 0 and "'gone'" in caplog.text
    one = read_bags(slides, labels=LABELS, split=str(splits / "splits_2.csv"))
    assert one.split.tolist() == ["train"] * 8 + ["test"] * 2 and "in no split file are left out: 's10'" in caplog.text
    joined = read_bags(slides, labels=LABELS, split=splits / "splits_10.csv", bag="case_id")
    assert joined.split.tolist() == ["test"] + ["train"] * 5


def test_split_files_may_list_patients_but_not_divide_them(slides, tmp_path):
    save_split(path := tmp_path / "splits_0.csv", train=["p0", "p1", "p2", "p3"], val=["p4", "p5"])
    assert read_bags(slides, labels=LABELS, split=path).test_bags().tolist() == [8, 9, 10, 11]
    save_split(path, train=NAMES[:9], test=NAMES[9:])
    with pytest.raises(InputError, match="'p4' on both sides"):
        read_bags(slides, labels=LABELS, split=path)
    with pytest.raises(InputError, match="'p4' would be both trained on and tested"):
        read_bags(slides, labels=LABELS, split=path, bag="case_id")


def test_a_study_finds_its_tables_beside_itself(slides, tmp_path):
    LABELS[["slide_id", "case_id"]].to_csv(tmp_path / "slides.csv")
    LABELS[["case_id", "label"]].to_csv(tmp_path / "cases.csv")
    save_split(tmp_path / "splits/splits_0.csv", train=NAMES[:8], test=NAMES[8:])
    (source,) = parse_sources({"path": "slides", "labels": ["cases.csv", "slides.csv"], "split": "splits"}, tmp_path)
    assert [file.name for file in source.files()[12:]] == ["cases.csv", "slides.csv", "splits_0.csv"]
    assert source.load().test_bags().tolist() == [8, 9, 10, 11]


@pytest.mark.parametrize("inside", [False, True])
def test_one_table_serves_the_training_and_the_test_folder(tmp_path, inside, caplog):
    train, _ = save_slides(tmp_path / "train", NAMES[:8]), save_slides(tmp_path / "test", NAMES[8:])
    LABELS.to_csv(table := (train if inside else tmp_path) / "labels.csv", index=False)
    (source,) = parse_sources({"path": "train", "test": "test", "labels": None if inside else table}, tmp_path)
    dataset = source.load()
    assert dataset.y.tolist() == LABELS.label.tolist() and dataset.test_bags().tolist() == [8, 9, 10, 11]
    assert "left out" not in caplog.text
    (tmp_path / "test/s11.h5").unlink()
    with pytest.raises(InputError, match=r"without a file: 's11'\."):
        source.load()


def test_every_slide_suffix(slides):
    suffixes = [".svs", ".ome.tiff", ".scn", ".CZI", ".ndpi", ".mrxs", ".vsi", ".bif", ".dcm", ".svs.h5", ".pt", ""]
    (slides / "s0.h5").rename(slides / "s0.ndpi.h5")
    (slides / "s1.h5").rename(slides / "s1.ome.h5")
    dataset = read_bags(slides, labels=LABELS.assign(slide_id="D:\\wsi\\" + LABELS.slide_id + suffixes))
    assert [bag[0, 0] for bag in dataset.bags] == list(range(12))
    with pytest.raises(InputError, match=r"without a file: 's3\.b'"):
        read_bags(slides, labels=LABELS.replace("s3", "s3.b"))


@pytest.mark.parametrize("shape", [(0,), (0, 3)])
def test_a_slide_without_tiles_is_left_out(slides, shape, caplog):
    with h5py.File(slides / "s2.h5", "w") as file:
        file["features"], file["coords"] = np.zeros(shape), np.zeros((0, 2))
    dataset = read_bags(slides, labels=LABELS)
    assert dataset.bags.ids.tolist() == NAMES[:2] + NAMES[3:] and dataset.y.tolist() == LABELS.label.drop(2).tolist()
    assert "1 file has no tiles, and is left out: 's2.h5'" in caplog.text
    assert read_bags(slides, labels=LABELS, bag="case_id").bags.sizes.tolist() == [4, 2, 4, 4, 4, 4]


def test_a_patient_is_positive_if_any_slide_is(slides):
    labels = LABELS.assign(label=["tumour", "normal", "normal", "normal", "", "tumour", "normal", ""] + ["normal"] * 4)
    with pytest.raises(InputError, match="combine_labels='any'"):
        read_bags(slides, labels=labels, bag="case_id")
    with pytest.raises(InputError, match="Which class is positive"):
        read_bags(slides, labels=labels, bag="case_id", combine_labels="any")
    dataset = read_bags(slides, labels=labels, bag="case_id", combine_labels="any", positive="tumour")
    found = dict(zip(dataset.bags.ids.tolist(), dataset.y.tolist(), strict=True))
    assert found == {"p0": "tumour", "p1": "normal", "p2": "tumour", "p4": "normal", "p5": "normal"}


def test_what_extractors_record_about_slides(tmp_path):
    np.save(tmp_path / "flow.npy", np.ones((2, 3)))
    np.savez(tmp_path / "flow.index.npz", [[128, 128], [384, 128]])
    for name in ("stamp", "trident"):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["feats"], file["coords"] = np.ones((1, 3)), [[512, 0]]
            if name == "stamp":
                file.attrs["tile_size_um"] = 256.0
            else:
                file["coords"].attrs.update(patch_size_level0=512, level0_width=9000, level0_height=7000)
    dataset = read_bags(tmp_path)
    assert dataset.coordinates.tolist() == [[128, 128], [384, 128], [512, 0], [512, 0]]
    expected = {"flow": Slide(centred=True), "stamp": Slide(256, in_microns=True), "trident": Slide(512, 9000, 7000)}
    assert dataset.slides == expected


def test_tensors(tmp_path):
    torch = pytest.importorskip("torch", reason="reading .pt files needs the `torch` extra")
    values = torch.arange(6.0).reshape(3, 2)
    torch.save(values.clone().requires_grad_(), tmp_path / "a.pt")
    torch.save(values.bfloat16()[None], tmp_path / "b.pt")
    torch.save({"feats": values.half(), "name": "c"}, tmp_path / "c.pt", _use_new_zipfile_serialization=False)
    torch.save(torch.empty(0), tmp_path / "d.pt")
    assert [bag.tolist() for bag in read_bags(tmp_path).bags] == [values.tolist()] * 3
    torch.save(np.ones((3, 2)), tmp_path / "d.pt")
    with pytest.raises(InputError, match=r"d\.pt: .*objects other than tensors"):
        read_bags(tmp_path)


def test_tensors_without_torch(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "a.pt").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"pip install 'milpipe\[torch\]'"):
        read_bags(tmp_path)
    np.save(tmp_path / "a.npy", np.ones((2, 3)))
    assert len(read_bags(tmp_path).bags) == 1
