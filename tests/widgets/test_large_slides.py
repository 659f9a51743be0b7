"""What keeps a large slide workable: regions, results as they arrive, and a thinned graph."""

import json
import threading

import numpy as np
import pytest
import vendors
from drawings import section

import napari_histograph as hg
from napari_histograph._napari.layers import graph as graph_layers
from napari_histograph.progress import Preview

pytestmark = pytest.mark.slow

SO_FAR = "So far (provisional)"


def test_a_drawn_rectangle_is_classified_alone(window, model, slide, tmp_path):
    buttons = window.classify.region
    whole = window.classified(slide, model)
    window.click(buttons.classify_button)
    assert "drag a rectangle" in window.classify.jobs.message.text()
    for corners, call in (
        (((1400, 600), (1900, 1300)), "normal"),
        (((1000, 900), (550, 400)), "tumour"),
    ):
        window.click(buttons.draw_button)
        window.drag(*corners)
        window.click(buttons.classify_button)
        box = [*np.min(corners, axis=0), *np.ptp(corners, axis=0)]
        assert window.result.region == pytest.approx(box, abs=8)
        assert window.result.call == hg.classify(model, slide, region=window.result.region).call
        assert window.result.call.prediction == call
        assert "region only" in window.classify.evidence.call_panel.flags.text()
        assert "Region" in window.shown()
    assert window.viewer.layers.save(str(tmp_path / "a.geojson"))
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    called = [f for f in features if "Probability of tumour" in f["properties"]["measurements"]]
    assert [f["properties"]["classification"]["name"] for f in called] == ["Region"]
    window.click(window.classify.classify_button)
    assert window.result.call == whole.call
    assert "Region" not in window.viewer.layers


@pytest.mark.parametrize("cancel", [False, True])
def test_results_are_drawn_as_they_arrive(window, model, slide, empty_cache, monkeypatch, cancel):
    go_on = threading.Event()

    def offer_and_wait(self, build):
        self._show(build())
        self._show = lambda _: go_on.wait(60)

    monkeypatch.setattr(Preview, "offer", offer_and_wait)
    window.drop(slide)
    window.click(window.slide.tissue_button)
    window.classify.model.value = model
    window.classify.advanced.fields.device.value = "cpu"
    window.click(window.classify.classify_button, wait=False)
    window.qtbot.waitUntil(lambda: SO_FAR in window.viewer.layers, timeout=60_000)
    assert window.shown() == {SO_FAR}
    assert window.viewer.layers[SO_FAR].data[..., 3].any()
    assert window.result.call is None
    assert "unfinished" in window.classify.jobs.provisional.text()
    if cancel:
        window.click(window.classify.jobs.cancel_button, wait=False)
    go_on.set()
    window.settle()
    assert SO_FAR not in window.viewer.layers
    assert window.shown() == ({"Tissue", "Patches"} if cancel else {"Evidence for tumour"})


def test_a_large_graph_is_thinned_until_the_view_is_close(window, slide, monkeypatch):
    monkeypatch.setattr(graph_layers, "MOST_DRAWN", 150)
    window.drop(slide)
    window.slide.advanced.fields.encoder.value = "texture"
    window.click(window.slide.graph_button)
    result, layer = window.result, window.viewer.layers["Graph edges"]
    assert len(result.graph.edges()) > 400
    assert len(layer.data) == pytest.approx(150, rel=0.2)
    patch = len(result.grid) // 2
    window.viewer.scene.camera.center = tuple(result.grid.centres[patch, ::-1] * 0.5)
    window.viewer.scene.camera.zoom *= 8
    window.settle()
    ends = np.stack([layer.data[:, 0], layer.data.sum(axis=1)], axis=1)[..., ::-1]
    drawn = (ends == result.grid.centres[patch]).all(axis=2).sum()
    assert drawn == (result.graph.edges() == patch).sum() > 0


def test_a_dicom_folder_and_an_mrxs_file_open_in_the_viewer(window, tmp_path):
    (tmp_path / "series").mkdir()
    vendors.write_dicom(tmp_path / "series", "a", section()[0], 0.5)
    counts = []
    for path in (tmp_path / "series", vendors.write_mrxs(tmp_path, "b", section()[0], 0.5)):
        window.drop(path)
        window.click(window.slide.tissue_button)
        assert window.slide.header.text().startswith(path.name)
        counts.append(len(window.result.grid))
    assert counts[0] == pytest.approx(counts[1], rel=0.1)
