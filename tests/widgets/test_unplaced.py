"""Feature files without positions, in Review."""

import numpy as np
from qtpy.QtWidgets import QLabel

import napari_histograph as hg


def test_files_without_positions_are_reviewed_as_rows_and_exported(window, tmp_path):
    for number in range(8):
        (folder := tmp_path / "cohort" / ("normal", "tumour")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        np.save(
            folder / f"s{number}.npy", np.random.default_rng(number).normal(number % 2, 1, (14, 8))
        )
    model = hg.train(tmp_path / "cohort", tmp_path / "model", epochs=1, ensemble=False).folder
    review = window.review
    review.batch.slides.value, review.batch.model.value = tmp_path / "cohort", model
    window.viewer.window._qt_window.activateWindow()
    window.click(review.batch.start_button)
    window.settle()
    assert review.count_label.text() == "0 of 8 reviewed"
    window.click_slide(32, 32)
    said = " ".join(label.text() for label in review.findChildren(QLabel) if label.isVisible())
    assert "No positions" in said
    assert "then its look-alikes" in said
    assert "mm²" not in said
    assert not window.viewer.canvas.overlays.scale_bar.visible
    window.press("a")
    window.click(review.export.all_button)
    written = {path.suffix for path in review.worklist.items[0].folder.glob("s*")}
    assert written == {".html", ".png"}
