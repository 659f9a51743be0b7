"""Kills, full disks, folders that cannot be written, and runs that share a cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from drawings import field, write_cohort, write_tiff
from typer.testing import CliRunner

import napari_histograph as hg
from napari_histograph.cli.main import app
from napari_histograph.errors import SettingsError, StorageError
from napari_histograph.methods.pooling.ensemble import Ensemble
from napari_histograph.models.card import read_card
from napari_histograph.models.weights import load_weights, save_model

posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork and resource limits")


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("few"), patients=4)


@pytest.mark.slow
@posix
@pytest.mark.parametrize(("workflow", "moments"), [("predict", 12), ("extract", 5), ("train", 5)])
def test_after_a_kill_the_rerun_matches_an_unbroken_run(
    light_model, few, tmp_path, workflow, moments
):
    script = Path(__file__).with_name("killing.py")
    arguments = [workflow, str(moments), tmp_path, *[light_model] * (workflow == "predict"), few]
    printed = subprocess.check_output([sys.executable, script, *arguments], text=True)
    assert [line.partition(" ")[2] for line in printed.splitlines()] == ["same"] * moments


def test_a_model_that_is_being_replaced_is_always_the_old_one_or_the_new(model, tmp_path):
    class Killed(BaseException):
        pass

    old = read_card(model)
    network = Ensemble(old.settings, old.facts.feature_count, 2, old.facts.networks)
    detectors = load_weights(network, model, old)
    outcomes = []
    for moment in range(4):
        folder, moves = shutil.copytree(model, tmp_path / str(moment)), count()

        def dying(move, moves=moves, moment=moment):
            def move_or_die(*paths):
                if next(moves) == moment:
                    raise Killed
                return move(*paths)

            return move_or_die

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, "rename", dying(Path.rename))
            patch.setattr(Path, "replace", dying(Path.replace))
            try:
                save_model(old.model_copy(update={"best_epoch": 99}), network, detectors, folder)
            except Killed:
                outcomes.append("killed")
        card = read_card(folder)
        load_weights(network, folder, card)
        outcomes.append("new" if card.best_epoch == 99 else "old")
    assert outcomes == ["killed", "old", "killed", "new", "killed", "new", "new"]


@contextmanager
def disk_full_after(size):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.slow
@posix
@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("workflow", ["extract", "predict", "train", "tiles"])
def test_a_full_disk_is_named_and_leaves_nothing_half_written(
    model, few, tmp_path, empty_cache, workflow, cached
):
    run = {
        "extract": lambda: hg.extract(few, tmp_path / "out"),
        "predict": lambda: hg.predict(model, few, tmp_path / "out"),
        "train": lambda: hg.train(few, tmp_path / "out", epochs=1, ensemble=False),
        "tiles": lambda: hg.train(few, tmp_path / "out", epochs=1, preset="compact", tile_size=32),
    }[workflow]
    if cached:
        hg.extract(few, tmp_path / "first")

    def files():  # An empty lock may stay in the cache.
        return {p for p in tmp_path.rglob("*") if p.is_file() and p.parent != empty_cache / "locks"}

    before = files()
    with disk_full_after(3000), pytest.raises(StorageError, match=r"cannot be written.*free space"):
        run()
    assert files() == before
    assert not run().failures


@posix
@pytest.mark.parametrize("format", ["geojson", "png", "report", "ome-zarr", "csv", "hdf5"])
def test_a_full_disk_leaves_an_earlier_export_whole(model, slide, tmp_path, format):
    result = hg.classify(model, slide)
    hg.export(result, format, tmp_path / "a")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with disk_full_after(2000), pytest.raises(StorageError, match="a: cannot be written"):
        hg.export(result, format, tmp_path / "a", overwrite=True)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize("locked", ["out", "cache"])
def test_a_read_only_folder_is_named(model, few, tmp_path, empty_cache, monkeypatch, locked):
    def refusing(path, *arguments, make=os.mkdir):  # Permissions do not bind a test run as root.
        if tmp_path / locked in Path(path).parents:
            raise PermissionError(13, "Permission denied")
        make(path, *arguments)

    (tmp_path / locked).mkdir()
    monkeypatch.setattr(os, "mkdir", refusing)
    with pytest.raises(StorageError, match=rf"{locked}.*cannot be written \(Permission denied"):
        hg.predict(model, few, tmp_path / "out")


@pytest.mark.slow
def test_two_runs_on_one_cache_and_one_folder_give_the_right_result(
    model, cohort, tmp_path, monkeypatch
):
    slides = sorted(cohort.glob("*/*/*.tif"))[::2]
    expected = hg.predict(model, slides, tmp_path / "alone").calls
    monkeypatch.setenv("HISTOGRAPH_CACHE", str(tmp_path / "cache"))
    with ThreadPoolExecutor(2) as pool:
        runs = list(
            pool.map(lambda s: hg.predict(model, s, tmp_path / "out"), (slides[:8], slides))
        )
    assert [run.failures for run in runs] == [[], []]
    table = pd.read_csv(tmp_path / "out/predictions.csv", index_col="slide")
    assert table.p_normal.to_dict() == pytest.approx(
        {name: call.probabilities[0] for name, call in expected.items()}, abs=1e-6
    )


def test_a_row_that_the_user_added_to_the_table_is_kept(model, few, tmp_path):
    hg.predict(model, few / "normal", tmp_path)
    with (tmp_path / "predictions.csv").open("a") as file:
        file.write("lost in the post,normal,by eye,,\n")
    hg.predict(model, few / "tumour", tmp_path)
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert table.slide.tolist() == ["lost in the post", "p0_a", "p1_a", "p2_a", "p3_a"]


def test_the_cache_keeps_to_its_limit_by_dropping_what_was_used_longest_ago(
    tmp_path, empty_cache, monkeypatch
):
    paths = [write_tiff(tmp_path / f"{n}.tif", field(seed=n), 0.5) for n in range(4)]
    monkeypatch.setenv("HISTOGRAPH_CACHE_GB", str(60_000 / 1e9))  # Three entries of nine patches.
    parts = []
    for path in paths[:3]:
        hg.patch_graph(path)
        parts += set(empty_cache.glob("features/*/*")) - set(parts)
        os.utime(parts[-1], (len(parts),) * 2)
    for path in (paths[0], paths[3]):
        hg.patch_graph(path)
    assert [part.exists() for part in parts] == [True, False, True]
    assert 55_000 < hg.cache().size <= hg.cache().limit == 60_000


def test_with_no_room_in_the_cache_features_are_still_right(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("HISTOGRAPH_CACHE_GB", "0")
    path = write_tiff(tmp_path / "a.tif", field(), 0.5)
    with h5py.File(hg.extract(path, tmp_path).files[0]) as file:
        assert np.array_equal(file["features"], hg.patch_graph(path).features.values)
    assert hg.cache().size == 0
    monkeypatch.setenv("HISTOGRAPH_CACHE_GB", "lots")
    with pytest.raises(SettingsError, match="HISTOGRAPH_CACHE_GB = 'lots'"):
        hg.patch_graph(path)


def test_clearing_the_cache_deletes_nothing_of_the_users(few, tmp_path, empty_cache):
    hg.extract(few, empty_cache / "features")
    (empty_cache / "features/mine").mkdir()
    (empty_cache / "features/mine/weights.safetensors").write_text("mine")
    assert hg.cache().size > 4 * 9 * 512 * 4
    assert '"size": 0' in CliRunner().invoke(app, ["cache", "--clear", "--json"]).stdout
    left = sorted(path.name for path in (empty_cache / "features").rglob("*"))
    assert left == ["mine", *(f"p{n}_a.h5" for n in range(4)), "weights.safetensors"]


def test_the_cache_is_measured_though_another_run_removes_an_entry(empty_cache, monkeypatch):
    entry, scandir = empty_cache / "features" / ("a" * 32), os.scandir
    entry.mkdir(parents=True)

    def after_removal(path):
        if str(path).endswith(entry.name):
            entry.rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", after_removal)
    assert (hg.cache().size, entry.exists()) == (0, False)
