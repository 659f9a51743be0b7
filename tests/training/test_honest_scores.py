"""Probabilities and scores mean what they say."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from drawings import write_bags, write_sheet
from sklearn.metrics import recall_score

import napari_histograph as hg

QUICK = {"epochs": 1, "folds": 2, "ensemble": False}


@pytest.mark.slow
def test_probabilities_hold_at_the_cohorts_prevalence_and_rare_cases_are_still_called(tmp_path):
    labels = (np.arange(400) % 20 == 0).astype(int)
    slides = write_bags(tmp_path, labels, shift=0.2)
    sheet = write_sheet(tmp_path / "labels.csv", slides, labels)
    done = hg.evaluate(sheet, tmp_path / "out", graph="spatial", **QUICK)
    calls = pd.read_csv(tmp_path / "out/calls.csv")
    called = calls[calls.prediction == 1]
    assert calls.p_1.mean() == pytest.approx(0.05, abs=0.02)
    assert called.p_1.mean() == pytest.approx(called.label.mean(), abs=0.12)
    assert called.p_1.min() < 0.3

    scores = done.methods["diffpool"].scores
    rates = recall_score(calls.label, calls.prediction, average=None)
    assert (scores["specificity"].value, scores["sensitivity"].value) == pytest.approx(rates)
    assert rates[0] != rates[1] > 0.5
    assert json.loads((tmp_path / "out/evaluation.json").read_text())["positive"] == "1"
    assert "diffpool, for 1: sensitivity" in done.findings()[2]


def test_edited_features_are_scored_anew(tmp_path):
    labels = [0, 1] * 10
    slides = write_bags(tmp_path, labels, shift=0)
    sheet = write_sheet(tmp_path / "labels.csv", slides, labels)
    before = hg.evaluate(sheet, tmp_path / "a", **QUICK).methods["diffpool"].scores["auc"]
    for path in slides[1::2]:
        with h5py.File(path, "r+") as file:
            file["features"][1] += 50
    after = hg.evaluate(sheet, tmp_path / "b", **QUICK).methods["diffpool"].scores["auc"]
    assert before.value < 0.8 < 0.95 < after.value


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 4])
def test_a_model_that_has_learnt_nothing_says_so(tmp_path, shift):
    labels = [0, 1] * 20
    sheet = write_sheet(tmp_path / "labels.csv", write_bags(tmp_path, labels, shift=shift), labels)
    card = hg.train(sheet, tmp_path / "model", epochs=1).card
    assert card.at_chance == ("no better than chance" in " ".join(card.summary())) == (shift == 0)
