"""Batches on a real dask cluster on loopback, and in a process for each device."""

import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from drawings import field, write_tiff

import napari_histograph as hg
from napari_histograph.errors import Cancelled, ModelError, SettingsError, StorageError
from napari_histograph.features import parallel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two workers, with a cache of their own."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["env"] = {"HISTOGRAPH_CACHE": str(tmp_path_factory.mktemp("workers"))}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def probabilities(folder):
    return pd.read_csv(folder / "predictions.csv", index_col="slide").p_tumour.to_dict()


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(
    client, light_model, cohort, tmp_path
):
    slides = shutil.copytree(cohort, tmp_path / "in")
    (slides / "empty.svs").touch()
    processes, killed = client.run(os.getpid), []

    def kill_midway(step):
        if step.stage == "Classifying" and step.fraction > 0 and not killed:
            killed.append(step.fraction)
            os.kill(next(iter(processes.values())), getattr(signal, "SIGKILL", signal.SIGTERM))

    options = {"scheduler": client.scheduler.address}
    done = hg.predict(
        light_model, slides, tmp_path / "out", progress=hg.Progress(kill_midway), **options
    )
    assert killed[0] < 1
    assert [failure.path.name for failure in done.failures] == ["empty.svs"]
    local = hg.predict(light_model, slides, tmp_path / "local")
    assert list(done.calls) == list(local.calls)
    expected = pytest.approx(probabilities(tmp_path / "local"), abs=1e-4)
    assert probabilities(tmp_path / "out") == expected

    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*/result.json")}
    assert (
        len(hg.predict(light_model, slides, tmp_path / "out", **options).calls)
        == len(written)
        == 20
    )
    assert {path: path.stat().st_mtime_ns for path in written} == written


def test_a_cluster_extracts_from_relative_paths(client, slide, tmp_path, monkeypatch):
    shutil.copy(slide, tmp_path)
    monkeypatch.chdir(tmp_path)
    done = hg.extract(slide.name, "out", scheduler=client.scheduler.address)
    expected = hg.patch_graph(slide).features.values
    with h5py.File(done.files[0]) as file:
        assert np.linalg.norm(file["features"] - expected) < 1e-3 * np.linalg.norm(expected)


def test_stopping_stops_the_workers_too(client, tmp_path):
    path, progress = write_tiff(tmp_path / "a.tif", np.tile(field(), (12, 12, 1))), hg.Progress()
    options = {"scheduler": client.scheduler.address, "precision": "float32", "progress": progress}

    def running():
        return any(client.run(lambda dask_worker: dask_worker.state.executing_count).values())

    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(hg.extract, path, tmp_path / "out", **options)
        while not (batch.done() or (list(tmp_path.glob("out/.*")) and running())):
            time.sleep(0.05)
        progress.stop.set()
        assert isinstance(batch.exception(), Cancelled)
    while running():
        time.sleep(0.05)
    assert not list((tmp_path / "out").iterdir())


def test_a_workers_error_comes_back_as_our_own(client, model, slide, tmp_path):
    options = {"scheduler": client.scheduler.address}
    with pytest.raises(ModelError, match="does not hold the weights"):
        hg.extract(slide, tmp_path, weights=model / "weights.safetensors", **options)
    with pytest.raises(SettingsError, match="no cuda:77 device"):
        hg.extract(slide, tmp_path, device="cuda:77", **options)


def test_workers_of_another_version_are_refused(client, slide, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "__version__", "99")
    with pytest.raises(SettingsError, match=f"Histograph 99: it has {hg.__version__}"):
        hg.extract(slide, tmp_path, scheduler=client.scheduler.address)


def test_a_worker_that_cannot_see_the_output_folder_says_so(tmp_path):
    workload = parallel.Workload(None, None, {}, tmp_path, "", None)
    with pytest.raises(StorageError, match="all machines share"):
        parallel._in_worker(workload, "run", tmp_path / "on another disk")


def test_an_address_with_no_scheduler_is_named(slide, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SettingsError, match=r"No dask scheduler answers at 127\.0\.0\.1"):
            hg.extract(slide, tmp_path, scheduler=f"127.0.0.1:{closed.getsockname()[1]}")


def test_a_process_for_each_device_gives_the_local_result(light_model, cohort, tmp_path):
    done = hg.predict(
        light_model, [cohort, tmp_path / "absent.svs"], tmp_path / "out", device="cpu,cpu"
    )
    assert [failure.cause for failure in done.failures] == ["does not exist."]
    hg.predict(light_model, cohort, tmp_path / "local", device="cpu")
    expected = pytest.approx(probabilities(tmp_path / "local"), abs=1e-4)
    assert probabilities(tmp_path / "out") == expected
