"""The manual's examples run, its links lead somewhere, and it names every setting."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from napari_histograph.cli.main import app
from napari_histograph.evaluation.variants import variants
from napari_histograph.settings import EvaluateSettings
from napari_histograph.training.metrics import METRICS

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[ROOT / f"docs/{page}.md"], re.DOTALL)


def run(page):
    for line in "".join(examples(page, "sh")).splitlines():
        assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0


def test_the_commands_run(desk):
    run("commands")
    assert "Evidence for tumour" in (desk / "biopsy.geojson").read_text()


def test_the_python_runs(desk):
    exec(examples("python", "python")[0], {})
    assert "Call: tumour" in (desk / "biopsy.html").read_text(encoding="utf-8")


def test_the_evaluations_run(desk):
    (desk / "sweep.toml").write_text(examples("evaluation", "toml")[0])
    run("evaluation")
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
