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

    def at(name, x):
        return layers[name].get_value((740 * 0.5, x * 0.5), world=True)

    assert (at("Left out", 720), at("Tissue", 720)) == (1, 0)
    layers["Tissue"].brush_size = 80 / layers["Tissue"].scale[0]
    window.click_slide(720, 740)
    assert (at("Left out", 720), at("Tissue", 720), at("Left out", 1200)) == (0, 1, 1)
    assert window.result.tissue.repainted

    hg.predict(model, slide, tmp_path / "out")
    stored = hg.load_result(tmp_path / "out/inked").tissue
    assert np.array_equal(stored.left_out, before.tissue.left_out)


def test_a_scrap_gets_its_reason_and_no_call(window, model, tmp_path):
    pixels = glass()
    pixels[300:500, 300:500] = field(200)
    window.classified(write_tiff(tmp_path / "scrap.tif", pixels, 0.5), model)
    assert "too little tissue for a call" in window.classify.jobs.message.text()
    assert not (window.result and window.result.call)
