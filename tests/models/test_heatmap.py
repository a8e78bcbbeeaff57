"""Heatmaps: what the pictures and the GeoJSON show, and where they are written."""

import json
from dataclasses import replace

import h5py
import matplotlib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from milpipe import Bags, Dataset, InputError, fit_model, write_heatmaps
from milpipe.cli.app import app
from milpipe.data.dataset import Slide
from milpipe.models.heatmap.picture import colour_scale
from milpipe.models.heatmap.tiles import ScoredSlide
from milpipe.models.heatmap.writing import file_stems

GRID = np.array([(x, y) for y in range(4) for x in range(6)]) * 100
WITNESS = 5  # the top right tile
LINEAR = {"name": "MI-SVM", "params": {"kernel": "linear"}, "search": {"C": [1]}}


def slides(y, ids=None, **fields):
    """Slides whose witness is raised in the feature that their label numbers, from 1."""
    bags = np.random.default_rng(0).normal(scale=0.1, size=(len(y), len(GRID), 3))
    for bag, label in zip(bags, y, strict=True):
        bag[WITNESS, label - 1] += 5 * (label > 0)
    stacked = Bags(np.vstack(bags), np.arange(len(y) + 1) * len(GRID), ids or [f"s{n}" for n in range(len(y))])
    return Dataset(stacked, np.array(y), **{"coordinates": np.tile(GRID, (len(y), 1))} | fields)


@pytest.fixture(scope="module")
def model():
    return fit_model(slides([0, 1] * 5), LINEAR, folds=0, inner_folds=2, scale="none")


def tiles(picture):
    """Each tile's outline, score and colour, from the GeoJSON file beside a picture."""
    features = json.loads(picture.with_suffix(".geojson").read_text())["features"]
    assert {feature["properties"]["objectType"] for feature in features} == {"tile"}
    outlines = np.array([feature["geometry"]["coordinates"][0] for feature in features])
    scores = np.array([list(feature["properties"]["measurements"].values()) for feature in features])[:, 0]
    return outlines, scores, np.array([feature["properties"]["color"] for feature in features])


def places_of(colour, picture):
    """The x and y of the pixels that have a colour, left of the colour bar."""
    pixels = np.asarray(Image.open(picture).convert("RGB"))[:, :-200].astype(int)
    return np.argwhere(np.abs(pixels - colour).max(axis=2) <= 1)[:, ::-1]


def test_tiles_have_their_places_and_scores_on_one_scale(model, tmp_path):
    data = slides([0, 1])
    pictures = write_heatmaps(model, data, tmp_path)
    (outlines, low, pale), (_, high, strong) = map(tiles, pictures.values())
    assert outlines[WITNESS].tolist() == [[500, 0], [600, 0], [600, 100], [500, 100], [500, 0]]
    scores = np.r_[low, high]
    np.testing.assert_allclose(scores, model.instance_table(data)["score"], rtol=1e-5)
    expected = matplotlib.colormaps["coolwarm"](0.5 + scores / max(scores.max(), -scores.min() / 2) / 2, bytes=True)[
        :, :3
    ]
    np.testing.assert_allclose(np.r_[pale, strong], expected, atol=3)
    hottest = places_of(strong[WITNESS], pictures["s1"])
    assert high.argmax() == WITNESS and len(hottest) > 100**2 and len(places_of(strong[WITNESS], pictures["s0"])) == 0
    assert hottest[:, 0].min() > 800 and hottest[:, 1].max() < 350  # at the top right


def test_the_scale_bends_where_a_few_tiles_dwarf_the_rest():
    scores = np.r_[np.full(997, 1e-4), 0.3, 3, 30]
    slide = ScoredSlide("s", "", "", np.zeros((1000, 2)), 1, scores, Slide())
    background, *witnesses = colour_scale([slide], True, None).norm(scores[-4:])
    assert background == pytest.approx(0.5, abs=0.01) and 0.55 < witnesses[0] < witnesses[1] < witnesses[2] == 1
    assert colour_scale([slide], True, (-30, 30)).norm(3) == pytest.approx(0.55)


@pytest.mark.parametrize(
    ("about", "options", "first_tile"),
    [
        (Slide(tile_size=200), {}, [0, 0, 200, 200]),
        (Slide(centred=True), {}, [-50, -50, 50, 50]),
        (Slide(100, in_microns=True), {"pixel_size": 0.25}, [0, 0, 400, 400]),
        (Slide(tile_size=200), {"tile_size": 50}, [0, 0, 50, 50]),
    ],
)
def test_the_size_of_tiles(model, tmp_path, about, options, first_tile):
    (picture,) = write_heatmaps(model, slides([1], slides={"s0": about}), tmp_path, **options).values()
    assert tiles(picture)[0][0, [0, 2]].ravel().tolist() == first_tile


def test_a_thumbnail_lies_under_its_tiles(model, tmp_path):
    image = np.full((80, 120, 3), 255, np.uint8)
    image[:10, 50:60] = green = (0, 200, 0)  # the witness, at a tenth of the size
    Image.fromarray(image).save(thumbnail := tmp_path / "s0.svs.png")
    data = slides([1], slides={"s0": Slide(100, 1200, 800)})
    (picture,) = write_heatmaps(model, data, tmp_path / "maps", thumbnails=tmp_path).values()
    pixels = np.asarray(Image.open(picture).convert("RGB"))[:, :-200].astype(int)
    red = np.argwhere(pixels[..., 0] - pixels[..., 2] > 80)[:, ::-1]
    between_panels = np.array([6.15 * 150, 0])
    np.testing.assert_allclose(red.mean(axis=0), places_of(green, picture).mean(axis=0) + between_panels, atol=3)
    with pytest.raises(InputError, match="Pass downsample="):
        write_heatmaps(model, slides([1], coordinates=GRID + 100), tmp_path / "other", thumbnails=thumbnail)
    with pytest.raises(InputError, match="does not fit"):
        write_heatmaps(model, data, tmp_path / "other", thumbnails=thumbnail, downsample=2)


def test_each_bag_is_drawn_for_its_own_class_unless_one_is_named(tmp_path):
    model = fit_model(slides([1, 2, 3] * 4, target="multiclass"), LINEAR, folds=0, inner_folds=2, scale="none")
    own = write_heatmaps(model, slides([2]), tmp_path / "own")["s0"]
    other = write_heatmaps(model, slides([2]), tmp_path / "other", show="3")["s0"]
    assert "Tile score for class 2" in own.with_suffix(".geojson").read_text() and tiles(own)[1].argmax() == WITNESS
    assert tiles(other)[1].max() < 0


def test_a_tuned_threshold_does_not_tint_tiles_without_evidence(tmp_path):
    model = fit_model(slides([0, 1] * 10), "Attention", folds=0, inner_folds=2, scale="none")
    plain = write_heatmaps(replace(model, threshold=None), slides([1]), tmp_path / "plain")["s0"]
    tuned = write_heatmaps(replace(model, threshold=np.array(-1.5)), slides([1]), tmp_path / "tuned")["s0"]
    np.testing.assert_allclose(tiles(tuned)[1], tiles(plain)[1], atol=1e-4)


def test_file_names_are_safe_and_distinct():
    random = np.random.default_rng(0)
    pieces = ["..", "/", "\\", "a", "A", "é", "e\u0301", ":", " ", "\0", "con", "~", "x" * 300, "漢" * 100, "_", ".png"]
    names = ["".join(random.choice(np.array(pieces, object), random.integers(0, 4))) for _ in range(2000)]
    stems = file_stems([*names, "TCGA-05.4250"])
    assert len({stem.casefold() for stem in stems}) == len(stems) and stems[-1] == "TCGA-05.4250"
    for stem in stems:
        assert not set(stem) & set("/\\:\0") and stem[0] != "." and len(stem.encode()) < 240 and stem != "con"


def test_ids_stay_inside_the_folder(model, tmp_path):
    pictures = write_heatmaps(model, slides([0, 1], ids=["../$x^", "/a/漢"]), tmp_path / "maps")
    assert list(pictures) == ["../$x^", "/a/漢"] and len(list(tmp_path.rglob("*.*"))) == 4
    assert {path.parent for path in tmp_path.rglob("*.*")} == {tmp_path / "maps"}


def test_without_coordinates(model, tmp_path):
    with pytest.raises(InputError, match="has no coordinates"):
        write_heatmaps(model, replace(slides([1]), coordinates=None), tmp_path / "maps")
    assert not (tmp_path / "maps").exists()


def test_the_command_draws_each_file_of_a_patient_and_spares_its_inputs(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "features").mkdir()
    for name, bag in zip("ab", slides([0, 1]).bags, strict=True):
        with h5py.File(f"features/{name}.h5", "w") as file:
            file["features"], file["coords"] = bag, GRID
    pd.DataFrame({"slide_id": ["a.svs", "b.svs"], "case_id": "p"}).to_csv("cases.csv", index=False)
    model.save("m.model")

    def run(model_file, *flags):
        arguments = ["heatmap", model_file, "features", "--labels", "cases.csv", "--bag", "case_id", "-o", "maps"]
        CliRunner().invoke(app, [*arguments, *flags], catch_exceptions=False)

    run("m.model")
    assert sorted(path.name for path in (tmp_path / "maps").iterdir()) == ["a.geojson", "a.png", "b.geojson", "b.png"]
    with pytest.raises(InputError, match="Pass --overwrite"):
        run("m.model")
    for thumbnails in ("maps", "maps/b.png"):
        with pytest.raises(InputError, match="an input"):
            run("m.model", "--overwrite", "--thumbnails", thumbnails)
    model.save("maps/a.png")
    with pytest.raises(InputError, match="an input"):
        run("maps/a.png", "--overwrite")
