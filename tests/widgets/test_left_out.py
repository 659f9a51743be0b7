import numpy as np
from drawings import section, write_tiff

import napari_histograph as hg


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
