import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
import zarr
from drawings import field, section, write_cohort, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph.errors import Cancelled, OccupiedError, SlideError, StorageError
from napari_histograph.rendering.colours import PROBLEM
from napari_histograph.rendering.layers import layer as outlining
from napari_histograph.rendering.layers import main_layer
from napari_histograph.results import findings
from napari_histograph.results.storage.result_folder import save_result
from napari_histograph.workflows.export import export_all, export_folder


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
    on = result.tissue_raster.under(result.grid.centres)
    for (x, y), clusters in zip(
        result.grid.centres[on], result.explanation.clusters[on], strict=True
    ):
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
    same = root["labels/clusters_1/0"][0][y, x] == (
        result.explanation.clusters[:, 0] * result.tissue.mask[y, x]
    )
    # The last column and row move in, and can come nearer to a neighbour than a cell is wide.
    assert same[(result.grid.centres < (2048 - 168, 1536 - 168)).all(axis=1)].all()
    assert np.array_equal(root["labels/tissue/0"][0], result.tissue.mask)


def test_a_cluster_has_one_area_and_all_have_no_more_than_the_tissue(result, tmp_path):
    with hg.export(result, "regions", tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        listed = {row["class"]: float(row["Area mm^2"]) for row in csv.DictReader(file)}
    root = zarr.open_group(hg.export(result, "ome-zarr", tmp_path / "a.ome.zarr"), mode="r")
    pixels, found = (
        np.bincount(root["labels/clusters_1/0"][0].ravel(), minlength=256),
        findings.clusters(result, 1),
    )
    assert len(found) > 1
    for cluster in found:
        assert cluster.area == pytest.approx(listed.get(f"Level 1 cluster {cluster.number}", 0))
        assert cluster.area == pytest.approx(pixels[cluster.number] * 0.004**2)
    assert 0.98 < sum(cluster.area for cluster in found) / listed["Tissue"] <= 1 + 1e-9


@pytest.mark.parametrize("family", ["model", "voting_model"])
def test_nothing_is_drawn_on_glass_or_ink(family, request, tmp_path):
    pixels = section()[0].copy()
    pixels[700:780] = 20, 130, 80
    called = hg.classify(
        request.getfixturevalue(family), write_tiff(tmp_path / "a.tif", pixels, 0.5)
    )
    found = regions(hg.export(called, "geojson", tmp_path / "a.geojson"))
    shapes = {name: shapely.geometry.shape(feature["geometry"]) for name, feature in found.items()}
    assert shapes.pop("Left out: ink").contains(shapely.box(0, 700, 2048, 780))
    drawn = [shape for name, shape in shapes.items() if name.startswith(("Level", "Evidence"))]
    assert len(drawn) > 1
    assert all(shape.is_valid and shapes["Tissue"].covers(shape) for shape in drawn)
    root = zarr.open_group(hg.export(called, "ome-zarr", tmp_path / "a.ome.zarr"), mode="r")
    for name in set(root["labels"].attrs["labels"]) - {"left_out"}:
        assert not root[f"labels/{name}/0"][0][~called.tissue.mask].any()
    opacity = main_layer(called).picture().stretched(called.tissue.mask.shape)[..., 3]
    assert opacity.any()
    assert not opacity[~called.tissue.mask].any()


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


def test_every_export_of_a_call_has_all_its_flags(model, cohort, tmp_path):
    flags = ("close call", "rules disagree", "unlike the training slides", "tissue repainted")
    flags += ("region only", "one more to fill the line")
    own = hg.classify(model, cohort / "normal/p0/p0_a.tif")
    flagged = replace(own, call=own.call.model_copy(update={"flags": flags}))
    save_result(flagged, tmp_path / "results/a")
    hg.decide(tmp_path / "results/a", "accepted")
    files = [hg.export(tmp_path / "results", "labels", tmp_path / "labels")]
    files.append(hg.export(flagged, "ome-zarr", tmp_path / "a.zarr") / ".zattrs")
    for whose, shown in (("first", flagged), ("second", hg.compare(own, flagged))):
        for format in ("geojson", "regions", "report"):
            files.append(hg.export(shown, format, tmp_path / f"{whose}-{format}"))
    assert [path.name for path in files if "; ".join(flags) not in path.read_text("utf-8")] == []
    picture = np.asarray(Image.open(hg.export(flagged, "png", tmp_path / "a.png")))
    rows, columns = np.nonzero((picture == PROBLEM).all(axis=2))
    assert np.ptp(rows) > 26  # On two lines, so that none is cut off.
    assert columns.max() < picture.shape[1] - 10


def test_a_folder_is_exported_past_a_slide_that_has_gone(model, tmp_path):
    slides = write_cohort(tmp_path / "slides", 3)
    hg.predict(model, slides, results := tmp_path / "results")
    hg.decide(results / "p0_a", "overridden", "tumour")
    next(slides.rglob("p1_a.tif")).unlink()
    (failure,) = export_folder(results, out := tmp_path / "out")
    assert "p1_a.tif: is no longer there" in failure
    assert [row[:4] for row in (out / "predictions.csv").read_text().split()[1:]] == [
        "p0_a",
        "p2_a",
    ]
    assert "Review: overridden: tumour" in (out / "p0_a/p0_a.html").read_text("utf-8")
    (out / "p2_a/p2_a.geojson").write_text("mine")
    with pytest.raises(OccupiedError):
        export_folder(results, out)
    assert (out / "p2_a/p2_a.geojson").read_text() == "mine"


def test_an_export_stops_at_the_next_region(result, tmp_path, monkeypatch):
    progress, outlined, outline = hg.Progress(), [], outlining.outline

    def outline_and_stop(mask):
        outlined.append(mask)
        progress.stop.set()
        return outline(mask)

    monkeypatch.setattr(outlining, "outline", outline_and_stop)
    with pytest.raises(Cancelled):
        export_all(result, tmp_path, np.zeros((9, 9, 3), np.uint8), progress=progress)
    assert len(outlined) == 1
