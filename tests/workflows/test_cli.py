"""The command, from its entry point. It gets a process of its own where that can matter."""

import csv
import json
import os
import signal
import subprocess
import sys

import pytest
from drawings import field, write_cohort, write_tiff

import napari_histograph as hg
from napari_histograph.cli.main import main

COMMAND = [sys.executable, "-m", "napari_histograph"]


def spawn(*arguments, status=0, **environment):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert "Warning" not in done.stderr
    return done


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["histograph", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run


def test_info(run, slide):
    expected = {"width": 2048, "height": 1536, "levels": 2, "mpp": 0.5}
    assert expected.items() <= json.loads(run("info", slide, "--json").out).items()


@pytest.mark.parametrize("command", ["--help", "info", "cache"])
def test_quick_commands_import_neither_torch_nor_qt(slide, command):
    printed = spawn(command, *[slide] * (command == "info"), PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert imported & {"typer", "torch", "qtpy", "PyQt6", "napari", "dask", "scipy"} == {"typer"}


def test_check(run, cohort, tmp_path):
    expected = {
        "slides": 20,
        "patients": 20,
        "classes": {"normal": 10, "tumour": 10},
        "problems": [],
    }
    assert expected.items() <= json.loads(run("check", cohort, "--json").out).items()
    alike = write_cohort(tmp_path, 2, "aa")
    found = json.loads(run("check", alike, "--patients", "none", "--json", status=1).out)
    assert found["patients"] is None
    assert "only one class" in found["problems"][0]


@pytest.mark.slow
def test_extract_goes_on_after_a_bad_slide(tmp_path, tmp_path_factory):
    cohort = write_cohort(tmp_path_factory.mktemp("good"), 2)
    (tmp_path / "bad.svs").write_bytes(b"II*\0" + bytes(range(99)))
    (tmp_path / "cut.tif").write_bytes(next(cohort.glob("*/*/*")).read_bytes()[:99_999])
    (tmp_path / "empty.ndpi").touch()
    done = spawn("extract", tmp_path, cohort, "--out", tmp_path / "out", "--json", status=1)
    found = json.loads(done.stdout)
    assert len(found["failures"]) == 3
    assert (found["slides"], found["patches"]) == (2, 18)
    assert len(list((tmp_path / "out").iterdir())) == 2


@pytest.mark.slow
def test_the_command_and_the_api_agree_across_processes_and_caches(run, tmp_path):
    cohort, cache = write_cohort(tmp_path / "c", 4), {"HISTOGRAPH_CACHE": str(tmp_path / "cache")}
    slide = write_tiff(tmp_path / "biopsy.tif", field(tumour=True, seed=70), 0.5)
    model = hg.train(cohort, tmp_path / "own", epochs=2).folder
    spawn("train", cohort, "--out", tmp_path / "m", "--epochs", 2, **cache)
    assert (tmp_path / "m/model.json").read_text() == (model / "model.json").read_text()
    done = spawn("predict", tmp_path / "m", slide, "--out", tmp_path, **cache)
    assert "biopsy: tumour" in done.stdout
    with (tmp_path / "predictions.csv").open() as file:
        (row,) = csv.DictReader(file)
    expected = hg.classify(model, slide).call.by_class["normal"]
    assert float(row["p_normal"]) == pytest.approx(expected, rel=1e-3)
    run("export", tmp_path / "biopsy", "--format", "geojson", "--out", tmp_path / "a.geojson")
    assert json.loads((tmp_path / "a.geojson").read_text())["features"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["info", "absent.svs"], 1, "absent.svs: does not exist"),
        (["check", "absent.csv"], 2, "absent.csv: cannot be read"),
        (["extract", "a.svs", "--out", "x", "--overlap", "1"], 2, "overlap = 1.0"),
        (["train", "a", "--out", "x", "--patient-pattern", "("], 2, "not a regular expression"),
        (["predict", "absent", "a.svs", "--out", "x"], 2, "not a model folder"),
        (["export", "absent", "--format", "png", "--out", "x"], 2, "not a result folder"),
    ],
)
def test_a_mistake_gets_a_message_and_its_status(
    run, arguments, status, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert message in run(*arguments, status=status).err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGINT to send")
def test_ctrl_c_keeps_the_best_model_so_far(bags, tmp_path):
    (tmp_path / "c.toml").write_text("epochs = 9999\npatience = 9999")
    command = [*COMMAND, "train", bags, "--out", tmp_path / "m", "--config", tmp_path / "c.toml"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        next(line for line in child.stderr if line.startswith("Epoch 2"))
        child.send_signal(signal.SIGINT)
        assert "stopped early" in child.communicate(timeout=120)[0]
    assert child.returncode == 0
    assert json.loads((tmp_path / "m/model.json").read_text())["best_epoch"] >= 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_the_demo_writes_its_result_and_says_where(run, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    done = run("demo", "--out", tmp_path)
    assert "no display" in done.err
    for method in ("diffpool", "hcgcn"):
        folder = tmp_path / method / "results/synthetic-slide"
        assert str(folder) in done.out
        assert hg.load_result(folder).call.prediction == "tumour"


def test_the_demo_leaves_a_users_model_alone(run, tmp_path):
    (tmp_path / "diffpool").mkdir()
    assert "Use a new folder" in run("demo", "--no-gui", "--out", tmp_path, status=2).err
