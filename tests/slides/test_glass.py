"""Glass and ink beside the tissue are no evidence."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from drawings import field, glass, on_glass, write_tiff
from hypothesis import example, given
from hypothesis import strategies as st

import napari_histograph as hg
from napari_histograph.slides.tissue.detection import Tissue
from napari_histograph.slides.tissue.glass import Glass


@given(st.floats(0, 2 * np.pi), st.integers(-20, 40), st.sampled_from([64, 112, 225]))
@example(4.71875, -13, 64)
def test_a_square_at_an_edge_is_left_with_tissue_alone(angle, offset, side):
    ys, xs = np.indices((336, 336)) - 168
    tissue = xs * np.cos(angle) + ys * np.sin(angle) < offset
    picture = np.where(tissue[..., None], field(336) // 2, 255).astype(np.uint8)
    square = cv2.resize(picture[112:224, 112:224], (side, side), interpolation=cv2.INTER_NEAREST)
    squares = square[None].copy()
    Glass(tissue[4::8, 4::8].copy(), 336, 336).cover(np.array([[112.0, 112.0]]), 112, squares)
    assert squares.max() < 255
    assert np.mean(squares[0] == square) > 0.6 * tissue[112:224, 112:224].mean()


def test_checksums_change_only_where_the_mask_does():
    mask, corners = np.ones((40, 40), bool), np.array([[0.0, 0.0], [200.0, 200.0]])
    mask[5:8, 5:8] = False
    moved = np.roll(mask, 1, axis=0)
    first, second = (Glass(each, 320, 320).checksums(corners, 112) for each in (mask, moved))
    assert (first == second).tolist() == [False, True]


@pytest.mark.parametrize("which", ["model", "voting_model"])
def test_what_the_mask_leaves_out_changes_no_call(request, which, tmp_path):
    """Also through the cache and an earlier result, which both saw it as tissue."""
    model, mask = request.getfixturevalue(which), np.zeros((56, 56), bool)
    mask[:, :21], calls = True, []
    for name, beside in (("glass", glass(280, 448)), ("tumour", field(tumour=True)[:, 84:364])):
        path = write_tiff(
            tmp_path / f"{name}.tif", np.hstack([field(seed=7)[:, :168], beside]), 0.5
        )
        earlier = hg.classify(model, path, tissue=Tissue(np.ones_like(mask)))
        calls.append(hg.classify(model, path, tissue=Tissue(mask), earlier=earlier).call)
    assert earlier.call.by_class["tumour"] > calls[1].by_class["tumour"] + 0.05
    assert calls[0].probabilities == pytest.approx(calls[1].probabilities, abs=1e-3)


@pytest.fixture(scope="module")
def mosaics(shared, tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("mosaics"), shared / "tools/make_cohort.py"
    options = ["--images=60", "--tiles=4", "--focus=2", "--seed=21"]
    subprocess.run([sys.executable, script, folder, *options], check=True)
    return folder


@pytest.mark.slow
def test_a_cohort_whose_tumours_are_circled_does_not_teach_the_ink(mosaics, tmp_path):
    for path in sorted(mosaics.glob("train/*/*"), key=lambda path: path.name)[:12]:
        label = path.parent.name
        on_glass(path, tmp_path / "cohort" / label / path.name, ink=label == "tumour")
    model = hg.train(tmp_path / "cohort", tmp_path / "model", epochs=1, ensemble=False).folder
    normal = sorted(mosaics.glob("test/normal/*"))[:4]
    circled, bare = (
        [hg.classify(model, on_glass(path, tmp_path / path.name, ink)).call for path in normal]
        for ink in (True, False)
    )
    shifts = [
        a.by_class["tumour"] - b.by_class["tumour"] for a, b in zip(circled, bare, strict=True)
    ]
    assert np.mean(shifts) < 0.1
