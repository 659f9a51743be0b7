import numpy as np
import pytest
from drawings import field, write_photo
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from test_grid import ALL, header

from napari_histograph.errors import SlideError
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.tiling.quadtree import lay_tiles, photograph_field, read_tiles


@given(st.integers(8, 900), st.integers(8, 900), st.integers(0, 3))
def test_tiles_cover_an_image_exactly_once_at_about_the_models_scale(width, height, level):
    tiling = lay_tiles(header(width, height), ALL, (300, 200), level, 0.25)
    covered = np.zeros((height, width), int)
    for x, y, across, down in tiling.boxes:
        covered[y : y + down, x : x + across] += 1
    assert (covered == 1).all()
    assert (np.bincount(tiling.fields) == 4**level).all()
    window = np.array([tiling.window_width, tiling.window_height])
    ratios = window * 2**level / ((300, 200) if width >= height else (200, 300))
    assert ((ratios >= 0.8) & (ratios <= 1.1 + 1e-9)).all()
    assert (window >= tiling.cell).all()


@pytest.mark.parametrize("shape", [(701, 461), (461, 701)])
@pytest.mark.parametrize("level", range(4))
def test_a_photograph_is_one_field_whichever_way_up(shape, level):
    assert len(lay_tiles(header(*shape), ALL, (700, 460), level, 0.25)) == 4**level


def test_small_photographs_are_fields_and_large_images_are_not():
    assert photograph_field([header(460, 700, None)] * 9 + [header(3000, 3000, None)], None) == (
        700,
        460,
    )
    assert photograph_field([header(1400, 920, 0.25)], 0.5) == (700, 460)
    assert photograph_field([header(1568, 1568, None)], None) is None


def test_tiles_of_glass_do_not_vote():
    mask = np.zeros((16, 16), bool)
    mask[:8, 8:] = mask[8, 0] = True
    assert lay_tiles(header(400, 400), mask, (400, 400), 1, 0.25).boxes.tolist() == [
        [200, 0, 200, 200]
    ]


def test_each_tile_is_its_own_part_of_the_picture(tmp_path):
    picture = field(768)[:512]
    with open_slide(write_photo(tmp_path / "a.png", picture)) as slide:
        tiling = lay_tiles(slide.info(), ALL, (384, 256), 1, 0.25)
        batches = list(read_tiles(slide, tiling, 64, 255, 5))
    assert sorted(np.concatenate([indices for indices, _ in batches])) == list(range(16))
    for indices, tiles in batches:
        for (x, y, width, height), tile in zip(tiling.boxes[indices], tiles, strict=True):
            part = Image.fromarray(picture[y : y + height, x : x + width]).reduce((3, 2))
            assert np.abs(tile.astype(int) - np.asarray(part)).max() <= 1


def test_an_image_with_fewer_pixels_than_tiles_is_refused():
    with pytest.raises(SlideError, match="too small to cut into 64 tiles"):
        lay_tiles(header(5, 5), ALL, (224, 224), 3, 0.25)
