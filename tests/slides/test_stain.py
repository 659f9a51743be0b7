import json

import numpy as np
import pytest
from drawings import field, glass, section, write_cohort, write_tiff

import napari_histograph as hg
from napari_histograph.errors import SlideError
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.stain import normalised

METHODS = ["macenko", "reinhard"]
# Optical densities of haematoxylin and eosin in two laboratories.
HERE = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]])
THERE = np.array([[0.68, 0.68, 0.27], [0.09, 0.95, 0.30]])


def restained(pixels, powers=(1.3, 1.5, 0.9)):
    return (243 * (pixels / 243) ** np.array(powers)).clip(0, 255).astype(np.uint8)


def through(method, path):
    with open_slide(path) as slide:
        return normalised(slide, method).read(0, 0, 0, slide.width, slide.height).astype(int)


def test_macenko_recovers_the_concentrations_that_were_mixed(tmp_path):
    rng = np.random.default_rng(0)
    amounts = rng.uniform(0.2, 1, (60, 60, 2)) * (rng.random((60, 60, 2)) < 0.7)
    amounts = (amounts + [0, 0.4] * ~amounts.any(axis=2, keepdims=True)).repeat(8, 0).repeat(8, 1)
    pixels = (255 * np.exp(-(amounts * (1.2, 0.8)) @ THERE)).round().astype(np.uint8)
    strengths = np.array([1.9705, 1.0308]) / np.percentile(amounts, 99, axis=(0, 1))
    found = through("macenko", write_tiff(tmp_path / "a.tif", pixels, 1))
    assert np.abs(found - 240 * np.exp(-(amounts * strengths) @ HERE)).mean() < 2


@pytest.mark.parametrize("method", METHODS)
def test_two_stainings_of_a_section_come_together_and_glass_stays_glass(tmp_path, method):
    pair = section()[0], restained(section()[0])
    first, second = (through(method, write_tiff(tmp_path / "a.tif", p, 0.5)) for p in pair)
    tissue, before = pair[0][..., 1] < 220, np.abs(pair[0].astype(int) - pair[1])
    assert np.abs(first - second)[tissue].mean() < before[tissue].mean() / 2
    for bare in (first[:100, :100], second[:100, :100]):
        assert bare.mean(axis=(0, 1)) == pytest.approx([241] * 3, abs=4)
        assert bare.std(axis=(0, 1)).max() < 8


@pytest.mark.parametrize("method", METHODS)
def test_a_region_is_normalised_alike_whatever_is_read_with_it(slide, method):
    part = normalised(open_slide(slide), method).read(0, 700, 600, 64, 48)
    assert np.abs(part - through(method, slide)[600:648, 700:764]).max() <= 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["glass", "white", "one colour", "grey"])
def test_a_slide_with_no_two_stains_does_not_break_it(tmp_path, method, kind):
    pixels = {
        "glass": glass(300, 300),
        "white": np.full((300, 300, 3), 255, np.uint8),
        "one colour": np.full((300, 300, 3), (220, 140, 190), np.uint8),
        "grey": field(300)[..., 1],
    }[kind]
    found = through(method, write_tiff(tmp_path / "a.tif", pixels, 0.5))
    if kind in ("glass", "white"):
        assert np.array_equal(found, pixels)
    assert 40 < found.mean() <= 255
    assert (found.std(axis=(0, 1)).max() > 10) == (kind == "grey")


def test_a_dark_background_is_refused(tmp_path):
    path = write_tiff(tmp_path / "a.tif", 255 - section()[0], 0.5)
    with pytest.raises(SlideError, match="no stain to normalise"):
        hg.patch_graph(path, stain="macenko")


@pytest.mark.slow
def test_a_model_records_its_normalisation_and_applies_it(tmp_path):
    model = hg.train(write_cohort(tmp_path / "c", 4), tmp_path / "m", stain="macenko", epochs=1)
    assert json.loads((model.folder / "model.json").read_text())["settings"]["stain"] == "macenko"
    pair = [
        write_tiff(tmp_path / f"{n}.tif", pixels, 0.5)
        for n, pixels in enumerate((field(seed=50), restained(field(seed=50))))
    ]
    plain = [hg.patch_graph(path).features.values for path in pair]
    own = [hg.classify(model.folder, path).features.values for path in pair]
    assert np.array_equal(own[0], hg.patch_graph(pair[0], stain="macenko").features.values)
    assert np.linalg.norm(own[0] - own[1]) < np.linalg.norm(plain[0] - plain[1]) / 2


@pytest.mark.slow
def test_a_voting_model_applies_it_too(tmp_path):
    cohort, path = write_cohort(tmp_path / "c", 4), write_tiff(tmp_path / "a.tif", field(), 0.5)
    other, gaps = write_tiff(tmp_path / "b.tif", restained(field()), 0.5), []
    for stain in ("none", "reinhard"):
        options = {"preset": "compact", "tile_size": 32, "epochs": 3, "precision": "float32"}
        model = hg.train(cohort, tmp_path / stain, stain=stain, **options).folder
        votes = [hg.classify(model, p, precision="float32").votes for p in (path, other)]
        # Against the spread among tiles, since a model that has learnt little says even odds.
        gap = np.abs(votes[0].probabilities - votes[1].probabilities).mean()
        gaps.append(gap / votes[0].probabilities[:, 0].std())
    assert gaps[1] < gaps[0] / 2
