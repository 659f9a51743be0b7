import numpy as np
import pytest
from drawings import field, glass, section, write_tiff

import napari_histograph as hg

pytestmark = pytest.mark.slow


def test_ink_is_shown_with_its_reason_and_can_be_painted_back(window, model, tmp_path):
    pixels = section()[0].copy()
    pixels[700:780] = 20, 130, 80
    slide = write_tiff(tmp_path / "inked.tif", pixels, 0.5)
    before, layers = window.classified(slide, model), window.viewer.layers
    for name in ("Evidence for tumour", "Clusters, level 1"):
        assert not layers[name].data[~before.tissue.mask].any()
    window.click(window.slide.brushes.paint_button)
    assert window.shown() == {"Tissue", "Left out", "Patches"}
    assert "Left out: ink." in window.slide.summary.text()
    assert (layers["Left out"].data[92, 90], layers["Tissue"].data[92, 90]) == (1, 0)
    layers["Tissue"].brush_size = 20
    window.click_slide(720, 740)
    assert (layers["Left out"].data[92, 90], window.result.tissue.mask[92, 90]) == (0, True)
    assert layers["Left out"].data[92, 150] == 1

    hg.predict(model, slide, tmp_path / "out")
    stored = hg.load_result(tmp_path / "out/inked").tissue
    assert np.array_equal(stored.left_out, before.tissue.left_out)


def test_a_scrap_gets_its_reason_and_no_call(window, model, tmp_path):
    pixels = glass()
    pixels[300:500, 300:500] = field(200)
    window.classified(write_tiff(tmp_path / "scrap.tif", pixels, 0.5), model)
    assert "too little tissue for a call" in window.classify.jobs.message.text()
    assert not (window.result and window.result.call)
