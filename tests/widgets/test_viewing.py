import json
import threading

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
from drawings import field, glass, write_photo, write_tiff
from PIL import Image
from qtpy.QtCore import QPoint, QPointF, Qt, qInstallMessageHandler
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication

import napari_histograph as hg
from napari_histograph._napari.layers.data import overlays as layer_data
from napari_histograph._napari.widgets.common.parts import in_front
from napari_histograph.errors import SlideError, StorageError
from napari_histograph.methods.pooling import method as graph_family

pytestmark = pytest.mark.slow


def test_the_window_opens_on_slide_and_the_wheel_changes_no_setting(window, tmp_path):
    window.settle()
    assert [in_front(dock) for dock in window.docks] == [True, False, False, False]
    choice, spot = window.train.advanced.fields.background, QPointF(5, 5)
    nothing = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    QApplication.sendEvent(
        choice.native, QWheelEvent(spot, spot, QPoint(), QPoint(0, -120), *nothing, False)
    )
    assert choice.value == ""
    assert [dock.horizontalScrollBar().maximum() for dock in window.docks] == [0] * 4
    with pytest.raises(StorageError, match="only of a slide"):
        window.viewer.add_labels(np.ones((9, 9), int)).save(str(tmp_path / "mine.png"))


def test_a_slide_opens_as_a_pyramid_in_micrometres(window, slide):
    window.drop(slide)
    (layer,) = window.viewer.layers
    assert (layer.multiscale, list(layer.scale), str(layer.units[0])) == (
        True,
        [0.5, 0.5],
        "micrometer",
    )
    assert window.viewer.canvas.overlays.scale_bar.visible
    assert "2,048 × 1,536 pixels, 2 levels, 0.5 µm" in window.slide.header.text()


def test_every_layer_shows_a_patchs_value_at_that_patch(window, model, slide):
    result, layers = window.classified(slide, model), window.viewer.layers
    for name in ("Clusters, level 2", "Tissue"):
        layers[name].visible = True
    for index, centre in enumerate(result.grid.centres):
        world = (centre[::-1] - 10) * 0.5  # The last column's patches crowd those before them.
        evidence = layers["Evidence for tumour"].get_value(world, world=True)
        on_tissue = layers["Tissue"].get_value(world, world=True)
        assert evidence == result.explanation.evidence[index, 1] * on_tissue
        cluster = layers["Clusters, level 2"].get_value(world, world=True)
        assert cluster == result.explanation.clusters[index, 1] * on_tissue
        node = layers["Graph nodes"].data_to_world(layers["Graph nodes"].data[index])
        assert node == tuple(centre[::-1] * 0.5)
    evidence = layers["Evidence for tumour"]
    assert evidence.data.shape * evidence.scale * 2 == pytest.approx((1536, 2048), abs=3)


def test_painting_with_the_mouse_moves_the_patches_and_updates_the_call(window, model, slide):
    before = window.classified(slide, model)
    x, y = before.grid.centres[before.explanation.evidence[:, 1].argmax()]
    window.click(window.slide.brushes.erase_button)
    window.viewer.layers["Tissue"].brush_size = 110
    window.click_slide(x, y)
    assert np.hypot(*(window.result.grid.centres - (x, y)).T).min() > 300
    assert "Call: normal" in window.slide.summary.text()
    assert window.shown() == {"Tissue", "Patches"}
    assert window.result.call.prediction == "normal"
    assert "tissue repainted" in window.result.call.flags
    window.viewer.layers["Tissue"].visible = True
    window.viewer.layers["Tissue"].undo()
    window.settle()
    assert np.array_equal(window.result.grid.coords, before.grid.coords)


def test_painting_survives_a_look_at_another_slide(window, slide, tmp_path):
    window.drop(slide)
    window.click(window.slide.tissue_button)
    found = len(window.result.grid)
    window.viewer.layers["Tissue"].fill((96, 90), 0)
    window.drop(write_photo(tmp_path / "other.png", field()))
    assert [layer.name for layer in window.viewer.layers] == ["other.png"]
    window.drop(slide)
    window.click(window.slide.tissue_button)
    assert 0 < len(window.result.grid) < found / 2
    window.click(window.slide.brushes.reset_button)
    assert len(window.result.grid) == found


def test_the_slider_moves_the_edge_threshold(window, slide):
    window.drop(slide)
    window.slide.advanced.fields.encoder.value = "texture"
    window.slide.advanced.fields.graph.value = "feature"
    window.click(window.slide.graph_button)
    graph, counts = window.result.graph, []
    assert len(window.viewer.layers["Graph edges"].data) == len(graph.edges())
    for position in (0, 50, 100):
        window.slide.edges.slider.setValue(position)
        window.settle()
        counts.append(len(window.viewer.layers["Graph edges"].data))
    assert counts == pytest.approx([0, len(graph.pairs) / 2, len(graph.pairs)], abs=1)


def test_clicking_a_cluster_on_the_slide_shows_its_typical_patches(window, model, slide):
    result, gallery = window.classified(slide, model), window.classify.evidence.gallery
    window.classify.evidence.shown.setCurrentText("Clusters, level 2")
    assert window.shown() == {"Clusters, level 2"}
    patch = result.explanation.evidence[:, 1].argmax()
    window.click_slide(*result.grid.centres[patch])
    cluster = result.explanation.clusters[patch, 1]
    assert gallery.patches.caption.text().startswith(f"Cluster {cluster} has")
    items = [gallery.patches.pictures.item(row) for row in range(gallery.patches.pictures.count())]
    assert [item.data(256) for item in items] == list(
        result.explanation.typical_patches(2, cluster, 8)
    )
    gallery.patches.pictures.itemClicked.emit(items[0])
    assert window.viewer.scene.camera.center[1:] == tuple(
        result.grid.centres[items[0].data(256), ::-1] / 2
    )


def test_a_photograph_needs_its_pixel_size_and_then_gets_a_scale(window, model, tmp_path):
    window.drop(write_photo(tmp_path / "a.png", field(tumour=True, seed=70)), plugin="napari")
    window.classify.model.value = model
    window.click(window.classify.classify_button)
    assert "no pixel size" in window.classify.jobs.message.text()
    assert (window.classify.slide_mpp.visible, window.classify.model_mpp.visible) == (True, False)
    window.qtbot.keyClicks(window.classify.slide_mpp.native, "0,5")
    window.click(window.classify.classify_button)
    assert window.result.call.prediction == "tumour"
    assert [list(layer.scale) for layer in window.viewer.layers[:2]] == [[1, 1], [0.5, 0.5]]
    window.drop(write_photo(tmp_path / "b.png", field()))
    assert window.classify.slide_mpp.value is None


def test_a_blank_slide_says_so_and_a_broken_one_leaves_the_work_open(window, model, tmp_path):
    window.classified(write_tiff(tmp_path / "blank.tif", glass(), 0.5), model)
    assert "has no tissue" in window.classify.jobs.message.text()
    window.click(window.slide.tissue_button)
    assert "No tissue was found" in window.slide.summary.text()
    (tmp_path / "broken.svs").write_text("x")
    with pytest.raises(SlideError, match=r"broken\.svs: cannot be read"):
        window.drop(tmp_path / "broken.svs")
    assert len(window.viewer.layers) == 3


def test_a_call_that_arrives_after_its_slide_has_gone_is_dropped(
    window, model, slide, cohort, monkeypatch
):
    reached, go_on, explain = threading.Event(), threading.Event(), graph_family.explain
    monkeypatch.setattr(
        graph_family, "explain", lambda *given: (reached.set(), go_on.wait(60), explain(*given))[-1]
    )
    window.drop(slide)
    window.classify.model.value = model
    window.click(window.classify.classify_button, wait=False)
    window.qtbot.waitUntil(reached.is_set, timeout=60_000)  # The window runs while the job waits.
    window.viewer.open(str(cohort / "normal/p0/p0_a.tif"), plugin="napari-histograph")
    go_on.set()
    window.settle()
    assert window.result is None
    assert [layer.name for layer in window.viewer.layers] == ["p0_a.tif"]


def test_an_error_of_torchs_kind_in_a_job_is_shown(window, model, slide, monkeypatch):
    def fail(*_):
        raise RuntimeError("the device fell over")

    monkeypatch.setattr(graph_family, "explain", fail)
    assert window.classified(slide, model) is None
    assert "RuntimeError: the device fell over" in window.classify.jobs.message.text()


def test_a_result_folder_opens_with_its_layers(window, model, slide, tmp_path, request):
    call = hg.predict(model, slide, tmp_path).calls["biopsy"]
    window.drop(tmp_path / "biopsy")
    assert window.result.call == call
    assert (len(window.viewer.layers), window.shown()) == (9, {"Evidence for tumour"})

    # A layer that comes in under the nodes, just after a zoom, draws no complaint from Qt.
    said, overlays = [], window.slide.workspace.overlays
    earlier = qInstallMessageHandler(lambda _kind, _context, text: said.append(text))
    request.addfinalizer(lambda: qInstallMessageHandler(earlier))
    overlays.drop("patches")
    window.viewer.scene.camera.zoom *= 2
    overlays.put({"patches": layer_data(window.result)["patches"]})
    assert said == []


def test_naparis_save_menu_writes_each_format(window, model, slide, tmp_path):
    result, layers = window.classified(slide, model), window.viewer.layers
    for suffix in ("geojson", "csv", "h5", "png"):
        assert layers.save(str(tmp_path / f"a.{suffix}")) == [str(tmp_path / f"a.{suffix}")]
    assert np.array_equal(
        pd.read_csv(tmp_path / "a.csv").cluster_1, result.explanation.clusters[:, 0]
    )
    assert Image.open(tmp_path / "a.png").width > 300
    with h5py.File(tmp_path / "a.h5") as file:
        assert np.array_equal(file["coords"], result.grid.coords)
    layers["Graph edges"].save(str(tmp_path / "edges.geojson"))
    (feature,) = json.loads((tmp_path / "edges.geojson").read_text())["features"]
    assert len(shapely.geometry.shape(feature["geometry"]).geoms) == len(result.graph.edges())
    window.viewer.add_image(np.zeros((9, 9)), units="µm")
    with pytest.raises(StorageError, match="Select only"):
        layers.save(str(tmp_path / "b.geojson"))
