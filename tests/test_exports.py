import csv
import json
import shutil

import numpy as np
import pytest
import shapely
import zarr
from drawings import field, write_cohort, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph.errors import SlideError, StorageError


@pytest.fixture(scope="module")
def result(model, slide):
    return hg.classify(model, slide)


def regions(path):
    collection = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert collection["type"] == "FeatureCollection"
    return {f["properties"]["classification"]["name"]: f for f in collection["features"]}


def test_geojson_has_the_form_that_qupath_imports(result, tmp_path):
    found = regions(hg.export(result, "geojson", tmp_path / "a.geojson"))
    assert {"Tissue", "Patches", "Evidence for tumour"} < found.keys()
    for feature in found.values():
        properties = feature["properties"]
        assert properties["objectType"] == "annotation"
        assert properties["classification"].keys() == {"name", "color"}
        assert all(isinstance(value, float) for value in properties["measurements"].values())
        assert shapely.from_geojson(json.dumps(feature)).is_valid
    area = result.tissue.mask.mean() * 2048 * 1536 * 0.5**2 / 1e6
    assert found["Tissue"]["properties"]["measurements"]["Area mm^2"] == pytest.approx(area)


def test_each_patch_lies_in_its_own_clusters_region(result, tmp_path):
    found = regions(hg.export(result, "geojson", tmp_path / "a.geojson"))
    for (x, y), clusters in zip(result.grid.centres, result.explanation.clusters, strict=True):
        for level, cluster in enumerate(clusters, 1):
            region = shapely.geometry.shape(found[f"Level {level} cluster {cluster}"]["geometry"])
            assert shapely.intersects_xy(region, x, y)


def test_the_picture_is_tinted_where_the_evidence_is(result, slide, tmp_path):
    picture = np.asarray(Image.open(hg.export(result, "png", tmp_path / "a.png")), int)
    x, y = (result.grid.centres[result.explanation.evidence[:, 1].argmax()] * 1600 / 2048).astype(
        int
    )
    red, _, blue = picture[y - 20 : y + 20, x - 20 : x + 20].mean(axis=(0, 1))
    assert red > blue + 40  # Tumour is drawn blue-purple, and its evidence is amber.
    assert picture[5, 5] == pytest.approx([243, 242, 245], abs=10)


def test_ome_zarr_labels_line_up_with_the_slide(result, tmp_path):
    root = zarr.open_group(hg.export(result, "ome-zarr", tmp_path / "a.ome.zarr"), mode="r")
    (scales,) = root["labels/clusters_1"].attrs["multiscales"]
    assert (root.metadata.zarr_format, scales["version"]) == (2, "0.4")
    microns = scales["datasets"][0]["coordinateTransformations"][0]["scale"][1]
    x, y = (result.grid.centres * 0.5 / microns).astype(int).T
    assert np.array_equal(root["labels/clusters_1/0"][0][y, x], result.explanation.clusters[:, 0])
    assert np.array_equal(root["labels/tissue/0"][0], result.tissue.mask)


def test_names_stay_text_in_sheets_and_reports(tmp_path):
    cohort = write_cohort(tmp_path / "c", 2, ("=1+1", "<b>x"))
    model = hg.train(cohort, tmp_path / "m", epochs=8).folder
    hg.predict(model, write_tiff(tmp_path / "@a,b.tif", field(seed=0), 0.5), tmp_path / "out")
    with (tmp_path / "out/predictions.csv").open() as file:
        assert list(csv.reader(file))[1][:2] == ["'@a,b", "'=1+1"]
    page = hg.export(tmp_path / "out/@a,b", "report", tmp_path / "a.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "<b>" not in page


def test_an_export_replaces_nothing_unasked_and_never_the_slide(result, slide, tmp_path):
    path = hg.export(result, "geojson", tmp_path / "a.geojson")
    assert hg.export(result, "geojson", path) == path
    path.write_text("mine")
    with pytest.raises(StorageError, match="--overwrite"):
        hg.export(result, "geojson", path)
    with pytest.raises(StorageError, match="the slide itself"):
        hg.export(result, "png", slide, overwrite=True)
    with pytest.raises(StorageError, match="not an OME-Zarr"):
        hg.export(result, "ome-zarr", tmp_path, overwrite=True)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["mine"]


def test_a_moved_slide_is_asked_for_and_a_different_one_refused(model, slide, tmp_path):
    hg.predict(model, shutil.copy(slide, tmp_path / "a.tif"), tmp_path)
    (tmp_path / "a.tif").unlink()
    with pytest.raises(SlideError, match="--slide"):
        hg.export(tmp_path / "a", "png", tmp_path / "a.png")
    with pytest.raises(SlideError, match="not the slide"):
        hg.export(
            tmp_path / "a", "png", tmp_path / "a.png", slide=write_tiff(tmp_path / "b.tif", field())
        )
    assert hg.export(tmp_path / "a", "png", tmp_path / "a.png", slide=slide).exists()
