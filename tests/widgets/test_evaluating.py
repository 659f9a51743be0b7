import shutil

import pytest
from drawings import field, write_tiff
from qtpy.QtCore import Qt
from qtpy.QtGui import QDesktopServices

import napari_histograph as hg
from napari_histograph._napari.widgets.train.cohort_panel import UNANSWERED
from napari_histograph._napari.widgets.train.evaluation_form import SAVED_MODEL

pytestmark = pytest.mark.slow


def click_cell(window, row, column):
    matrix = window.train.evaluation.matrix
    place = matrix.visualItemRect(matrix.item(row, column)).center()
    window.qtbot.mouseClick(matrix.viewport(), Qt.MouseButton.LeftButton, pos=place)
    window.settle()


def test_one_button_evaluates_and_a_cell_opens_its_slides(
    window, cohort, model, tmp_path, monkeypatch
):
    folder, train = shutil.copytree(cohort, tmp_path / "cohort"), window.train
    write_tiff(folder / "normal/p90/mislabelled.tif", field(tumour=True, seed=90), 0.5)
    train.cohort.folder.value = folder
    train.advanced.fields.epochs.value, train.advanced.fields.validation_share.value = 1, 0.5
    train.advanced.fields.encoder.value = "texture"
    made, evaluate, view = [], hg.evaluate, train.evaluation
    monkeypatch.setattr(hg, "evaluate", lambda **given: made.append(evaluate(**given)) or made[-1])
    window.click(train.evaluate_button)
    assert list(made[0].methods) == ["diffpool", "attention"]
    assert view.text.text().split("\n\n") == made[0].findings()
    click_cell(window, 0, 1)
    assert view.slides.count() == int(view.matrix.item(0, 1).text()) == 1
    assert window.viewer.layers[0].name == "mislabelled.tif"
    click_cell(window, 1, 1)
    window.qtbot.keyClick(view.slides, Qt.Key.Key_Down)
    assert view.slides.item(1).text().startswith(window.viewer.layers[0].name.removesuffix(".tif"))
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened.append)
    window.click(view.report_button)
    assert opened[0].toLocalFile() == str(tmp_path / "cohort-evaluation/report.html")

    write_tiff(tmp_path / "outside/tumour/q/new.tif", field(tumour=True, seed=91), 0.5)
    train.cohort.patients.value = "TCGA barcode"
    train.cohort.folder.value = tmp_path / "outside"
    assert (train.cohort.patients.value, view.isVisible()) == (UNANSWERED, False)
    train.options.protocol.value = SAVED_MODEL
    window.click(train.evaluate_button)
    assert "Choose the model" in train.jobs.message.text()
    train.options.model.value = model
    window.click(train.evaluate_button)
    click_cell(window, 1, 1)
    expected = hg.classify(model, tmp_path / "outside/tumour/q/new.tif").call
    assert window.result.call.probabilities == pytest.approx(expected.probabilities)
    assert window.shown() == {"Evidence for tumour"}
