import os
import shutil
from pathlib import Path

import pytest
from drawings import write_bags, write_cohort, write_sheet, write_slide
from hypothesis import settings

import napari_histograph as hg

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share cached features, and windows would take each other's keyboard."""

    def group(item):
        return "widgets" if item.path.parent.name == "widgets" else item.path.stem

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
    # The longest go first, or one process would finish them alone.
    long = {group(item) for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (group(item) != "widgets", group(item) not in long))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HISTOGRAPH_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("HISTOGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HISTOGRAPH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    folder = Path(
        os.environ.get("HISTOGRAPH_SHARED", Path(__file__).resolve().parents[2] / "shared")
    )
    if not (folder / "data").is_dir():
        pytest.skip("the public sample data is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """class/patient/slide at 0.5 µm: ten patients of each class, with one slide each."""
    return write_cohort(tmp_path_factory.mktemp("cohort"), patients=20)


@pytest.fixture(scope="session")
def bags(tmp_path_factory):
    """A sheet of twenty tiny feature files in two classes: the cheapest cohort to train on."""
    folder = tmp_path_factory.mktemp("bags")
    slides = write_bags(folder, [0, 1] * 10)
    return write_sheet(folder / "labels.csv", slides, ["normal", "tumour"] * 10)


@pytest.fixture(scope="session")
def model(cohort, private_cache, tmp_path_factory):
    return hg.train(cohort, tmp_path_factory.mktemp("trained") / "model", epochs=12).folder


@pytest.fixture(scope="session")
def light_model(cohort, private_cache, tmp_path_factory):
    """For tests that start processes: it has no encoder's network or graph library to load."""
    options = {"encoder": "texture", "method": "attention", "epochs": 1, "ensemble": False}
    return hg.train(cohort, tmp_path_factory.mktemp("trained") / "model", **options).folder


@pytest.fixture(scope="session")
def voting_model(cohort, private_cache, tmp_path_factory):
    options = {"preset": "compact", "patch_size": 224, "tile_size": 32, "epochs": 10}
    return hg.train(cohort, tmp_path_factory.mktemp("trained") / "model", **options).folder


@pytest.fixture(scope="session")
def slide(tmp_path_factory):
    """A small pyramid with a tumour in it."""
    return write_slide(tmp_path_factory.mktemp("slide") / "biopsy.ome.tif")


@pytest.fixture
def desk(cohort, slide, tmp_path, monkeypatch):
    """The current folder, with the files that the manual's examples name."""
    shutil.copytree(cohort, tmp_path / "cohort")
    shutil.copy(slide, tmp_path / "biopsy.svs")
    monkeypatch.chdir(tmp_path)
    return tmp_path
