"""The archives hold what napari's guide for plugins asks, and nothing more."""

import re
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
from npe2 import PluginManifest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def build(target, source, out):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", out]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next(out.iterdir())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Unpacked. It is built from the source archive, as an installer builds it."""
    folder = tmp_path_factory.mktemp("built")
    with tarfile.open(build("sdist", ROOT, folder / "sdist")) as archive:
        archive.extractall(folder / "source", filter="data")
    (source,) = (folder / "source").iterdir()
    with zipfile.ZipFile(build("wheel", source, folder / "wheel")) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked"


@pytest.fixture(scope="module")
def distribution(wheel):
    return PathDistribution(next(wheel.glob("*.dist-info")))


def test_the_wheel_has_the_whole_package_and_no_data_or_tests(wheel, distribution):
    def files(folder):
        found = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(folder) for path in found if path.is_file()}

    packed = {path for path in files(wheel) if not path.parts[0].endswith(".dist-info")}
    assert packed == files(ROOT / "src")
    assert {path.suffix for path in packed} == {".py", ".pyi", ".typed", ".yaml", ".html"}


def test_napari_finds_a_manifest_whose_commands_all_exist(wheel, distribution):
    assert "Framework :: napari" in distribution.metadata.get_all("Classifier")
    (entry,) = distribution.entry_points.select(group="napari.manifest")
    manifest = PluginManifest.from_file(wheel.joinpath(*entry.value.split(":")))
    manifest.validate_imports()
    assert manifest.name == entry.name == distribution.name


def test_no_qt_binding_is_required_and_every_dependency_has_a_lower_bound(distribution):
    required = [each for each in map(Requirement, distribution.requires) if not each.marker]
    assert [str(each) for each in required if ">=" not in str(each.specifier)] == []
    assert not [each for each in required if re.match(r"(?i)py(qt|side)\d", each.name)]
    assert [each.extras for each in required if each.name == "napari"] == [set()]
