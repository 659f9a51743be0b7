import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from drawings import write_cohort
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QInputDialog, QLabel, QMessageBox
from window import answer_dialog

import napari_histograph as hg
from napari_histograph._napari.layers.placement import in_view
from napari_histograph.features.encoders import network

pytestmark = pytest.mark.slow


def test_slides_reviewed_by_keyboard_survive_a_kill(window, model, cohort, tmp_path):
    hg.predict(model, sorted(cohort.glob("*/p[0-6]/*")), tmp_path / "out")
    items, keys = hg.worklist(tmp_path / "out").items, ["a", "1", "2", "d", "aad 12, a fold"]
    script = Path(__file__).with_name("reviewer.py")
    done = subprocess.run(
        [sys.executable, script, tmp_path / "out", *keys], stdout=subprocess.PIPE, text=True
    )
    assert done.returncode not in (0, 1)
    assert done.stdout.split() == [item.folder.name for item in items[:5]]

    review = window.reviewing(tmp_path / "out")
    for key, item in zip(keys, review.worklist.items, strict=False):
        label = {"a": item.call.prediction, "1": "normal", "2": "tumour", "d": None}[key[0]]
        assert (item.decision.label, item.decision.note) == (label, key[1:])
        assert (item.decision.status == "accepted") == (label == item.call.prediction)
    assert review.count_label.text() == "4 of 7 reviewed, 1 deferred"
    assert window.result.slide.path == items[5].slide.path


def test_a_folder_is_classified_in_the_background_and_its_labels_saved(
    window, model, tmp_path, monkeypatch
):
    slides, review = write_cohort(tmp_path / "new", 4), window.review
    (slides / "empty.svs").touch()
    review.batch.slides.value, review.batch.model.value = slides, model
    window.viewer.window._qt_window.activateWindow()
    window.click(review.batch.start_button)
    window.settle()
    assert review.count_label.text() == "0 of 4 reviewed"
    assert "empty.svs: cannot be read" in review.batch.problems.toPlainText()
    first = review.worklist.items[0]
    assert window.result.call == first.call
    icon = review.worklist.model().index(0).data(Qt.ItemDataRole.DecorationRole)
    assert icon.pixmap(56, 40).toImage().pixelColor(28, 20).green() < 230
    window.press("a")
    assert window.result.call == review.worklist.items[1].call
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("R&D", True))
    review.override_button.menu().actions()[-1].trigger()
    window.settle()
    assert review.worklist.items[1].decision.label == "R&D"
    window.click(review.export.all_button)
    assert len(list(tmp_path.glob("new-results/*/*.html"))) == 4
    answer_dialog(monkeypatch, tmp_path / "labels.csv")
    window.click(review.export.labels_button)
    assert f"{first.slide.path},{first.call.prediction}," in (tmp_path / "labels.csv").read_text()


def test_a_note_is_kept_when_its_slide_is_left_and_stays_with_it(window, results):
    review = window.reviewing(results)
    first = review.worklist.current()
    review.note.setText("ask for levels")
    window.press(Qt.Key.Key_PageDown)
    assert (review.note.text(), review.count_label.text()) == ("", "0 of 3 reviewed")
    assert [item.decision and item.decision.note for item in hg.worklist(results).items] == [
        "ask for levels",
        None,
        None,
    ]
    window.press(Qt.Key.Key_PageUp)
    assert (review.worklist.current(), review.note.text()) == (first, "ask for levels")


def test_after_a_switch_every_layer_shows_the_new_slide_and_the_view_fits_it(window, results):
    window.reviewing(results)
    for name in ("biopsy", "p1_a", "biopsy"):
        window.choose(name)
        result, layers = window.result, window.viewer.layers
        assert window.shown() == {"Evidence for tumour"}
        assert np.array_equal(layers["Graph nodes"].data[:, ::-1], result.grid.centres)
        assert len(layers["Graph edges"].data) == len(result.graph.edges())
        assert np.array_equal(layers["Tissue"].data, result.tissue.mask)
        middle = result.grid.centres[4, ::-1] / 2
        found = layers["Evidence for tumour"].get_value(middle, world=True)
        assert found == result.explanation.evidence[4, 1]
        view = np.array(in_view(window.viewer, result.slide)[2:])
        assert min(view / (result.slide.width, result.slide.height)) == pytest.approx(
            1.05, abs=0.03
        )


def test_painting_updates_the_call_from_the_cache_and_is_there_on_return(
    window, results, monkeypatch
):
    review = window.reviewing(results)
    window.choose("biopsy")
    encoded, forward, patches = [], network._Network._forward, len(window.result.grid)
    monkeypatch.setattr(
        network._Network, "_forward", lambda *both: encoded.append(len(both[1])) or forward(*both)
    )
    x, y = window.result.grid.centres[window.result.explanation.evidence[:, 1].argmax()]
    window.click(review.brushes.erase_button)
    window.viewer.layers["Tissue"].brush_size = 110
    window.on_canvas(x, y)[0].setFocus()
    window.click_slide(x, y)
    assert review.evidence.call_panel.headline.text().startswith("normal")
    assert sum(encoded) < patches / 2  # Only those that the stroke cut through.
    window.press("2")  # With a brush in hand it is napari's key, and decides nothing.
    assert hg.reopen(results / "biopsy").review.decisions == ()
    assert (review.brushes.paint_button.text(), review.brushes.erase_button.text()) == (
        "Done",
        "Paint out",
    )
    window.click(review.brushes.paint_button)
    assert (window.viewer.layers["Tissue"].mode, window.shown()) == (
        "pan_zoom",
        {"Evidence for tumour"},
    )
    window.choose("p0_a")
    window.choose("biopsy")
    assert "\n⚠ tissue repainted" in review.worklist.currentIndex().data()
    window.press("a")
    assert hg.reopen(results / "biopsy").review.decision.label == "normal"
    assert hg.load_result(results / "biopsy").call.prediction == "tumour"
    window.choose("biopsy")
    window.click(review.brushes.reset_button)
    assert hg.reopen(results / "biopsy").call == hg.load_result(results / "biopsy").call


def test_painting_that_is_left_before_its_call_comes_is_not_lost(window, results):
    review = window.reviewing(results)
    window.choose("biopsy")
    before = len(window.result.grid)
    window.viewer.layers["Tissue"].fill((96, 90), 0)
    review.worklist.chosen.emit(results / "p0_a")
    window.settle()
    window.choose("biopsy")
    window.settle()
    assert 0 < len(hg.reopen(results / "biopsy").grid) < before / 2


def test_keys_and_clicks_lead_to_the_evidence(window, results):
    panel, camera = window.reviewing(results).evidence, window.viewer.scene.camera
    window.choose("biopsy")
    result = window.result
    patch = result.explanation.evidence[:, 1].argmax()
    window.press("r")
    assert camera.center[:0:-1] == tuple(result.grid.centres[patch] / 2)
    window.press("s")
    assert window.shown() == set()
    window.press("s")
    assert window.shown() == {"Evidence for tumour"}
    window.click_slide(*result.grid.centres[patch])
    joined = (result.graph.edges() == patch).sum()
    assert len(window.viewer.layers["Neighbours"].data) == 4 + joined
    strip, learnt = panel.gallery.patches.pictures, panel.gallery.training.pictures
    assert (strip.count(), strip.item(0).data(256)) == (8, patch)
    assert [learnt.item(row).text() for row in range(learnt.count())] == ["tumour"] * 4
    window.click(panel.top_button)
    top = np.argsort(-result.explanation.evidence[:, 1])[:8].tolist()
    assert [strip.item(row).data(256) for row in range(8)] == top
    window.qtbot.mouseClick(
        panel.overview, Qt.MouseButton.LeftButton, pos=panel.overview.rect().center()
    )
    assert np.array(camera.center[:0:-1]) * 2 == pytest.approx((75 * 1536 / 104, 768), abs=20)


def test_a_cluster_keeps_its_name_on_every_slide(window, results):
    panel = window.reviewing(results).evidence
    window.choose("biopsy")
    panel.shown.setCurrentText("Clusters, level 2")
    both = (hg.reopen(results / name).explanation.clusters[:, 1] for name in ("p0_a", "biopsy"))
    shared = int(np.intersect1d(*both)[0])
    panel.gallery.pick(shared)
    window.qtbot.keyClicks(panel.gallery.name, "<b>stroma\r")
    window.choose("p0_a")
    panel.shown.setCurrentText("Clusters, level 2")
    listed = [panel.gallery.clusters.item(n).text() for n in range(panel.gallery.clusters.count())]
    assert any(text.startswith(f"{shared} (<b>stroma): 0.0") and "mm²" in text for text in listed)


def test_both_classifiers_show_on_one_slide_and_reopen_together(window, results, voting_model):
    window.drop(results / "biopsy")
    window.classify.model.value = voting_model
    window.click(window.classify.compare_button)
    assert "hcgcn, agrees: tumour" in window.classify.evidence.second.text()
    assert window.shown() == {"Disagreement"}
    window.drop(results / "p0_a")
    window.drop(results / "biopsy")
    assert (window.result.call.method, window.result.second.call.method) == ("diffpool", "hcgcn")
    assert {"Second model", "Evidence for tumour"} < {layer.name for layer in window.viewer.layers}


def test_annotations_come_in_leave_tissue_out_and_stay_with_their_slide(
    window, results, tmp_path, monkeypatch
):
    ring = [[500, 350], [1100, 350], [1100, 950], [500, 950]]
    points = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in ring)
    (path := tmp_path / "a.xml").write_text(
        f'<ASAP_Annotations><Annotation PartOfGroup="=1+1">{points}</Annotation></ASAP_Annotations>'
    )
    panel = window.reviewing(results).annotations
    window.choose("biopsy")
    answer_dialog(monkeypatch, path)
    for _ in range(2):
        window.click(panel.import_button)
    assert len(window.viewer.layers["Annotations: =1+1"].data) == 4
    window.click(panel.without_button)
    assert window.result.call.prediction == "normal"

    panel.label.setText("fold")
    window.click(panel.draw_button)
    window.viewer.layers["fold"].mode = "add_rectangle"
    window.drag((1400, 700), (1800, 1100))
    path.write_text("<ASAP")
    window.click(panel.import_button)
    assert "a.xml: is not QuPath GeoJSON" in panel.jobs.message.text()
    window.choose("p0_a")
    assert not [
        layer for layer in window.viewer.layers if "fold" in layer.name or "=" in layer.name
    ]
    window.choose("biopsy")
    assert {"Annotations: =1+1", "Annotations: fold"} < window.shown()

    window.click(window.review.export.button)
    *_, focus, fold = hg.read_annotations(results / "biopsy/biopsy.geojson")
    assert (focus.label, fold.label) == ("=1+1", "fold")
    assert fold.shape.bounds == pytest.approx((1400, 700, 1800, 1100), abs=8)
    assert hg.load_result(results / "biopsy").call.prediction == "tumour"
    panel.groups.setCurrentText("fold")
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    window.click(panel.remove_button)
    assert [a.label for a in hg.reopen(results / "biopsy").review.annotations] == ["=1+1"]


def test_a_drawing_at_the_far_corner_of_a_huge_slide_lands_on_its_pixels(window, tmp_path):
    with tifffile.TiffWriter(tmp_path / "huge.tif") as tiff:
        for side in (100_000, 6249, 1562):
            tiles = iter(
                [np.full((1024, 1024, 3), 240, np.uint8), *[None] * ((side // 1024 + 1) ** 2 - 1)]
            )
            size = {"shape": (side, side, 3), "dtype": "u1", "tile": (1024, 1024), "metadata": None}
            tiff.write(
                tiles,
                resolution=(39_573, 39_573),
                resolutionunit="centimeter",
                compression="zlib",
                **size,
            )
    window.drop(tmp_path / "huge.tif")
    picture, corners = window.viewer.layers[0], np.array([[99_700, 99_900], [99_990, 99_998]])
    own = window.viewer.add_shapes(name="mine", ndim=2, scale=(3, 3), units="µm")
    own.add_rectangles([own.world_to_data(picture.data_to_world(at - 0.5)) for at in corners])
    assert window.viewer.layers.save(str(tmp_path / "a.geojson"))
    (found,) = hg.read_annotations(tmp_path / "a.geojson")
    assert found.shape.bounds == pytest.approx(corners[:, ::-1].ravel(), abs=0.1)
    window.slide.workspace.drawings.remove("mine")
    window.slide.annotations.load(tmp_path / "a.geojson")
    window.settle()
    layer = window.viewer.layers["Annotations: mine"]
    shown = (
        np.array([picture.world_to_data(layer.data_to_world(at)) for at in layer.data[:, 0]]) + 0.5
    )
    assert np.array([shown.min(axis=0), shown.max(axis=0)]) == pytest.approx(corners, abs=0.1)


def test_a_dropped_folder_of_results_opens_the_worklist(window, results):
    window.drop(results)
    window.settle()
    assert (window.review.count_label.text(), len(window.viewer.layers)) == ("0 of 3 reviewed", 9)


def test_no_label_in_any_widget_takes_a_class_name_as_markup(window, tmp_path):
    quick = {"encoder": "texture", "ensemble": False, "epochs": 1}
    model = hg.train(
        write_cohort(tmp_path / "c", 2, ("<b>x", "normal")), tmp_path / "m", **quick
    ).folder
    hg.predict(model, tmp_path / "c", tmp_path / "out")
    review = window.reviewing(tmp_path / "out")
    window.press("1")
    labels = [label for dock in window.docks for label in dock.findChildren(QLabel)]
    raw = [label for label in labels if "<b>x" in label.text()]
    assert {label.textFormat() for label in raw} == {Qt.TextFormat.PlainText}
    assert "for &lt;b&gt;x" in review.evidence.legend.text()
    assert "<b>x: p" in review.worklist.model().index(0).data()
    assert json.loads(next(tmp_path.glob("out/*/review.json")).read_text())["format_version"] == 1
