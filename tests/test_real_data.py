"""The whole job on the public images."""

import subprocess
import sys

import numpy as np
import unfamiliar
from small_tumours import pointing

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
        "--images",
        "90",
        "--seed",
        "11",
    ]
    subprocess.run(tool, check=True)
    model = hg.train(tmp_path / "train", tmp_path / "m", epochs=8).folder
    tested = hg.evaluate(tmp_path / "test", tmp_path / "out", model=model).methods["m"]
    hits, drawn = pointing(tmp_path, tested.trial.results)
    assert tested.scores["macro_f1"].value >= 0.9  # One seed of 30; the benchmark takes three.
    assert np.mean(hits) >= 0.9
    assert np.mean(drawn) < 0.01


def test_a_breast_model_flags_colon_but_few_new_patients(shared, tmp_path):
    shares = unfamiliar.measure("breakhis", tmp_path, seed=11, folds=1, changes={})
    assert shares["colon"] >= 0.9
    assert shares["new patients"] <= 0.1
