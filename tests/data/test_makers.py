"""Bags made of molecules, texts and pictures."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

import milpipe
from milpipe import ImageBags, InputError, MoleculeBags, TextBags, read_bags
from milpipe.data.source import DataSource
from milpipe.learners.auto.views.fingerprints import Fingerprints, fingerprint_columns
from milpipe.models.writing import write_table

NSK = {"name": "NSK", "trials": 3}
RINGS = ["c1ccccc1", "C1CC1", "C1CCC1", "C1CCCC1", "c1ccncc1", "c1ccsc1", "c1ccoc1", "C1CCOC1", "C1CCNC1", "C1COC1"]


@pytest.fixture
def chem():
    return pytest.importorskip("rdkit.Chem", reason="the extra `molecules` is not installed")


@pytest.fixture
def molecules(chem):
    rows = [(f"{tail}{ring}", "yes" if "O" in tail else "no") for ring in RINGS for tail in ("CCCC", "OCCC")]
    return pd.DataFrame(rows, columns=["smiles", "label"])


def test_descriptors_of_a_straight_molecule(chem):
    molecule, conformer = chem.MolFromSmiles("FC#CCl"), chem.Conformer(4)
    conformer.SetPositions(np.outer([0.0, 1.3, 2.5, 4.5], [0, 0.6, 0.8]))
    molecule.AddConformer(conformer)
    maker = MoleculeBags(n_bits=0)
    found = dict(zip(maker.get_feature_names_out(), maker.transform([molecule])[0][0], strict=True))
    assert found["length"] == pytest.approx(4.5)
    assert found["radius of gyration"] == pytest.approx(np.std([0, 1.3, 2.5, 4.5]))
    assert [found["NPR1"], found["NPR2"]] == pytest.approx([0, 1], abs=1e-6)
    assert np.expm1([found[f"halogen to halogen at {d} A"] for d in (3, 5, 7)]) == pytest.approx([0.25, 0.75, 0])


def test_a_bag_depends_only_on_the_molecule_and_comes_from_the_cache(chem, monkeypatch):
    first = MoleculeBags().transform(["CCCCCO"])[0].toarray()
    assert len(first) > 1
    monkeypatch.setattr("milpipe.data.makers.conformers.embedded", lambda *arguments: pytest.fail("not cached"))
    np.testing.assert_array_equal(clone(MoleculeBags()).fit_transform(["[Na+].OCCCCC"])[0].toarray(), first)


def test_scaffolds_are_groups_within_the_parts_of_a_split(molecules):
    assert read_bags(molecules, smiles="smiles").groups[:4].tolist() == ["c1ccccc1"] * 2 + ["C1CC1"] * 2
    assert read_bags(molecules, smiles="smiles", group="none").groups is None
    assert (
        len(set(read_bags(molecules.assign(part=["train", "test"] * 10), smiles="smiles", split="part").groups)) == 20
    )


def test_a_saved_model_takes_smiles_and_keeps_the_rows_of_failures(chem, molecules, write, tmp_path, caplog):
    milpipe.fit_model(molecules, NSK, smiles="smiles", conformers=3, folds=0).save(tmp_path / "model")
    model, new = milpipe.load_model(tmp_path / "model"), write("smiles\nC1CC\nOCCCc1ccccc1\nnonsense\nCCCCC1CC1\n")
    table = model.bag_table(new)
    assert table["bag"].to_pylist() == ["C1CC", "OCCCc1ccccc1", "nonsense", "CCCCC1CC1"]
    assert table["prediction"].to_pylist() == model.predict(new).tolist() == [None, "yes", None, "no"]
    assert np.isnan(model.predict_proba(new)).all(axis=1).tolist() == [True, False, True, False]
    assert "row 2 ('C1CC'), since it is not a valid molecule" in caplog.text

    write_table(model.bag_table(new), str(tmp_path / "out.csv"))
    assert (tmp_path / "out.csv").read_text().splitlines()[1].rstrip(",") == "C1CC"

    found = model.predictions(new, instances=True)
    found.write_key_conformers(tmp_path / "key.sdf")
    best = found.by_bag(key_instances=True)["key_score"].drop_null()
    np.testing.assert_allclose(model.instance_table(tmp_path / "key.sdf")["score"], best, atol=1e-3)
    assert [one.GetProp("prediction") for one in chem.SDMolSupplier(str(tmp_path / "key.sdf"))] == ["yes", "no"]


def test_records_of_one_title_are_the_conformers_of_a_bag(chem, tmp_path):
    from rdkit.Chem.rdDistGeom import EmbedMultipleConfs

    with chem.SDWriter(str(tmp_path / "a.sdf")) as writer:
        for name, smiles, count in (("one", "CCCCO", 3), ("two", "CCCN", 2)):
            molecule = chem.AddHs(chem.MolFromSmiles(smiles))
            molecule.SetProp("_Name", name), molecule.SetProp("pKi", f"{count}.5")
            for number in EmbedMultipleConfs(molecule, count, randomSeed=1):
                writer.write(molecule, confId=number)
    data = read_bags(tmp_path / "a.sdf", label="pKi")
    assert (data.bags.ids.tolist(), data.bags.sizes.tolist(), data.y.tolist()) == (["one", "two"], [3, 2], [3.5, 2.5])


def test_auto_compares_fingerprints_by_tanimoto():
    random = np.random.default_rng(0)
    counts = random.poisson(0.5, (30, 80))
    bags = milpipe.Bags.from_list([np.c_[random.normal(size=(2, 3)), [own, own]] for own in counts])
    assert fingerprint_columns(bags).tolist() == list(range(3, 83))
    assert not len(fingerprint_columns(bags.singletons()))
    expected = np.minimum(counts[:, None], counts).sum(axis=2) / np.maximum(counts[:, None], counts).sum(axis=2)
    np.testing.assert_allclose(Fingerprints.fit(bags, None, 0, ["counts"])[1]["counts"], expected)


@pytest.mark.parametrize(
    ("module", "option", "extra"), [("rdkit.Chem", "smiles", "molecules"), ("skimage", "image", "images")]
)
def test_a_missing_extra_is_named(module, option, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install 'milpipe\[{extra}\]'"):
        read_bags(pd.DataFrame({"raw": ["C"], "label": [1]}), **{option: "raw"})


@pytest.fixture
def documents():
    random, rows = np.random.default_rng(0), []
    for number in range(40):
        words = [f"w{word}" for word in random.integers(60, size=100)]
        words[40 + number : 40 + number] = ["tumour,", "found;\nhere"] * (number % 2)
        rows.append((" ".join(words), number % 2, "train" if number < 30 else "test"))
    return pd.DataFrame(rows, columns=["body", "label", "part"])


def test_passages_are_weighed_as_scikit_learn_does(documents):
    maker = TextBags(20).fit(documents["body"])
    passages = [passage for bag in maker.make(documents["body"].tolist()) for passage in bag.ids]
    assert passages[0].split()[10:] == passages[1].split()[:10]
    expected = TfidfVectorizer(vocabulary=maker.words_, sublinear_tf=True).fit_transform(passages)
    np.testing.assert_allclose(maker.transform(documents["body"]).instances.toarray(), expected.toarray())


@pytest.mark.parametrize("seed", range(5))
def test_every_sentence_that_fits_is_whole_in_some_passage_and_cut_in_none(seed):
    lengths = np.random.default_rng(seed).integers(1, 13, 30)
    sentences = [" ".join([f"s{number}"] * length) + "." for number, length in enumerate(lengths)]
    texts = [" ".join(sentences)] * 2
    passages = TextBags(12).fit(texts).make(texts)[0].ids
    assert max(len(passage.split()) for passage in passages) <= 12
    assert {part.strip() + "." for passage in passages for part in passage.split(".")[:-1]} == set(sentences)


def test_test_texts_have_no_say_in_the_vocabulary_or_the_weights(documents):
    documents.loc[30:, "body"] += " novel w1 w1"
    method = {"name": "NSK", "params": {"gamma": 0.01, "C": 1}, "search": {}}
    together = milpipe.fit_model(documents, method, text="body", split="part", scale="none")
    alone = milpipe.fit_model(documents[:30], method, text="body", folds=0, scale="none")
    np.testing.assert_allclose(together.held_out.decisions.scores, alone.bag_table(documents[30:])["score"], atol=1e-3)


def test_the_key_instance_is_the_telling_passage(documents, tmp_path):
    documents.to_csv(path := tmp_path / "texts.csv", index=False)
    milpipe.fit_model(path, text="body", passage_words=10, folds=0).save(tmp_path / "model")
    model = milpipe.load_model(tmp_path / "model")
    keys = model.bag_table(path, key_instances=True)["key_instance"].to_pylist()
    assert np.mean(["tumour" in key or "found" in key for key in keys[1::2]]) >= 0.9
    assert model.score(path, resamples=0).is_training_score
    assert model.predict(pd.DataFrame({"body": ["...", "unheard of"]}))[0] is None


@pytest.fixture
def pictures(tmp_path):
    """Grey noise, with a red square at a known place in every second picture."""
    pytest.importorskip("skimage", reason="the extra `images` is not installed")
    random, rows = np.random.default_rng(0), []
    for number in range(12):
        pixels = np.repeat(random.integers(80, 160, (60, 80, 1), np.uint8), 3, axis=2)
        x, y = random.integers(10, 50, 2)
        if number % 2:
            pixels[y - 8 : y + 8, x - 8 : x + 8] = 220, 20, 20
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        rows.append((f"{number}.png", number % 2, x, y))
    table = pd.DataFrame(rows, columns=["picture", "label", "across", "down"])
    table.to_csv(tmp_path / "pictures.csv", index=False)
    return table


def test_a_blob_holds_its_colour_and_the_differences_of_its_neighbours(pictures):
    pixels = np.zeros((72, 72, 3), np.uint8)
    pixels[24:48, 24:48, 0], pixels[:24, :, 2] = 255, 255
    (bag,) = ImageBags("blobs", regions_across=3).make([pixels])
    assert bag.coordinates.tolist() == [[36, 36]]
    np.testing.assert_allclose(bag.instances.reshape(5, 3), [[1, 0, 0], [-1, 0, 1], *[[-1, 0, 0]] * 3])


@pytest.mark.parametrize("regions", ["patches", "segments"])
def test_the_key_region_is_the_object(pictures, regions, tmp_path):
    path = tmp_path / "pictures.csv"
    milpipe.fit_model(path, image="picture", regions=regions, regions_across=5, folds=0).save(tmp_path / "model")
    keys = milpipe.load_model(tmp_path / "model").bag_table(path, key_instances=True).to_pandas()
    offsets = keys[["key_x", "key_y"]].to_numpy() - pictures[["across", "down"]].to_numpy()
    assert np.abs(offsets[1::2]).max() < 16  # both squares have that side, so they overlap


def test_heatmaps_are_drawn_over_the_pictures_and_studies_see_their_files(pictures, tmp_path):
    path, few = tmp_path / "pictures.csv", tmp_path / "few.csv"
    model = milpipe.fit_model(path, NSK, image="picture", regions_across=4, folds=0)
    few.write_text("picture\nabsent.png\n1.png\n")
    (written,) = milpipe.write_heatmaps(model, few, tmp_path / "maps").values()
    assert len(json.loads(written.with_suffix(".geojson").read_text())["features"]) == 7 * 5
    with pytest.raises(InputError, match="input"):
        milpipe.write_heatmaps(model, few, tmp_path, overwrite=True)
    assert DataSource(path=few, image="picture").files() == [few, tmp_path / "1.png"]
