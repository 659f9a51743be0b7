import os
import shutil
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
import timm
import torch
from drawings import field, write_cohort, write_photo, write_tiff
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torchvision.transforms.functional import normalize, to_tensor

import napari_histograph as hg
from napari_histograph.errors import Cancelled, ModelError, SettingsError
from napari_histograph.features.encoders import network as encoders
from napari_histograph.slides.readers.tiff_level import TiffLevel
from napari_histograph.slides.tissue.detection import Tissue

EXACT = {"device": "cpu", "precision": "float32"}
PICTURE = field(500)[:340]


@pytest.fixture(scope="module")
def plain():
    """timm's own ResNet-18 on one image, with nothing folded or shared."""
    network = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=0).eval()

    @torch.no_grad()
    def encode(pixels):
        image = normalize(to_tensor(pixels.copy()), IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        return network(image[None])[0].numpy()

    return encode


@pytest.fixture
def encoded(monkeypatch, empty_cache):
    """The length of each batch that reaches the network."""
    lengths, forward = [], encoders._Network._forward
    monkeypatch.setattr(
        encoders._Network, "_forward", lambda self, b: lengths.append(len(b)) or forward(self, b)
    )
    return lengths


@pytest.mark.parametrize("overlap", [0, 0.3, 0.5])
def test_a_patch_is_the_mean_of_its_quarters(tmp_path, plain, overlap):
    found = hg.patch_graph(write_photo(tmp_path / "a.png", PICTURE), overlap=overlap, **EXACT)
    for (x, y), features in zip(found.grid.coords, found.features.values, strict=True):
        quarters = [PICTURE[y + v :, x + u :][:112, :112] for u in (0, 112) for v in (0, 112)]
        assert features == pytest.approx(np.mean([plain(q) for q in quarters], axis=0), abs=1e-3)


def test_whole_patches_match_plain_timm(tmp_path, plain):
    found = hg.patch_graph(write_photo(tmp_path / "a.png", PICTURE), encoding="whole", **EXACT)
    (x, y), features = found.grid.coords[-1], found.features.values[-1]
    assert features == pytest.approx(plain(PICTURE[y : y + 224, x : x + 224]), abs=1e-3)


@pytest.mark.parametrize(
    ("glass", "padding"), [("kept", {"constant_values": 255}), ("covered", {"mode": "symmetric"})]
)
def test_an_image_smaller_than_a_patch_is_padded(tmp_path, plain, glass, padding):
    path = write_photo(tmp_path / "a.png", PICTURE[:112, :224])
    found = hg.patch_graph(path, encoding="whole", glass=glass, **EXACT)
    padded = np.pad(PICTURE[:112, :224], ((0, 112), (0, 0), (0, 0)), **padding)
    assert found.features.values == pytest.approx(plain(padded)[None], abs=1e-3)


def test_a_finer_scan_is_resampled_to_the_same_features(tmp_path):
    doubled = PICTURE.repeat(2, axis=0).repeat(2, axis=1)
    fine = hg.patch_graph(write_tiff(tmp_path / "a.tif", doubled, 0.25), **EXACT)
    coarse = hg.patch_graph(write_tiff(tmp_path / "b.tif", PICTURE, 0.5), **EXACT)
    assert fine.features.values == pytest.approx(coarse.features.values, abs=1e-4)


def test_a_coarser_level_of_the_pyramid_shows_the_same_place(slide, tmp_path):
    import tifffile

    reduced = np.asarray(Image.fromarray(tifffile.imread(slide)).reduce(4))
    everywhere = {"mpp": 2, "tissue": Tissue(np.ones((4, 4), bool)), **EXACT}
    pyramid = hg.patch_graph(slide, **everywhere).features.values
    flat = hg.patch_graph(write_tiff(tmp_path / "a.tif", reduced, 2), **everywhere).features.values
    distances = np.linalg.norm(pyramid[:, None] - flat, axis=2)
    assert distances.argmin(axis=1).tolist() == list(range(len(flat)))


def test_each_quarter_is_encoded_once_and_each_tile_decoded_once(tmp_path, encoded, monkeypatch):
    decoded, samples = [], TiffLevel.samples
    monkeypatch.setattr(
        TiffLevel, "samples", lambda t, s, *at: decoded.append(at) or samples(t, s, *at)
    )
    found = hg.patch_graph(
        write_tiff(tmp_path / "a.tif", field(1120), 0.5, tile=(256, 256)), **EXACT
    )
    assert (len(found.grid), sum(encoded)) == (81, 100)
    assert sorted(decoded) == list(np.ndindex(5, 5))


def test_a_second_run_a_copy_and_another_classifier_encode_nothing(tmp_path, encoded):
    cohort = write_cohort(tmp_path / "c", 4)
    hg.train(cohort, tmp_path / "a", epochs=1)
    assert encoded
    encoded.clear()
    hg.train(
        shutil.copytree(cohort, tmp_path / "copy"), tmp_path / "b", epochs=1, method="attention"
    )
    hg.predict(tmp_path / "a", cohort, tmp_path / "out")
    assert not encoded


def test_a_repainted_slide_pays_only_for_the_patches_that_changed(tmp_path, encoded, monkeypatch):
    path = write_photo(tmp_path / "a.png", field(896))
    left = np.zeros((112, 112), bool)
    left[:, :56] = True
    assert len(hg.patch_graph(path, tissue=Tissue(left), **EXACT).grid) == 28
    encoded.clear()
    grown = hg.patch_graph(path, **EXACT).features.values
    assert sum(encoded) == 6 * 8  # The old edge's patches too, whose rim was covered.
    monkeypatch.setenv("HISTOGRAPH_CACHE", str(tmp_path / "other"))
    assert grown == pytest.approx(hg.patch_graph(path, **EXACT).features.values, abs=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"patch_size": 200},
        {"encoding": "whole"},
        {"precision": "bfloat16"},
        {"slide_mpp": 0.4},
        {"stain": "reinhard"},
    ],
)
def test_the_cache_never_answers_for_other_settings(tmp_path, change):
    path = write_photo(tmp_path / "a.png", PICTURE)
    first = hg.patch_graph(path, **EXACT).features.values[0]
    assert not np.array_equal(first, hg.patch_graph(path, **EXACT | change).features.values[0])


def test_a_file_replaced_with_the_same_size_and_time_is_encoded_again(tmp_path):
    path = write_tiff(tmp_path / "a.tif", PICTURE)
    first, stamp = hg.patch_graph(path).features.values, path.stat().st_mtime_ns
    os.utime(write_tiff(path, PICTURE[::-1]), ns=(stamp, stamp))
    assert not np.allclose(first, hg.patch_graph(path).features.values)


def test_a_damaged_cache_entry_is_computed_again(tmp_path, empty_cache):
    path = write_photo(tmp_path / "a.png", PICTURE)
    first = hg.patch_graph(path).features.values
    (entry,) = empty_cache.glob("features/*/*")
    entry.write_bytes(entry.read_bytes()[:999])
    assert np.array_equal(first, hg.patch_graph(path).features.values)


def test_running_out_of_memory_halves_the_batch(tmp_path, monkeypatch, empty_cache, plain):
    forward = encoders._Network._forward

    def cramped(self, batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return forward(self, batch)

    monkeypatch.setattr(encoders._Network, "_forward", cramped)
    found = hg.patch_graph(write_photo(tmp_path / "a.png", PICTURE), encoding="whole", **EXACT)
    encoders._load.cache_clear()
    assert found.features.values[-1] == pytest.approx(plain(PICTURE[-224:, -224:]), abs=1e-3)


@pytest.mark.slow
def test_a_cancelled_extraction_writes_no_file_and_resumes(tmp_path, encoded, monkeypatch):
    path, progress = write_tiff(tmp_path / "a.tif", np.tile(field(448), (5, 5, 1))), hg.Progress()
    stopping = replace(progress, listener=lambda step: step.fraction > 0.4 and progress.stop.set())
    with pytest.raises(Cancelled):
        hg.extract(path, tmp_path / "out", progress=stopping, **EXACT)
    assert not (tmp_path / "out").exists()
    encoded.clear()
    resumed = hg.patch_graph(path, **EXACT).features.values
    assert 0 < sum(encoded) < 0.7 * 20**2
    monkeypatch.setenv("HISTOGRAPH_CACHE", str(tmp_path / "other"))
    assert resumed == pytest.approx(hg.patch_graph(path, **EXACT).features.values, abs=1e-3)


def test_the_feature_file_has_the_layout_that_clam_and_trident_read(tmp_path):
    path = write_tiff(tmp_path / "S12.3.tif", field(896), 0.25)
    assert hg.extract(path, tmp_path / "out").patches == 9
    with h5py.File(tmp_path / "out/S12.3.h5") as file:
        assert (file["features"].shape, file["features"].dtype) == ((9, 512), np.float32)
        assert file["coords"][:4].tolist() == [[0, 0], [224, 0], [448, 0], [0, 224]]
        expected = {"patch_size": 224, "patch_size_level0": 448, "overlap": 112, "mpp": 0.5}
        assert expected.items() <= dict(file["coords"].attrs).items()
        assert file["features"].attrs["encoding"] == "quarters"


def test_other_features_are_not_replaced_unasked(tmp_path):
    path, out = write_photo(tmp_path / "a.png", PICTURE), tmp_path / "out"
    (file,) = hg.extract(path, out).files
    before = file.read_bytes()
    assert not hg.extract(path, out).failures
    assert "--overwrite" in str(hg.extract(path, out, overlap=0).failures[0])
    assert file.read_bytes() == before
    assert hg.extract(path, out, overlap=0, overwrite=True).patches == 6


@pytest.mark.slow
def test_a_failed_download_is_named_and_nothing_is_written(slide, tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "napari_histograph", "extract", slide, "--out", tmp_path / "o"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 2
    assert "download of the encoder's weights failed" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "o").exists()


def test_wrong_weights_and_unknown_encoders_are_refused(slide, model, tmp_path):
    with pytest.raises(ModelError, match="does not hold the weights"):
        hg.patch_graph(slide, weights=model / "weights.safetensors")
    with pytest.raises(ModelError, match="other encoder weights"):
        hg.classify(model, slide, weights=model / "weights.safetensors")
    with pytest.raises(SettingsError, match="no encoder called 'resnet81'"):
        hg.patch_graph(slide, encoder="resnet81")
