import numpy as np
import pytest
from drawings import field, write_photo
from PIL import Image
from scipy.ndimage import gaussian_filter, generic_filter
from skimage.feature import graycomatrix, graycoprops

import napari_histograph as hg
from napari_histograph.features.encoders import network, weights
from napari_histograph.features.encoders.texture import texture_features

# Grey, so that no two libraries' rounding of colours comes into it.
GREY = field(tumour=True)[:96, :96, 1]


def blocks(grey):
    return np.split(texture_features(np.dstack([grey] * 3)[None])[0], [128, 384])


def plain_sift(grey, x, y):
    """Lowe's descriptor from its definition: 4 x 4 cells of 12 pixels, with 8 directions each."""
    down, across = np.gradient(gaussian_filter(grey.astype(float), 1.52, mode="mirror"))
    rows, columns = (np.indices(grey.shape) - np.array([y, x])[:, None, None]) / 12
    strength = np.hypot(down, across) * np.exp(-(rows**2 + columns**2) / 8)
    strength = np.pad(strength[1:-1, 1:-1], 1)  # The outermost pixels have no central difference.
    turn = np.arctan2(-down, across)[..., None] * 4 / np.pi - np.arange(8)
    cells = [np.maximum(1 - abs(at[..., None] + 1.5 - np.arange(4)), 0) for at in (rows, columns)]
    directions = np.maximum(1 - abs((turn + 4) % 8 - 4), 0)
    found = np.einsum("yx,yxr,yxc,yxd->rcd", strength, *cells, directions).ravel()
    found = np.minimum(found / np.linalg.norm(found), 0.2)
    return found / np.linalg.norm(found)


def test_sift_is_the_mean_descriptor_of_a_lattice():
    expected = np.mean([plain_sift(GREY, x, y) for x in (24, 72) for y in (24, 72)], axis=0)
    assert blocks(GREY)[0] == pytest.approx(expected, abs=0.002)


def test_lbp_is_the_root_of_each_patterns_share():
    bits = np.array([32, 64, 128, 16, 0, 1, 8, 4, 2])
    codes = generic_filter(GREY, lambda window: bits @ (window >= window[4]), 3)[1:-1, 1:-1]
    shares = np.histogram(codes, range(257), density=True)[0]
    assert blocks(GREY)[1] ** 2 == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize("grey", [GREY, np.full_like(GREY, 255)], ids=["tissue", "glass"])
def test_glcm_statistics_match_scikit_image(grey):
    joint = graycomatrix(grey // 8, [1], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True)
    names = "contrast", "dissimilarity", "homogeneity", "ASM", "energy", "correlation"
    contrast, dissimilarity, *rest = (graycoprops(joint, name)[0] for name in names)
    expected = 0.4 * np.concatenate([np.sqrt(contrast) / 4, dissimilarity / 4, *rest])
    assert blocks(grey)[2] == pytest.approx(expected, abs=1e-6)


def test_no_block_rules_the_distances_between_real_patches(shared):
    paths = sorted(path for path in (shared / "data/breakhis").rglob("*.*") if path.suffix != ".md")
    squares = np.stack([np.asarray(Image.open(path))[:112, :112, :3] for path in paths[::10]])
    spreads = [
        b.var(axis=0).sum() ** 0.5 for b in np.split(texture_features(squares), [128, 384], 1)
    ]
    assert max(spreads) < 3 * min(spreads)


def test_a_patch_is_the_mean_of_its_quarters_or_whole(tmp_path):
    pixels = field()[:224, :224]
    path = write_photo(tmp_path / "a.png", pixels)
    quarters = np.stack([pixels[y : y + 112, x : x + 112] for x in (0, 112) for y in (0, 112)])
    for encoding, squares in (("quarters", quarters), ("whole", pixels[None])):
        (found,) = hg.patch_graph(path, encoder="texture", encoding=encoding).features.values
        assert found == pytest.approx(texture_features(squares).mean(axis=0), abs=1e-6)


@pytest.mark.slow
def test_texture_trains_with_no_weights_and_then_calls_from_the_cache(
    cohort, tmp_path, monkeypatch
):
    monkeypatch.delattr(weights, "_fetch")
    trained = hg.train(cohort, tmp_path / "m", encoder="texture", method="attention", epochs=8)
    assert trained.card.facts.feature_count == 408
    monkeypatch.delattr(network, "texture_features")
    for path in trained.validation:
        assert hg.classify(trained.folder, path).call.prediction == path.parts[-3]
