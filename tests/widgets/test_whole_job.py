import json

import h5py
import numpy as np
import pandas as pd
import pytest
from drawings import field, write_cohort, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph._napari.widgets.train.cohort_panel import FROM_SUBFOLDERS


def test_from_training_to_export(window, cohort, model, slide, tmp_path):
    train, classify = window.train, window.classify
    train.cohort.folder.value, train.out.value = cohort, tmp_path / "model"
    train.advanced.fields.epochs.value = "12"
    window.settle(600)
    assert "20 slides, 20 patients" in train.cohort.report.toPlainText()
    assert train.cohort.patients.value == FROM_SUBFOLDERS
    window.click(train.train_button)
    assert len(train.curves.lines["validation_loss"].getData()[0]) == 12
    assert "20 validation slides" in train.scores.text()

    window.drop(slide)
    window.click(classify.classify_button)
    expected = hg.classify(model, slide)
    assert window.result.call.probabilities == pytest.approx(expected.call.probabilities, rel=1e-6)
    assert classify.evidence.call_panel.headline.text().startswith("tumour")
    assert [layer.name for layer in window.viewer.layers] == [
        *("biopsy.ome.tif", "Tissue", "Patches", "Clusters, level 1", "Clusters, level 2"),
        *("Evidence for normal", "Evidence for tumour", "Graph edges", "Graph nodes"),
    ]
    assert window.shown() == {"Evidence for tumour"}
    red, _, blue = window.colour_at(
        *expected.grid.centres[expected.explanation.evidence[:, 1].argmax()]
    )
    assert red > blue + 30

    out = classify.export.folder.value = tmp_path / "out"
    window.click(classify.export.button)
    table = pd.read_csv(out / "predictions.csv")
    assert table.p_normal.tolist() == pytest.approx([expected.call.probabilities[0]])
    assert len(pd.read_csv(out / "biopsy/patches.csv")) == len(expected.grid)
    assert json.loads((out / "biopsy/biopsy.geojson").read_text())["features"]
    assert np.asarray(Image.open(out / "biopsy/biopsy-view.png"))[..., :3].std() > 30
    with h5py.File(out / "biopsy/biopsy.h5") as file:
        assert np.array_equal(file["features"], expected.features.values)

    (out / "biopsy/biopsy.geojson").write_text("mine")
    window.click(classify.export.button)
    assert (out / "biopsy/biopsy.geojson").read_text() == "mine"
    window.click(classify.export.jobs.replace_button)
    assert (out / "biopsy/biopsy.geojson").read_text() != "mine"


def test_stopping_keeps_a_model_that_classify_takes_up(window, cohort, tmp_path):
    train = window.train
    train.cohort.folder.value, train.out.value = cohort, tmp_path / "model"
    train.classifier.value = "The paper's DiffPool, H&E"
    window.click(train.train_button, wait=False)
    window.qtbot.waitUntil(lambda: len(train.curves.epochs) >= 2, timeout=120_000)
    window.click(train.jobs.cancel_button)
    assert "stopped early" in train.scores.text()
    assert window.classify.model.value == tmp_path / "model"


def test_train_asks_where_patients_come_from(window, tmp_path):
    for number in range(4):
        write_tiff(tmp_path / f"c/{'ab'[number % 2]}/{number}_x.tif", field(seed=number))
    window.train.cohort.folder.value = tmp_path / "c"
    window.click(window.train.train_button)
    assert "Patients from" in window.train.jobs.message.text()
    window.train.cohort.patients.value = "File name, up to the first _"
    window.click(window.train.train_button)
    assert json.loads((tmp_path / "c-model/model.json").read_text())["scores"]["patients"] == 4


def test_train_names_what_is_wrong_and_can_go_on(window, tmp_path):
    train = window.train
    train.cohort.folder.value = write_cohort(tmp_path / "c", 2, "aa")
    window.click(train.train_button)
    assert "only one class" in train.jobs.message.text()
    train.advanced.fields.epochs.value = "many"
    window.click(train.train_button)
    assert "epochs = 'many'" in train.jobs.message.text()
    assert train.train_button.isEnabled()


def test_a_class_name_is_never_markup(window, tmp_path):
    model = hg.train(write_cohort(tmp_path / "c", 2, ("<b>x", "<i>y")), tmp_path / "m").folder
    window.classified(tmp_path / "c/<b>x/p0/p0_a.tif", model)
    headline = window.classify.evidence.call_panel.headline
    assert (headline.text()[:4], headline.textFormat().name) == ("<b>x", "PlainText")
    assert "for &lt;b&gt;x" in window.classify.evidence.legend.text()
