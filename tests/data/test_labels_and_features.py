"""Which columns are features, columns that restate the label, and labels that are missing."""

import numpy as np
import pandas as pd
import pytest

from milpipe import InputError, read_bags
from milpipe.errors import Question, interface

RANDOM = np.random.default_rng(0)
POTENCY = RANDOM.normal(6, 1, 80).round(2)
ACTIVE = (np.median(POTENCY) < POTENCY).astype(int)
LEVEL = np.digitize(POTENCY, [5.5, 6.5])


def table(y, size=2, **per_bag):
    bags = pd.DataFrame({"bag": np.arange(len(y)), "label": y} | per_bag)
    rows = bags.loc[bags.index.repeat(size)].reset_index(drop=True)
    return rows.assign(noise=np.random.default_rng(1).normal(size=len(rows)))


RESTATEMENTS = {
    "class cut from a quantity": (POTENCY, ACTIVE),
    "quantity behind a class": (ACTIVE, POTENCY),
    "quantity behind named classes": (np.array(["low", "mid", "high"])[LEVEL], POTENCY),
    "rare class": (POTENCY, np.quantile(POTENCY, 0.9) < POTENCY),
    "other units": (POTENCY, (10 ** (9 - POTENCY)).round(1)),
    "rounded": (POTENCY, POTENCY.round(1)),
    "another name": (np.where(ACTIVE, "yes", "no"), 1 - ACTIVE),
    "another name, with a slip": (ACTIVE, np.r_[1 - ACTIVE[0], ACTIVE[1:]]),
    "coarser classes": (np.array(["a", "b", "c"])[LEVEL], LEVEL == 1),
    "finer classes": (LEVEL == 1, LEVEL),
}


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("kind", RESTATEMENTS)
def test_a_restated_label_is_asked_about_and_either_answer_goes_on(kind, size):
    y, column = RESTATEMENTS[kind]
    rows = table(y, size, other=column)
    with pytest.raises(Question, match=r"'other'.*ignore=\['other'\].*features=\['\*', 'other'\]"):
        read_bags(rows)
    assert read_bags(rows, ignore="other").feature_names == ("noise",)
    assert read_bags(rows, features=["*", "other"]).feature_names == ("other", "noise")


def test_restatements_are_found_among_many_descriptors_and_for_each_label():
    descriptors = {f"d{number}": RANDOM.normal(size=80) + POTENCY / 2 for number in range(150)}
    rows = table(POTENCY, 1, **descriptors | {"d70": 10**-POTENCY, "d90": ACTIVE})
    with pytest.raises(Question, match=r"columns 'd70', 'd90' .* --ignore d70 --ignore d90"), interface("command"):
        read_bags(rows)
    with pytest.raises(Question, match="Column 'other'"):
        read_bags(table(np.arange(80) % 2, second=ACTIVE, other=POTENCY), label=["label", "second"])


@pytest.mark.parametrize("name", ["level_1", "log2_fold", "test", "index", "label_area", "target", "patient_id", "set"])
def test_a_real_column_that_varies_within_bags_is_a_feature_whatever_its_name(name, write):
    rows = table(ACTIVE).assign(**{name: RANDOM.normal(size=160)})
    for source in (rows, write(rows.to_csv(index=False, sep=";", decimal=","))):
        dataset = read_bags(source)
        assert dataset.feature_names == ("noise", name)
        np.testing.assert_allclose(dataset.bags.instances[:, 1], rows[name])


def test_a_bad_cell_in_such_a_column_is_reported():
    with pytest.raises(InputError, match=r"Row 2 .* 'high' in column 'level_1'"):
        read_bags(table([0, 1]).assign(level_1=["0.5", "high", "1.5", "2.5"]))


def test_whole_numbers_are_judged_by_name_and_content():
    counts, numbers = RANDOM.integers(500, size=160), np.arange(160)
    rows = table(ACTIVE, old_label=POTENCY).assign(
        label_area=counts, family=counts % 3, index=numbers, label_2=counts % 2
    )
    assert read_bags(rows).feature_names == ("noise", "label_area", "family")


@pytest.mark.parametrize("first", ["", "checked", "12e45678"])
def test_a_column_without_numbers_is_left_out_with_a_notice(first, write, caplog):
    path = write(
        table(ACTIVE, Remarks=[first, *(f"see {at}" if at % 5 else "" for at in range(79))]).to_csv(index=False)
    )
    assert read_bags(path).feature_names == ("noise",) and "left out: 'Remarks'" in caplog.text
    assert "Remarks=see 1" in read_bags(path, features="noise,Remarks").feature_names


@pytest.mark.parametrize("cells", [["12 mg", "3 mg"], ["<0.1", "<0.2"], ["5%", "7%"], ["$1", "$2"], ["low", "2"]])
def test_a_column_of_numbers_in_another_form_is_reported_and_not_dropped(cells):
    with pytest.raises(InputError, match=r"Row 1 .* in column 'dose', which is not a number"):
        read_bags(table([0, 1], dose=cells))


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "[Not Available]", "[Unknown]", "not reported", "unknown", "--", "?"])
@pytest.mark.parametrize("labels", [[0, 1, 1], [0.5, 1.5, 2.0], ["sick", "well", "sick"], [True, False, True]])
def test_unlabelled_bags_are_left_out_and_counted(gap, labels, write, caplog):
    rows = table([gap, labels[0], gap, *labels[1:]], group=list("abcde"))
    label_table = write(rows[["bag", "label"]].drop_duplicates().to_csv(index=False), "labels.csv")
    for dataset in (
        read_bags(write(rows.to_csv(index=False))),
        read_bags(rows.drop(columns="label"), labels=label_table),
    ):
        assert (dataset.bags.ids.tolist(), dataset.groups.tolist()) == (["1", "3", "4"], ["b", "d", "e"])
        assert dataset.y.tolist() == labels and dataset.y.dtype.kind == np.array(labels).dtype.kind
        assert dataset.bags.instances[:, 0].tolist() == rows.noise[[2, 3, 6, 7, 8, 9]].tolist()
    assert "2 of 5 bags have no label" in caplog.text


@pytest.mark.parametrize(
    "labels", [["+", "-", "++"], ["known", "unknown"], ["none", "mild", "severe"], ["1", "2", "3+"]]
)
def test_classes_that_only_resemble_gaps_or_numbers(labels):
    assert read_bags(table(labels)).y.tolist() == labels


def test_unlabelled_bags_of_array_files_and_folders(tmp_path):
    np.savez(tmp_path / "d.npz", X=np.eye(3), bag=[0, 1, 2], y=[1, np.nan, 0])
    assert read_bags(tmp_path / "d.npz").y.tolist() == [1, 0]
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", [[ord(name)]])
    dataset = read_bags(tmp_path, labels={"a": None, "b": "x", "c": "y"})
    assert dataset.bags.on_disk and [bag.item() for bag in dataset.bags] == [98, 99]


def test_an_unlabelled_bag_needs_no_instance_labels(write):
    text = "bag,label,instance_label,f\na,1,1,1\nb,,,2\nc,0,0,3\n"
    assert read_bags(write(text)).instance_y.tolist() == [1, 0]
    with pytest.raises(InputError, match=r"Row 4 .* no label in column 'instance_label'"):
        read_bags(write(text.replace("c,0,0", "c,0,")))


def test_a_bound_among_quantities_is_named_with_its_row(write):
    path = write(table([5.1, "NA", "<4.5", 6.25, 7]).to_csv(index=False))
    with pytest.raises(InputError, match=r"Row 6 \(bag '2'\) has the label '<4.5'"):
        read_bags(path)
    assert len(read_bags(path, target="multiclass").bags) == 4
