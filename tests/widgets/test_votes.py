import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication

import napari_histograph as hg
from napari_histograph.methods.tiles import method as tile_family
from napari_histograph.results.result import percent

pytestmark = pytest.mark.slow


def hover(window, x, y):
    canvas, point = window.on_canvas(x, y)
    nothing = Qt.MouseButton.NoButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(
        canvas, QMouseEvent(QEvent.Type.MouseMove, QPointF(point), QPointF(point), *nothing)
    )
    window.settle()


def test_from_training_to_votes_to_export(window, cohort, voting_model, slide, tmp_path):
    train, classify = window.train, window.classify
    train.cohort.folder.value, train.out.value = cohort, tmp_path / "model"
    train.classifier.value = "HC-GCN, compact (for a laptop)"
    fields = train.advanced.fields
    fields.patch_size.value, fields.tile_size.value, fields.epochs.value = 224, 32, 1
    window.qtbot.waitUntil(
        lambda: "Training will take about" in train.duration.text(), timeout=120_000
    )
    window.click(train.train_button)
    assert "by patient (PA)" in train.scores.text()

    result = window.classified(slide, voting_model)
    assert result.call.probabilities == pytest.approx(
        hg.classify(voting_model, slide).call.probabilities
    )
    assert [cell.text() for cell in classify.evidence.votes_panel.said.values()] == ["tumour"] * 4
    assert window.shown() == {"Votes, level 1"}
    centres = result.tiling.boxes[:, :2] + result.tiling.boxes[:, 2:] / 2
    tumour, normal = (
        result.votes.probabilities[:, 1].argmax(),
        result.votes.probabilities[:, 0].argmax(),
    )
    warmth = [np.subtract(*window.colour_at(*centres[tile])[::2]) for tile in (tumour, normal)]
    assert warmth[0] > 20 > warmth[1]

    hover(window, *centres[tumour])
    assert (
        f"tumour: {percent(result.votes.probabilities[tumour, 1])}"
        in classify.evidence.votes_panel.hovered.text()
    )
    classify.evidence.shown.setCurrentText("Votes, level 0")
    hover(window, *centres[tumour] + 9)
    siblings = result.votes.probabilities[result.tiling.fields == result.tiling.fields[tumour], 1]
    assert f"tumour: {percent(siblings.mean())}" in classify.evidence.votes_panel.hovered.text()

    classify.export.folder.value = tmp_path / "out"
    window.click(classify.export.button)
    assert len(pd.read_csv(tmp_path / "out/biopsy/tiles.csv")) == len(result.tiling)
    window.viewer.layers["Votes, level 0"].save(str(tmp_path / "a.geojson"))
    names = [
        f["properties"]["name"]
        for f in json.loads((tmp_path / "a.geojson").read_text())["features"]
    ]
    assert names == [
        "Level 0 votes for normal",
        "Level 0 votes for tumour",
        "Fields that decided the call",
    ]


def test_a_rule_that_disagrees_is_marked(window, voting_model, cohort, monkeypatch):
    votes = np.array([[0.6, 0.4]] * 3 + [[0.3, 0.7]] + [[0.9, 0.1]] * 12)
    monkeypatch.setattr(
        tile_family.Voter, "__call__", lambda *_: votes[[0, 1, 4, 5, 2, 3, *range(6, 16)]]
    )
    result = window.classified(cohort / "normal/p0/p0_a.tif", voting_model)
    said = {rule: cell.text() for rule, cell in window.classify.evidence.votes_panel.said.items()}
    assert said == {
        "sum": "normal",
        "product": "normal",
        "max": "tumour (disagrees)",
        "vote": "normal",
    }
    assert "rules disagree" in result.call.flags


def test_one_familys_layers_give_way_to_the_others(window, model, voting_model, slide):
    window.classified(slide, model)
    window.classify.model.value = voting_model
    assert "another model's" in window.classify.stale.text()
    for _ in range(2):
        window.click(window.classify.classify_button)
        assert not window.classify.stale.text()
        assert [layer.name for layer in window.viewer.layers][1:] == [
            "Tissue",
            "Votes, level 0",
            "Votes, level 1",
        ]


def test_a_sample_is_said_to_be_synthetic_and_is_classified_by_its_demo(window, model, monkeypatch):
    asked = []
    monkeypatch.setattr(
        hg,
        "demo",
        lambda methods, progress: asked.append(methods) or [SimpleNamespace(model=model)],
    )
    window.viewer.open_sample("napari-histograph", "synthetic-diffpool")
    window.qtbot.waitUntil(lambda: bool(asked))
    window.settle()
    assert window.slide.header.text().startswith("synthetic-slide")
    assert (asked, window.shown()) == ([["diffpool"]], {"Evidence for tumour"})
