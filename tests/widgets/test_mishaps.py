"""A review goes on when slides or the model have moved."""

import pytest
from window import answer_dialog

import napari_histograph as hg

pytestmark = pytest.mark.slow


def test_moved_slides_are_located_once_and_no_key_decides_meanwhile(
    window, results, tmp_path, monkeypatch
):
    review = window.reviewing(results)
    window.choose("p0_a")
    review.queue.expect([])
    moved = (tmp_path / "disk").rename(tmp_path / "archive") / "slides"
    window.choose("biopsy")
    assert "no longer there" in review.jobs.message.text()
    window.press("a")
    assert review.count_label.text() == "0 of 3 reviewed"
    window.choose("p0_a")
    assert (review.jobs.message.text(), review.locate_button.isVisible()) == ("", False)
    window.choose("biopsy")
    answer_dialog(monkeypatch, moved / "p1_a.tif")
    window.click(review.locate_button)
    assert "not the slide" in review.jobs.message.text()
    assert window.result.slide.path.name == "p0_a.tif"
    answer_dialog(monkeypatch, moved / "biopsy.ome.tif")
    window.click(review.locate_button)
    assert window.result.slide.path == moved / "biopsy.ome.tif"
    window.choose("p1_a")
    assert window.result.slide.path == moved / "p1_a.tif"


def test_a_dropped_result_asks_for_its_slide_and_computes_nothing(
    window, results, tmp_path, monkeypatch, empty_cache
):
    moved = (tmp_path / "disk/slides/biopsy.ome.tif").rename(tmp_path / "renamed.tif")
    answer_dialog(monkeypatch, moved)
    window.drop(results / "biopsy")
    assert (window.viewer.layers[0].name, window.shown()) == (
        "renamed.tif",
        {"Evidence for tumour"},
    )
    assert not (empty_cache / "features").exists()


def test_with_the_model_gone_a_painted_slide_can_be_deferred_or_put_back(window, results, model):
    review = window.reviewing(results)
    window.choose("biopsy")
    own, away = window.result.call, model.rename(model.with_name("away"))
    try:
        window.viewer.layers["Tissue"].fill((96, 90), 0)
        window.settle()
        window.press("a")
        assert "no longer at" in review.jobs.message.text()
        window.press("d")
        assert review.count_label.text() == "0 of 3 reviewed, 1 deferred"
        window.choose("biopsy")
        window.settle()
        window.click(review.brushes.reset_button)
        assert window.result.call == own
        window.click(review.accept_button)
    finally:
        away.rename(model)
    assert hg.reopen(results / "biopsy").review.decision.label == "tumour"
