"""The whole job on the public images."""

import subprocess
import sys

import pytest
from small_tumours import measure

import napari_histograph as hg


def test_it_trains_and_predicts_on_a_folder(shared, tmp_path):
    folder = shared / "data/ucsb"
    trained = hg.train(folder, tmp_path / "m", patient_pattern="^[^_]+")
    assert (trained.card.scores.slides, trained.card.scores.patients) == (58, 5)
    assert trained.card.scores.auc > 0.8
    calls = hg.predict(trained.folder, folder, tmp_path / "out").calls
    assert len(calls) == 58
    assert sum(call.prediction in name for name, call in calls.items()) >= 50


def test_it_trains_and_predicts_on_a_sheet(shared, tmp_path):
    sheet, slides = shared / "data/breakhis-binary.csv", shared / "data/breakhis"
    patients = {
        row.split(",")[0].split("/")[1]: row.split(",")[2] for row in sheet.read_text().split()[1:]
    }
    trained = hg.train(sheet, tmp_path / "m", slides=slides, epochs=2, ensemble=False)
    held = {patients[path.name] for path in trained.validation}
    assert len(trained.validation) == sum(patient in held for patient in patients.values())
    assert trained.card.training_slides + len(trained.validation) == 422
    assert len(hg.predict(trained.folder, trained.validation[:5], tmp_path / "out").calls) == 5


def test_a_small_focus_is_found_and_pointed_to(shared, tmp_path):
    tool = [
        sys.executable,
        shared / "tools/make_cohort.py",
        tmp_path,
        "--tiles",
        "7",
        "--seed",
        "11",
    ]
    subprocess.run(tool, check=True)
    figures = measure(tmp_path, hg.train(tmp_path / "train", tmp_path / "m").folder)
    assert figures["macro-F1"] >= 0.9  # One seed of 40 images; the benchmark averages three.
    assert figures["foci hit"] >= 0.9
    assert figures["drawn on normal"] == pytest.approx(0, abs=0.01)
