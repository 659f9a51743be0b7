import cv2
import pandas as pd
import pytest
from drawings import field, glass, section, write_tiff

import napari_histograph as hg
from napari_histograph.errors import UnfitError


def on_glass(width, height):
    pixels = glass(2400, 1200)
    pixels[500 : 500 + height, 100 : 100 + width] = field(max(width, height))[:height, :width]
    return pixels


def blurred(pixels):
    return cv2.GaussianBlur(pixels, (0, 0), 4)


@pytest.fixture
def saved(tmp_path):
    return lambda pixels, name="a": write_tiff(tmp_path / f"in/{name}.tif", pixels, 0.5)


@pytest.mark.parametrize("family", ["model", "voting_model"])
def test_a_scrap_and_a_blurred_slide_get_their_reason_and_no_call(family, request, saved, tmp_path):
    saved(on_glass(330, 150), "scrap")
    saved(blurred(section()[0]), "soft")
    saved(field(224), "tile")
    for _ in range(2):
        done = hg.predict(request.getfixturevalue(family), tmp_path / "in", tmp_path / "out")
        table = pd.read_csv(tmp_path / "out/predictions.csv", index_col="slide")
        assert table.prediction.isna().to_dict() == {"scrap": True, "soft": True, "tile": False}
        assert table["flags"][:2].tolist() == [
            "no call: too little tissue for a call",
            "no call: out of focus",
        ]
    assert (list(done.calls), len(done.failures)) == (["tile"], 2)
    assert len(hg.worklist(tmp_path / "out").items) == 1


def test_a_thin_core_and_a_chosen_scrap_are_called(model, saved):
    assert hg.classify(model, saved(on_glass(2200, 120), "core")).call
    scrap = saved(on_glass(330, 150))
    with pytest.raises(UnfitError, match="too little tissue"):
        hg.classify(model, scrap)
    assert "region only" in hg.classify(model, scrap, region=(0, 400, 600, 400)).call.flags


def test_the_sharp_part_of_a_blurred_slide_is_called_and_the_rest_is_not(model, saved):
    pixels = blurred(section()[0])
    pixels[:, 1300:] = section()[0][:, 1300:]
    assert hg.classify(model, saved(pixels), region=(1400, 500, 600, 900)).call
    with pytest.raises(UnfitError, match="out of focus"):
        hg.classify(model, saved(pixels), region=(200, 200, 900, 900))
