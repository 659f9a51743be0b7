"""The manual's examples run, and it names every setting."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from napari_histograph.cli.main import app
from napari_histograph.settings import EvaluateSettings

PAGE = (Path(__file__).parents[1] / "docs/commands.md").read_text(encoding="utf-8")


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def desk(cohort, slide, tmp_path, monkeypatch):
    shutil.copytree(cohort, tmp_path / "cohort")
    shutil.copy(slide, tmp_path / "biopsy.svs")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_commands_run(desk):
    for line in example("sh").splitlines():
        assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0
    assert "Evidence for tumour" in (desk / "biopsy.geojson").read_text()


def test_the_python_runs(desk):
    exec(example("python"), {})
    assert "Call: tumour" in (desk / "biopsy.html").read_text(encoding="utf-8")


def test_every_setting_is_documented():
    assert [name for name in EvaluateSettings.model_fields if f"`{name}`" not in PAGE] == []
