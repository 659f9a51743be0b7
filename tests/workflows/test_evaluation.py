import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from drawings import field, glass, write_cohort, write_photo, write_tiff
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score
from typer.testing import CliRunner

import napari_histograph as hg
from napari_histograph.cli.main import app
from napari_histograph.cohort.split import deal_folds, linked_groups
from napari_histograph.errors import Cancelled, CohortError, OccupiedError, SettingsError
from napari_histograph.evaluation.variants import variants
from napari_histograph.methods import experiment
from napari_histograph.models.outliers import OutlierDetector, is_outlier
from napari_histograph.results.result import UNFAMILIAR

QUICK = {"epochs": 2, "folds": 2, "ensemble": False}


@pytest.fixture
def splits(monkeypatch):
    """Those that are really trained on."""
    seen, fit = [], experiment.fit
    monkeypatch.setattr(experiment, "fit", lambda *args: seen.append(args[0].split) or fit(*args))
    return seen


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 11), st.integers(0, 40)), min_size=1),
    st.integers(2, 6),
    st.integers(0, 99),
)
def test_no_patient_or_duplicate_crosses_a_fold_and_every_class_is_trained_on(rows, count, seed):
    labels, patients, images = map(np.array, zip(*rows, strict=True))
    folds = deal_folds(labels, linked_groups(patients, images), count, seed)
    assert len(folds) <= count
    assert np.sum(folds, axis=0).max() <= 1
    for held in folds:
        assert held.any()
        assert not set(patients[held]) & set(patients[~held])
        assert not set(images[held]) & set(images[~held])
        assert set(labels[~held]) == set(labels)


def test_folds_are_stratified_cover_everyone_and_change_with_the_seed():
    labels, groups = np.repeat([0, 1], [30, 10]), np.arange(40) // 2
    first, second = (deal_folds(labels, groups, 5, seed) for seed in (0, 1))
    assert [np.bincount(labels[fold]).tolist() for fold in first] == [[6, 2]] * 5
    assert {tuple(fold) for fold in first} != {tuple(fold) for fold in second}


@pytest.mark.slow
def test_the_command_scores_out_of_fold_calls_and_writes_them(cohort, tmp_path):
    (config := tmp_path / "c.toml").write_text("epochs = 3\nvalidation_share = 0.5")
    arguments = f"--method diffpool attention --folds 2 --repeats 2 --json --config {config}"
    ran = CliRunner().invoke(app, f"evaluate {cohort} --out {tmp_path} {arguments}")
    methods, calls = json.loads(ran.stdout)["methods"], pd.read_csv(tmp_path / "calls.csv")
    assert list(methods) == ["diffpool", "attention"]
    assert methods["diffpool"]["accuracy"] > 0.9
    table = pd.read_csv(tmp_path / "scores.csv", index_col="method")
    for name, own in calls.groupby("method"):
        runs = [run for _, run in own.groupby("repeat")]
        assert [run.slide.nunique() for run in runs] == [20, 20]
        f1 = np.mean([f1_score(run.label, run.prediction, average="macro") for run in runs])
        auc = np.mean([roc_auc_score(run.label, run.p_tumour) for run in runs])
        assert (methods[name]["macro_f1"], methods[name]["auc"]) == pytest.approx((f1, auc))
        assert table.macro_f1[name] == pytest.approx(f1, abs=1e-6)
    lead = pd.read_csv(tmp_path / "differences.csv").auc[0]
    assert lead == pytest.approx(table.auc["diffpool"] - table.auc["attention"], abs=1e-5)
    # Two networks, each of an embedding, attention's gates and score, and a head.
    assert table.parameters["attention"] == 2 * (513 * 128 + 129 * 128 + 64 + 129 * 128 + 129 * 2)
    products = 9 * (512 * 128 + 128 * 128 + 64 + 128) + 128 * 128 + 128 * 2
    assert table.flops["attention"] == 2 * 2 * products
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<polyline") == 2
    assert "validation_share&nbsp;=&nbsp;0.5" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"folds": 3, "encoder": "texture", "method": "mean"},
        {"split": "7:2:1", "preset": "compact", "tile_size": 32},
    ],
    ids=str,
)
def test_training_validation_and_test_share_no_patient_or_image(cohort, tmp_path, splits, options):
    folder = shutil.copytree(cohort, tmp_path / "cohort")
    for number in range(10):
        label = ("normal", "tumour")[number % 2]
        write_tiff(folder / f"{label}/p{number}/second{number}.tif", field(seed=50 + number), 0.5)
    for number in (0, 2, 4):  # Another patient's image, saved again under another name.
        write_photo(folder / f"normal/p{number + 10}/copy{number}.png", field(seed=number))
    done = hg.evaluate(folder, tmp_path / "out", epochs=1, slide_mpp=0.5, **options)
    patients = [record.patient for record in done.records]
    people = np.array([{"p10": "p0", "p12": "p2", "p14": "p4"}.get(p, p) for p in patients])
    parts = np.array(done.parts[0])
    tests = [parts == name for name in sorted(set(parts) - {"training", "validation"})]
    assert len(splits) == len(tests) == options.get("folds", 1)
    for split, test in zip(splits, tests, strict=True):
        for training, validation in zip(split.training_sets, split.folds, strict=True):
            sides = [set(people[side]) for side in (training, validation, test)]
            assert all(sides)
            assert sum(map(len, sides)) == len(set(people))


@pytest.mark.slow
def test_with_labels_shuffled_between_patients_auc_is_at_chance(tmp_path):
    """A patient's slides are parts of one picture, so any leak would give the label away."""
    random, rows = np.random.default_rng(0), ["slide,label,patient"]
    for patient, label in enumerate(random.permutation(["a", "b"] * 24)):
        picture = (field(256, seed=patient) * random.uniform(0.75, 1, 3)).astype(np.uint8)
        for part in range(3):
            write_photo(tmp_path / f"{patient}-{part}.png", picture[16 * part :][:224, :224])
            rows.append(f"{patient}-{part}.png,{label},{patient}")
    (sheet := tmp_path / "labels.csv").write_text("\n".join(rows))
    options = QUICK | {"folds": 3, "epochs": 1, "encoder": "texture"}
    done = hg.evaluate(sheet, tmp_path / "a", **options)
    honest = done.methods["diffpool"].scores["auc"]
    leaky = hg.evaluate(sheet, tmp_path / "b", patients="none", **options)
    assert honest.low < 0.5 < honest.high
    assert leaky.methods["diffpool"].scores["auc"].low > honest.high
    assert "Patients are not known" in leaky.caveats[0]
    assert "diffpool is no better than chance" in done.caveats[0]


def test_a_stopped_run_resumes_and_ends_as_if_it_had_not_been(bags, tmp_path, splits, monkeypatch):
    options, progress = QUICK | {"seed": 71, "method": "rmdl"}, hg.Progress()

    def listen(step):
        if step.stage.startswith("Evaluating") and step.fraction > 0.8:
            progress.stop.set()

    with pytest.raises(Cancelled, match="start again"):
        hg.evaluate(bags, tmp_path / "a", progress=replace(progress, listener=listen), **options)
    assert not (tmp_path / "a").exists()
    splits.clear()
    hg.evaluate(bags, tmp_path / "a", **options)
    assert len(splits) == 1
    monkeypatch.setattr(experiment, "code_version", str)  # So that no fold is found again.
    hg.evaluate(bags, tmp_path / "b", **options)
    assert len(splits) == 3
    assert (tmp_path / "a/calls.csv").read_text() == (tmp_path / "b/calls.csv").read_text()


def test_another_evaluation_or_an_edited_table_is_replaced_only_when_asked(bags, tmp_path, splits):
    for _ in range(2):
        hg.evaluate(bags, tmp_path, **QUICK)
    splits.clear()
    with pytest.raises(OccupiedError, match="another evaluation"):
        hg.evaluate(bags, tmp_path, seed=3, **QUICK)
    assert not splits
    (tmp_path / "scores.csv").write_text("mine")
    with pytest.raises(OccupiedError, match="edited"):
        hg.evaluate(bags, tmp_path, **QUICK)
    assert (tmp_path / "scores.csv").read_text() == "mine"
    hg.evaluate(bags, tmp_path, overwrite=True, **QUICK)
    assert "diffpool" in (tmp_path / "scores.csv").read_text()


def test_names_stay_text_and_a_lone_patient_is_trained_on_but_not_scored(tmp_path):
    folder = write_cohort(tmp_path / "c", 8, classes=("=1+1", "<i>"))
    write_tiff(folder / "rare/p50/one.tif", field(seed=50), 0.5)
    write_tiff(folder / "rare/p51/blank.tif", glass(), 0.5)
    done = hg.evaluate(folder, tmp_path / "out", **QUICK)
    assert [failure.path.name for failure in done.failures] == ["blank.tif"]
    assert "for want of a patient to test on: rare." in " ".join(done.caveats)
    assert done.parts[0][-1] == "training"
    assert "<i>" not in done.report.read_text(encoding="utf-8")
    assert set(pd.read_csv(tmp_path / "out/calls.csv").label) == {"'=1+1", "<i>"}


@pytest.mark.slow
def test_a_slide_that_one_method_cannot_use_is_tested_by_none(cohort, tmp_path):
    folder, scrap = shutil.copytree(cohort, tmp_path / "cohort"), glass(900, 900)
    scrap[300:450, 300:450] = field(150)
    write_tiff(folder / "normal/p0/scrap.tif", scrap, 0.5)
    done = hg.evaluate(folder, tmp_path / "out", sweep={"min_tissue": [0.1, 0.9]}, **QUICK)
    assert [failure.path.name for failure in done.failures] == ["scrap.tif"]
    first, second = (method.trial.pooled.slides.tolist() for method in done.methods.values())
    assert first == second
    assert len(first) == 20


def test_a_sweep_is_crossed_with_the_methods_and_wins_over_the_options(tmp_path):
    (config := tmp_path / "c.toml").write_text(
        "[compare]\nplain = {}\nmixed = {shuffle_edges = true}\n[sweep]\ndepth = [1, 3]"
    )
    found = variants(None, {"config": config, "depth": 2, "epochs": 7})
    assert {name: (s.depth, s.shuffle_edges, s.epochs) for name, s in found.items()} == {
        "plain depth=1": (1, False, 7),
        "plain depth=3": (3, False, 7),
        "mixed depth=1": (1, True, 7),
        "mixed depth=3": (3, True, 7),
    }
    assert [s.epochs for s in variants("max, hcgcn", {}).values()] == [30, 20]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "diffpool,atention"}, "atention"),
        ({"sweep": {"patients": ["none"]}}, "patients is not a setting that can differ"),
        ({"sweep": {"seed": list(range(100)), "depth": [1, 2, 3]}}, "300 methods"),
        ({"folds": 3, "split": "8:1:1"}, "not both"),
        ({"model": "m", "epochs": 3}, "epochs cannot be given"),
        ({"method": ["diffpool", "alexnet"], "tile_size": 32}, "alexnet needs"),
    ],
    ids=str,
)
def test_a_bad_design_is_refused_before_any_work(cohort, tmp_path, splits, options, message):
    with pytest.raises(SettingsError, match=message):
        hg.evaluate(cohort, tmp_path / "out", **options)
    assert not splits


def test_a_start_from_a_model_that_knows_the_cohort_is_refused(cohort, voting_model, tmp_path):
    with pytest.raises(CohortError, match="learnt from slides of this cohort"):
        hg.evaluate(cohort, tmp_path, method="hcgcn", start_from=voting_model)


def test_one_patient_a_class_is_refused(tmp_path):
    with pytest.raises(CohortError, match="too few patients"):
        hg.evaluate(write_cohort(tmp_path / "c", 2), tmp_path / "out")


def test_saved_models_are_tested_only_on_patients_that_are_new(
    cohort, model, voting_model, tmp_path
):
    folder = tmp_path / "outside"
    for number in range(6):
        pixels = field(tumour=number % 2, seed=200 + number)
        write_tiff(
            folder / f"{('Normal', 'TUMOUR')[number % 2]}/q{number}/{number}.tif", pixels, 0.5
        )
    shutil.copy(cohort / "normal/p0/p0_a.tif", folder / "Normal/q0/renamed.tif")
    models = [
        shutil.copytree(m, tmp_path / name) for m, name in [(model, "a"), (voting_model, "b")]
    ]
    done = hg.evaluate(folder, tmp_path / "out", model=models)
    assert sorted(record.name for record in done.records) == list("12345")
    assert done.caveats[-1].endswith("their patients: 2.")
    expected = hg.classify(voting_model, done.records[0].slide).call.probabilities
    assert done.methods["b"].trial.pooled.calls.probabilities[0] == pytest.approx(expected)
    assert done.methods["a"].scores["accuracy"].value == 1
    assert any(line.endswith("could still be 45%.") for line in done.caveats)  # 0.55 ** 5 = 0.05
    assert len(hg.worklist(tmp_path / "out/results-a").items) == 5
    with pytest.raises(CohortError, match="learnt from all of these patients"):
        hg.evaluate(cohort, tmp_path / "again", model=model)
    (folder / "Normal").rename(folder / "benign")
    with pytest.raises(CohortError, match="has the class benign, but the model knows only"):
        hg.evaluate(folder, tmp_path / "again", model=model)


def test_a_rare_class_is_not_taken_for_unfamiliar():
    random, labels = torch.Generator().manual_seed(0), np.arange(200) % 20 == 0
    slides = list(
        torch.randn(200, 12, 30, generator=random) + 2 * torch.tensor(labels)[:, None, None]
    )
    known = {"look": OutlierDetector.of(slides[:100], labels[:100], range(100))}
    flagged = np.array([is_outlier(known, {"look": slide}) for slide in slides[100:]])
    assert flagged[labels[100:]].sum() <= 1
    assert flagged.mean() < 0.1
    assert is_outlier(known, {"look": slides[1] - 2})


@pytest.mark.slow
def test_a_model_with_no_pixel_size_is_tested_on_slides_only_once_it_is_given(cohort, tmp_path):
    for number in range(4):
        pixels = field(tumour=number % 2, seed=400 + number)
        write_photo(tmp_path / f"photos/{('normal', 'tumour')[number % 2]}/{number}.png", pixels)
    model = hg.train(tmp_path / "photos", tmp_path / "m", epochs=1).folder
    with pytest.raises(CohortError, match="--model-mpp"):
        hg.evaluate(cohort, tmp_path / "out", model=model)
    arguments = f"evaluate {cohort} --out {tmp_path / 'out'} --model {model} --model-mpp 0.5 --json"
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["methods"]["m"]["auc"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["model", "voting_model"])
def test_another_stain_or_magnification_is_flagged_and_goes_first(kind, request, tmp_path):
    for number in range(8):
        write_tiff(
            tmp_path / f"s/usual{number}.tif", field(tumour=number % 2, seed=300 + number), 0.5
        )
    write_tiff(tmp_path / "s/brown.tif", field(seed=300)[..., [0, 2, 1]], 0.5)
    write_tiff(tmp_path / "s/far.tif", field(1344, seed=300)[::3, ::3], 0.5)
    hg.predict(request.getfixturevalue(kind), tmp_path / "s", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/predictions.csv").fillna("")
    flagged = set(table.slide[table["flags"].str.contains(UNFAMILIAR)])
    assert {"brown", "far"} <= flagged
    assert len(flagged) <= 3
    assert all(item.call.doubtful for item in hg.worklist(tmp_path / "out").items[: len(flagged)])
