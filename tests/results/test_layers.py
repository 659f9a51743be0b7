"""A kind of layer that the views have never heard of needs only its classes and its source."""

from dataclasses import replace

import numpy as np
import pytest
import zarr
from drawings import field, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph._napari.layers.data import overlays
from napari_histograph.errors import SettingsError
from napari_histograph.rendering import layers
from napari_histograph.rendering.layers.layer import Category, GradedMap, LabelMap

RED, BLUE = (255, 0, 0), (0, 0, 255)
TUMOUR = np.array([[0.9, 0.2, 0.2, 0.2], [0.2, 0.2, 0.2, 0.2]])
CLASSES = Category(BLUE, "stroma"), Category(RED, "tumour")


class TissueMap(LabelMap):
    def values(self):
        return 1 + (TUMOUR > 0.5)

    def categories(self):
        return dict(enumerate(CLASSES, 1))

    def measure(self, chosen):
        return {"Share": float(chosen.mean())}


class Probability(GradedMap):
    threshold, stops, tints = 0.5, np.array([0, 1]), np.array([(*RED, 0), (*RED, 255)])

    def values(self):
        return TUMOUR if self.number else 1 - TUMOUR

    def category(self):
        return CLASSES[self.number]


def source(result):
    yield TissueMap("map", "Map", result)
    for number, (_, name) in enumerate(CLASSES):
        yield Probability(f"probability:{name}", f"Probability of {name}", result, number)


@pytest.fixture
def result(tmp_path, monkeypatch):
    """448 pixels square, so that the tumour is the first 112 across and 224 down."""
    monkeypatch.setattr(layers, "SOURCES", [*layers.SOURCES, source])
    return hg.find_patches(write_tiff(tmp_path / "a.tif", field(), 0.5))


def test_a_new_layer_is_outlined_and_measured(result, tmp_path):
    path = hg.export(result, "geojson", tmp_path / "a.geojson")
    found = {region.label: region for region in hg.read_annotations(path)}
    for name in ("Map: tumour", "Probability of tumour"):
        assert (found[name].shape.bounds, found[name].colour) == ((0, 0, 112, 224), RED)
    assert found["Map: stroma"].measurements == pytest.approx(
        {"Share": 7 / 8, "Area mm^2": 7 / 8 * 0.224**2}
    )


def test_a_new_layer_is_a_label_image(result, tmp_path):
    root = zarr.open_group(hg.export(result, "ome-zarr", tmp_path / "a.zarr"), mode="r")
    for name in ("map", "probability"):
        (labels,) = root[f"labels/{name}/0"][:]
        assert labels.shape == result.tissue.mask.shape
        assert (labels[0, 0], labels[-1, 0], np.mean(labels == 2)) == (2, 1, 1 / 8)
        said = root[f"labels/{name}"].attrs["image-label"]["properties"]
        assert [each["class"] for each in said] == ["stroma", "tumour"]


@pytest.mark.parametrize(("name", "opacity"), [("Map", 0.5), ("probability:tumour", 0.9)])
def test_a_new_layer_tints_the_figure(result, tmp_path, name, opacity):
    path = hg.export(result, "png", tmp_path / "a.png", layers=[name])
    expected = field()[:224, :112] * (1 - opacity) + np.array(RED) * opacity
    assert np.abs(np.asarray(Image.open(path))[:224, :112] - expected).max() < 2
    with pytest.raises(SettingsError, match="no layer 'Chart'"):
        hg.export(result, "png", tmp_path / "b.png", layers=["Chart"])


def test_a_new_layer_is_in_the_viewer_and_its_menu(result):
    found = {style["name"]: (data, style, kind) for data, style, kind in overlays(result).values()}
    data, style, kind = found["Map"]
    assert (kind, np.mean(data == 2)) == ("labels", 1 / 8)
    assert data.shape * style["scale"] == pytest.approx([224, 224])
    assert style["colormap"].map(2).tolist() == [1, 0, 0, 1]
    data, style, kind = found["Probability of tumour"]
    assert (kind, data[0, 0], style["contrast_limits"]) == ("image", 0.9, (0, 1))
    assert layers.choices(result)[0].legend() == list(CLASSES)


def test_listing_the_layers_computes_nothing(result):
    fresh = replace(result, tissue=replace(result.tissue, artefacts=np.ones((1, 1), np.uint8)))
    assert "left_out" in layers.layers_of(fresh)
    assert "parts" not in vars(fresh)
    assert "left_out" not in vars(fresh.tissue)
