from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_histograph.errors import SlideError
from napari_histograph.rendering.outlines import outline
from napari_histograph.settings import Extraction
from napari_histograph.slides.slide import SlideInfo
from napari_histograph.slides.tiling.grid import lay_grid
from napari_histograph.slides.tiling.patch_map import Raster, paint, patch_at

ALL = np.ones((16, 16), bool)


def header(width, height, mpp=0.5, scanned=False):
    return SlideInfo(
        path=Path("a"),
        width=width,
        height=height,
        levels=1,
        mpp=mpp,
        scanned=scanned,
        fingerprint="",
    )


grids = st.builds(
    lambda width, height, mpp, overlap: lay_grid(
        header(width, height, mpp), ALL, Extraction(mpp=0.5, overlap=overlap)
    ),
    st.integers(1, 3000),
    st.integers(1, 3000),
    st.sampled_from([0.227, 0.25, 0.32, 0.499, 0.5, 1.0]),
    st.sampled_from([0, 0.25, 0.5, 0.75]),
)


def test_a_grid_worked_by_hand():
    grid = lay_grid(header(500, 224), ALL, Extraction(mpp=0.5))
    assert grid.coords.tolist() == [[0, 0], [112, 0], [224, 0], [276, 0]]


@given(grids)
def test_patches_stay_on_the_slide_and_reach_its_far_edges(grid):
    sides = np.array([grid.width, grid.height])
    assert (grid.coords.min(axis=0) == 0).all()
    assert ((grid.coords + grid.size <= sides) | (grid.coords == 0)).all()
    assert (grid.coords.max(axis=0) + grid.size >= sides - np.ceil(grid.scale)).all()
    for starts in grid.coords.T:
        assert np.diff(np.unique(starts)).max(initial=0) <= grid.size + 1


@given(grids)
def test_a_painted_cell_lies_on_the_patch_that_it_shows(grid):
    raster = paint(grid, np.arange(1, len(grid) + 1))
    rows, columns = np.nonzero(raster.values)
    middles = (np.stack([columns, rows], axis=1) + 0.5) * raster.cell
    offsets = middles - grid.coords[raster.values[rows, columns] - 1]
    assert ((offsets >= -0.01) & (offsets <= grid.size + 0.01)).all()
    assert raster.values.astype(bool).mean() > 0.9


def test_one_tissue_at_two_pixel_sizes_has_one_grid():
    mask = np.random.default_rng(0).random((40, 50)) < 0.3
    fine = lay_grid(header(8000, 6400, 0.25), mask, Extraction(mpp=0.5))
    coarse = lay_grid(header(4000, 3200, 0.5), mask, Extraction(mpp=0.5))
    assert 0 < len(coarse) < 35 * 28
    assert np.array_equal(fine.coords, 2 * coarse.coords)
    assert (fine.size, coarse.size) == (448, 224)


def test_overlay_stays_on_its_patch_at_the_far_corner():
    mask = np.zeros((3000, 3000), bool)
    mask[-60:-30, -60:-30] = True
    grid = lay_grid(header(100_003, 100_003, 0.2523), mask, Extraction(mpp=0.5))
    assert len(grid) > 4
    assert [patch_at(grid, x, y) for x, y in grid.centres] == list(range(len(grid)))
    left, top, *_ = outline(paint(grid, np.ones(len(grid), bool))).bounds
    assert (left, top) == pytest.approx(grid.coords.min(axis=0), abs=1)


def test_a_patch_is_kept_from_the_least_share_of_tissue():
    mask = np.zeros((28, 28), bool)
    mask[:7] = True
    assert len(lay_grid(header(224, 224), mask, Extraction(mpp=0.5, min_tissue=0.25))) == 1
    assert len(lay_grid(header(224, 224), mask, Extraction(mpp=0.5, min_tissue=0.26))) == 0


@pytest.mark.parametrize(
    ("slide", "mpp", "advice"),
    [
        (header(500, 500, None), 0.5, "--slide-mpp"),
        (header(500, 500, None, scanned=True), None, "--slide-mpp"),
        (header(500, 500, 0.25), None, "--model-mpp"),
        (header(500, 500, 4), 0.5, "too coarse"),
        (header(900_000, 900_000), 0.5, "over 2,000,000 patches"),
    ],
)
def test_no_grid_is_laid_at_an_unknown_or_impossible_scale(slide, mpp, advice):
    with pytest.raises(SlideError, match=advice):
        lay_grid(slide, ALL, Extraction(mpp=mpp))


@given(arrays(bool, (9, 12)))
def test_an_outline_is_valid_and_holds_exactly_its_cells(mask):
    shape = outline(Raster.spanning(mask, 120, 45))
    rows, columns = np.indices(mask.shape)
    assert shape.is_valid
    assert shape.area == mask.sum() * 50
    assert np.array_equal(shapely.contains_xy(shape, columns * 10 + 5, rows * 5 + 2.5), mask)
