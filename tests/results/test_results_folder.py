"""Slides, models and studies that meet in one folder of results."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pandas as pd
import pytest
from drawings import field, write_tiff
from typer.testing import CliRunner

import napari_histograph as hg
from napari_histograph.cli.main import app
from napari_histograph.errors import OccupiedError, SlideError
from napari_histograph.files import identity
from napari_histograph.files.manifest import read_versioned
from napari_histograph.results.storage import result_folder as results
from napari_histograph.results.storage.result_folder import Record
from napari_histograph.slides import slide as slide_module
from napari_histograph.workflows import predict
from napari_histograph.workflows.export import export_all, export_folder


@pytest.fixture
def pair(cohort, tmp_path):
    """a/S1.tif is normal, and b/S1.tif has a tumour."""
    paths = [tmp_path / name / "S1.tif" for name in "ab"]
    for path, source in zip(paths, ("normal/p0/p0_a.tif", "tumour/p1/p1_a.tif"), strict=True):
        path.parent.mkdir()
        shutil.copy(cohort / source, path)
    return paths


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def rows(out, column="prediction"):
    found = table(out / "predictions.csv")
    assert sorted(found.slide) == sorted(item.folder.name for item in hg.worklist(out).items)
    return dict(zip(found.slide, found[column], strict=True))


def decided(out):
    return {item.folder.name for item in hg.worklist(out).items if item.decided}


@pytest.mark.parametrize("overwrite", [False, True])
def test_another_slide_of_the_same_name_gets_its_own_row(model, pair, out, tmp_path, overwrite):
    run = partial(hg.predict, model, out=out, overwrite=overwrite)
    run(pair[0])
    hg.decide(out / "S1", "accepted")
    assert list(run(pair[1]).calls) == ["b_S1"]
    assert list(run(pair[::-1]).calls) == ["b_S1", "S1"]
    copies = [shutil.copytree(p.parent, tmp_path / f"{n}") for n, p in enumerate(pair)]
    assert list(run(copies).calls) == ["S1", "b_S1"]
    assert (rows(out), decided(out)) == ({"S1": "normal", "b_S1": "tumour"}, {"S1"})


def test_a_slide_keeps_the_name_that_a_joint_run_gave_it(model, pair, out):
    hg.predict(model, pair, out)
    assert list(hg.predict(model, pair[1], out).calls) == ["b_S1"]
    assert rows(out) == {"a_S1": "normal", "b_S1": "tumour"}


def test_a_reviewed_result_outlives_its_file_being_replaced(model, pair, out):
    hg.predict(model, pair[0], out)
    hg.decide(out / "S1", "accepted")
    shutil.copy(pair[1], pair[0])
    for _ in range(2):
        hg.predict(model, pair[0], out, overwrite=True)
    assert (rows(out), decided(out)) == ({"S1": "tumour", "S1-earlier": "normal"}, {"S1-earlier"})


def test_a_slide_that_is_out_of_reach_keeps_its_row(model, pair, out):
    hg.predict(model, pair[0], out)
    pair[0].unlink()
    assert hg.predict(model, pair[0], out).failures
    assert rows(out) == {"S1": "normal"}


def test_another_model_on_one_slide_loses_no_row_and_undoes_its_decision(
    model, voting_model, pair, out
):
    first = hg.predict(model, pair, out).calls["a_S1"].model
    for name in ("a_S1", "b_S1"):
        hg.decide(out / name, "accepted")
    done = hg.predict(voting_model, pair[1], out, overwrite=True)
    assert rows(out, "model") == {"a_S1": first, "b_S1": done.calls["b_S1"].model}
    assert ("2 models" in done.warnings[0], decided(out)) == (True, {"a_S1"})
    assert hg.reopen(out / "b_S1").review.decision.model == first
    assert "on an earlier call" in hg.export(out / "b_S1", "report", out / "r").read_text()
    assert not hg.predict(model, pair, out, overwrite=True).warnings
    assert ("model" in table(out / "predictions.csv"), len(decided(out))) == (False, 2)


@pytest.mark.parametrize("same_slide", [False, True])
def test_two_models_at_once_replace_nothing_of_each_others(
    model, voting_model, pair, out, monkeypatch, same_slide
):
    both, classify = Barrier(2), predict.Classifier.classify
    monkeypatch.setattr(
        predict.Classifier, "classify", lambda *given: (classify(*given), both.wait(120))[0]
    )
    with ThreadPoolExecutor(2) as pool:
        slides = [pair[0], pair[not same_slide]]
        runs = list(pool.map(hg.predict, (model, voting_model), slides, (out, out)))
    calls = {name: call for run in runs for name, call in run.calls.items()}
    assert (len(calls), sum(len(run.failures) for run in runs)) == (2 - same_slide, same_slide)
    assert {item.folder.name: item.call for item in hg.worklist(out).items} == calls
    assert rows(out) == {name: call.prediction for name, call in calls.items()}
    assert ("model" in table(out / "predictions.csv")) != same_slide


def test_a_label_never_goes_to_a_slide_that_took_its_place(model, pair, out, tmp_path, caplog):
    hg.predict(model, pair, out)
    for name in ("a_S1", "b_S1"):
        hg.decide(out / name, "accepted")
    shutil.copy(pair[1], pair[0])
    labels = table(hg.export(out, "labels", tmp_path / "a.csv"))
    assert (list(labels.slide), str(pair[0]) in caplog.text) == ([str(pair[1])], True)
    command = ["export", str(out), "--format", "labels", "--out", str(tmp_path / "b.csv"), "--json"]
    ran = CliRunner().invoke(app, command)
    assert (ran.exit_code, str(pair[0]) in json.loads(ran.stdout)["failures"][0]) == (1, True)


def test_replacing_an_exported_study_leaves_one_study_and_deletes_nothing(
    model, pair, out, tmp_path
):
    hg.predict(model, [pair[0], shutil.copy(pair[0], tmp_path / "extra.tif")], tmp_path / "first")
    hg.decide(tmp_path / "first/S1", "accepted")
    hg.predict(model, pair[1], tmp_path / "second")
    export_folder(tmp_path / "first", out)
    (out / "mine.txt").touch()
    with pytest.raises(OccupiedError):
        export_folder(tmp_path / "second", out)
    for _ in range(2):
        export_folder(tmp_path / "second", out, overwrite=True)
    assert sorted(path.name for path in out.iterdir()) == ["S1", "mine.txt", "predictions.csv"]
    (aside,) = tmp_path.glob("out-replaced*")
    assert (rows(out), rows(aside)) == ({"S1": "tumour"}, {"S1": "normal", "extra": "normal"})
    assert (decided(out), decided(aside)) == (set(), {"S1"})


def test_exporting_a_slide_spares_another_of_its_name(model, pair, out):
    hg.predict(model, pair[0], out)
    export_all(hg.classify(model, pair[1]), out, field(9), overwrite=True)
    assert rows(out) == {"S1": "normal", "b_S1": "tumour"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_that_is_not_utf_8_gets_a_row_a_review_and_exports(model, pair, out, tmp_path):
    paths = [
        path.rename(tmp_path / os.fsdecode(name))
        for path, name in zip(pair, (b"caf\xe8.tif", b"caf\xe9.tif"), strict=True)
    ]
    for _ in range(2):
        done = hg.predict(model, paths, out)
    assert [rows(out)[name] for name in done.calls] == ["normal", "tumour"]
    hg.decide(out / next(iter(done.calls)), "accepted")
    assert list(table(hg.export(out, "labels", tmp_path / "a.csv")).label) == ["normal"]
    assert export_folder(out, tmp_path / "exported") == []


def exported_patients(out, tmp_path):
    for item in hg.worklist(out).items:
        hg.decide(item.folder, "accepted")
    return list(table(hg.export(out, "labels", tmp_path / "labels.csv", overwrite=True)).patient)


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (("normal/Ada/x.tif", "tumour/Bo/y.tif"), ["Ada", "Bo"]),
        (("case 7/x.tif", "case 9/y.tif"), ["case 7", "case 9"]),
        (("normal/40X/x.tif", "tumour/40X/y.tif"), ["", ""]),
        (("2024-01/2024-01_x.tif", "2024-02/2024-02_y.tif"), ["", ""]),
        (("normal/x.tif", "tumour/y.tif"), ["", ""]),
    ],
)
def test_patients_come_from_folders_that_are_theirs(model, pair, out, tmp_path, layout, expected):
    for path, name in zip(pair, layout, strict=True):
        os.renames(path, tmp_path / "new" / name)
    hg.predict(model, tmp_path / "new", out)
    assert exported_patients(out, tmp_path) == expected


@pytest.mark.parametrize("label", ["", ",Diagnosis"])
def test_a_sheets_patients_reach_the_labels_and_the_next_training(
    model, pair, out, tmp_path, label
):
    (sheet := tmp_path / "sheet.csv").write_text(f"Slide,MRN{label}\na/S1,007\nb/S1,=12\n")
    assert list(hg.predict(model, pair, out).calls) == list(hg.predict(model, sheet, out).calls)
    hg.predict(model, pair, out)
    assert exported_patients(out, tmp_path) == ["007", "'=12"]
    assert hg.check(tmp_path / "labels.csv").patients == 2
    export_all(hg.reopen(out / "a_S1"), tmp_path / "copy", field(9), source=out / "a_S1")
    assert exported_patients(tmp_path / "copy", tmp_path) == ["007"]


def test_the_command_takes_patients_from_a_sheet_or_a_pattern(model, pair, out, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("slide,who\nS1,Ada\nelsewhere,Bo\n")
    for options, expected in (
        ([sheet, "--slides", pair[0].parent, "--patient-column", "who"], "Ada"),
        ([pair[0], "--patient-pattern", r"\d"], "1"),
    ):
        command = ["predict", model, *options, "--out", out]
        assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
        assert exported_patients(out, tmp_path) == [expected]


@pytest.fixture
def twins(tmp_path, monkeypatch):
    """Uncompressed, of one size, name and time, and alike wherever they are sampled."""
    monkeypatch.setattr(identity, "_WHOLE", 1000)
    monkeypatch.setattr(identity, "_SAMPLES", 2)
    monkeypatch.setattr(identity, "_SAMPLE_BYTES", 4096)
    pixels, paths = field(seed=90), []
    for name in "ab":
        paths.append(write_tiff(tmp_path / name / "S1.tif", pixels, 0.5))
        os.utime(paths[-1], (1, 1))
        pixels[112:336, 112:336] = field(tumour=True, seed=91)[112:336, 112:336]
    assert identity.identify(paths[:1]) == identity.identify(paths[1:])
    return paths


def test_large_slides_that_differ_in_a_little_tissue_share_no_call_or_decision(
    model, twins, out, tmp_path
):
    first = hg.predict(model, twins[0], out).calls["S1"]
    hg.decide(out / "S1", "accepted")
    assert hg.predict(model, twins[1], out).calls["b_S1"].probabilities != first.probabilities
    assert decided(out) == {"S1"}
    with pytest.raises(SlideError, match="not the slide"):
        hg.export(out / "S1", "png", tmp_path / "a.png", slide=twins[1])


def test_a_review_with_only_a_sampled_fingerprint_still_finds_its_slide(
    model, twins, out, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(slide_module, "identify", lambda files, _: identity.identify(files))
        patch.setattr(results, "Record", partial(results.Record, format_version=1))
        patch.setattr(results, "read_versioned", lambda _, *given: read_versioned(Record, *given))
        then, mark = hg.predict(model, twins[0], out).calls, hg.info(twins[0]).mark
        hg.decide(out / "S1", "accepted")
    assert (hg.predict(model, twins[0], out).calls, hg.info(twins[0]).mark) == (then, mark)
    assert list(hg.predict(model, twins[1], out).calls) == ["b_S1"]
    copy = shutil.copy(twins[0], tmp_path / "copy.tif")
    twins[0].unlink()
    hg.export(out / "S1", "png", tmp_path / "a.png", slide=copy)
    assert list(table(hg.export(out, "labels", tmp_path / "a.csv")).slide) == [str(copy)]
