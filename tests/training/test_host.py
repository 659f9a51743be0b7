"""Training keeps within its room, and leaves the program that runs it as it was."""

import numpy as np
import pytest
import torch
from drawings import write_bags, write_cohort, write_sheet

import napari_histograph as hg
from napari_histograph.errors import StorageError
from napari_histograph.files.cache import Spill
from napari_histograph.methods.pooling.bags import BagStore
from napari_histograph.methods.tiles.store import TileStore


@pytest.mark.parametrize(
    "options",
    [{"method": "rmdl"}, {"preset": "compact", "block": "plain"}, {"method": "mobilenetv3"}],
    ids=str,
)
def test_torchs_global_generator_is_neither_seeded_nor_drawn_from(tmp_path, options):
    cohort, before = write_cohort(tmp_path / "c", 2), torch.get_rng_state()
    model = hg.train(cohort, tmp_path / "m", epochs=1, encoder="texture", **options).folder
    hg.classify(model, next(cohort.rglob("*.tif")))
    assert torch.equal(torch.get_rng_state(), before)


def test_bags_on_disk_push_out_cached_work_and_never_pass_the_limit(
    tmp_path, empty_cache, monkeypatch
):
    labels, sizes = [0, 1] * 4, []
    sheet = write_sheet(tmp_path / "labels.csv", write_bags(tmp_path, labels), labels)
    old = empty_cache / "features" / ("a" * 32) / f"{'b' * 32}.safetensors"
    old.parent.mkdir(parents=True)
    old.write_bytes(bytes(30_000))
    monkeypatch.setattr(BagStore.__init__, "__defaults__", (0,))

    def measure(_):
        sizes.append(sum(path.stat().st_size for path in empty_cache.rglob("*.safetensors")))

    monkeypatch.setenv("HISTOGRAPH_CACHE_GB", str(40_000 / 1e9))
    hg.train(sheet, tmp_path / "a", epochs=1, progress=hg.Progress(measure))
    assert 20_000 < sizes[-1] <= max(sizes) <= 40_000
    monkeypatch.setenv("HISTOGRAPH_CACHE_GB", str(10_000 / 1e9))
    with pytest.raises(StorageError, match="Raise HISTOGRAPH_CACHE_GB"):
        hg.train(sheet, tmp_path / "b", epochs=1)


def test_tiles_past_the_memory_budget_come_back_from_disk(tmp_path):
    tiles = np.random.default_rng(0).integers(256, size=(6, 4, 4, 3), dtype=np.uint8)
    store = TileStore(Spill(tmp_path, 1000), 4, budget=100)
    store.add(np.zeros(6, int), [(rows, tiles[rows]) for rows in np.arange(6).reshape(3, 2)[::-1]])
    assert (tmp_path / "tiles").stat().st_size == 4 * 48
    assert np.array_equal(store[store.slides[0].places], tiles)
