"""The examples of today's manual and the release's run, links work, and settings are named."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from store_with_release import RELEASE
from typer.testing import CliRunner

from napari_histograph.cli.main import app
from napari_histograph.evaluation.variants import variants
from napari_histograph.settings import EvaluateSettings
from napari_histograph.training.metrics import METRICS

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def examples(text):
    """A page's blocks of code, by language."""
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    return {kind: [code for own, code in blocks if own == kind] for kind, _ in blocks}


def each_edition(page):
    """The released examples are run apart only where today's differ from them."""
    editions = {"today": examples(PAGES[ROOT / f"docs/{page}.md"])}
    command = ["git", "show", f"{RELEASE}:docs/{page}.md"]
    shown = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True).stdout
    if shown and (released := examples(shown.decode())) != editions["today"]:
        editions["released"] = released
    return pytest.mark.parametrize("code", editions.values(), ids=editions)


def run(blocks):
    for line in "".join(blocks).splitlines():
        assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0


@pytest.mark.slow
@each_edition("commands")
def test_the_commands_run(desk, code):
    run(code["sh"])
    assert "Evidence for tumour" in (desk / "biopsy.geojson").read_text()


@pytest.mark.slow
@each_edition("python")
def test_the_python_runs(desk, code):
    exec(code["python"][0], {})
    assert "Call: tumour" in (desk / "biopsy.html").read_text(encoding="utf-8")


@pytest.mark.slow
@each_edition("evaluation")
def test_the_evaluations_run(desk, code):
    (desk / "sweep.toml").write_text(code["toml"][0])
    run(code["sh"])
    assert "edges shuffled depth=2" in (desk / "sweep/differences.csv").read_text()


@pytest.mark.parametrize("config", sorted(ROOT.glob("docs/sweeps/*.toml")), ids=lambda p: p.stem)
def test_each_sweep_compares_methods_that_differ(config):
    found = variants(None, {"config": config}).values()
    assert len(set(found)) == len(found) > 3


def test_every_setting_and_metric_is_documented():
    for page, names in ("settings", EvaluateSettings.model_fields), ("evaluation", METRICS):
        assert [name for name in names if f"`{name}`" not in PAGES[ROOT / f"docs/{page}.md"]] == []


def test_every_link_leads_to_a_file_and_a_heading():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert not anchor or anchor in slugs, (page.name, name, anchor)
