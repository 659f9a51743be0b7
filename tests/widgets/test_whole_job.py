import json

import h5py
import numpy as np
import pandas as pd
import pytest
from drawings import field, write_cohort, write_sheet, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph._napari.widgets.train.cohort_panel import FROM_SUBFOLDERS

pytestmark = pytest.mark.slow


def test_from_training_to_export(window, cohort, model, slide, tmp_path):
    train, classify = window.train, window.classify
    train.cohort.folder.value, train.out.value = cohort, tmp_path / "model"
    train.advanced.fields.epochs.value = 12
    window.settle()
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


def test_stopping_keeps_a_model_with_its_presets_settings(window, cohort, tmp_path):
    train = window.train
    train.cohort.folder.value, train.out.value = cohort, tmp_path / "model"
    train.classifier.value = "The paper's DiffPool, H&E"
    assert train.advanced.fields.epochs.line_edit.placeholderText() == "100"
    train.advanced.fields.encoder.value = "texture"
    window.click(train.train_button, wait=False)
    window.qtbot.waitUntil(lambda: len(train.curves.epochs) >= 2, timeout=120_000)
    window.click(train.jobs.cancel_button)
    assert "stopped early" in train.scores.text()
    settings = json.loads((tmp_path / "model/model.json").read_text())["settings"]
    assert (settings["epochs"], settings["learning_rate"]) == (100, 1e-4)


def test_a_model_no_better_than_chance_is_said_to_be_so_and_is_not_chosen(window, model, tmp_path):
    slides, train = [tmp_path / f"{number}.npy" for number in range(20)], window.train
    for number, path in enumerate(slides):  # Each has a near twin in the other class.
        np.save(path, np.random.default_rng(number // 2).normal(5, 1, (36, 12)) + number / 1e3)
    window.classify.model.value = model
    train.cohort.sheet.value = write_sheet(tmp_path / "noise.csv", slides, "ab" * 10)
    train.cohort.patients.value = "Not known, or one slide each"
    train.advanced.fields.epochs.value = 1
    window.click(train.train_button)
    assert json.loads((tmp_path / "noise-model/model.json").read_text())["at_chance"]
    assert "no better than chance, so it was not chosen" in train.jobs.message.text()
    assert window.classify.model.value == window.review.batch.model.value == model


def test_train_names_what_is_wrong_and_asks_where_patients_come_from(window, tmp_path):
    train = window.train
    train.cohort.folder.value = write_cohort(tmp_path / "one", 2, "aa")
    window.click(train.train_button)
    assert "only one class" in train.jobs.message.text()
    for number, name in enumerate(("a/0_x", "a/1_x", "b/2_x", "b/2_y")):
        write_tiff(tmp_path / f"c/{name}.tif", field(seed=number))
    train.cohort.folder.value = tmp_path / "c"
    window.click(train.train_button)
    assert "Patients from" in train.jobs.message.text()
    train.cohort.patients.value = "File name, up to the first _"
    train.advanced.fields.epochs.value, train.advanced.fields.encoder.value = 1, "texture"
    window.click(train.train_button)
    assert (tmp_path / "c-model/model.json").exists()
    assert "b has only one patient" in train.scores.text()


def test_train_offers_only_the_settings_that_its_classifier_uses(window):
    offered = {}
    for classifier in ("DiffPool", "Attention pooling (no graph)", "HC-GCN"):
        window.train.classifier.value = classifier
        offered[classifier[0]] = set(window.train.advanced.options())
    assert offered["D"] - offered["A"] == {"graph", "depth", "clusters"}
    assert offered["H"] - offered["A"] == {"level", "tile_size", "start_from"}
    assert offered["A"] - offered["H"] == {"overlap", "encoder", "weights"}
