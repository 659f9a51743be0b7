import numpy as np
import pytest
from drawings import field, glass, write_photo

import napari_histograph as hg


@pytest.fixture
def survey(tmp_path):
    return lambda pixels, **options: hg.find_patches(
        write_photo(tmp_path / "a.png", pixels, compress_level=0), **options
    )


def vignetted():
    y, x = np.ogrid[-1:1:900j, -1:1:1200j]
    return (glass() * (1 - 0.12 * (x**2 + y**2))[..., None]).astype(np.uint8)


def bordered(pixels):
    pixels[:, :160] = pixels[:96] = 0
    return pixels


def with_tissue(background, tissue):
    background[200:648, 400:848] = tissue
    expected = np.zeros(background.shape[:2], bool)
    expected[200:648, 400:848] = True
    return background, expected[4::8, 4::8][:112]


def srs():
    return np.dstack([np.zeros((448, 448), np.uint8), 255 - field()[..., 1], field()[..., 2] // 2])


BLANKS = {
    "white": lambda: np.full((900, 1200, 3), 255, np.uint8),
    "noisy": lambda: glass(noise=8),
    "tinted": lambda: glass(colour=(232, 226, 212)),
    "vignetted": vignetted,
    "black border": lambda: bordered(glass()),
    "grey": lambda: glass()[..., 0],
    "dark": lambda: glass(colour=(6, 14, 12), noise=4),
}


@pytest.mark.parametrize("kind", BLANKS)
def test_a_blank_slide_has_no_patches(survey, kind):
    found = survey(BLANKS[kind]())
    assert len(found.grid) == 0
    assert found.tissue.mask.mean() < 0.001


SECTIONS = {
    "H&E": lambda: with_tissue(glass(), field()),
    "black border": lambda: with_tissue(bordered(glass()), field()),
    "tinted glass": lambda: with_tissue(glass(colour=(232, 226, 212)), field()),
    "faded": lambda: with_tissue(glass(), 243 - (255 - field()) // 4),
    "flat pale pink": lambda: with_tissue(glass(), (240, 220, 232)),
    "SRS": lambda: with_tissue(glass(colour=(6, 14, 12), noise=4), srs()),
    "dim SRS": lambda: with_tissue(glass(colour=(3, 4, 4), noise=2), srs() // 3),
}


@pytest.mark.parametrize("kind", SECTIONS)
def test_the_mask_is_the_section(survey, kind):
    pixels, expected = SECTIONS[kind]()
    tissue = survey(pixels).tissue
    assert (tissue.mask & expected).sum() / (tissue.mask | expected).sum() > 0.9
    assert tissue.dark == ("SRS" in kind)


@pytest.mark.parametrize(
    "pixels",
    [field(), field(tumour=True), field()[..., 1], srs()],
    ids=["normal", "tumour", "grey", "SRS"],
)
def test_a_photograph_that_is_all_tissue_is_all_kept(survey, pixels):
    found = survey(pixels)
    assert found.tissue.mask.mean() > 0.97
    assert len(found.grid) == 9


def test_real_photographs_keep_nearly_every_patch(shared):
    photographs = sorted((shared / "data/breakhis").glob("*/*.jpg"))[::7]
    counts = [len(hg.find_patches(path).grid) for path in photographs]
    assert np.mean(counts) > 0.98 * 24
    assert min(counts) >= 12


def test_on_a_real_slide_the_mask_holds_the_stain_and_not_the_glass(shared):
    import openslide

    path = shared / "data/slides/cmu-1-small-region.svs"
    mask = hg.find_patches(path).tissue.mask
    picture = openslide.OpenSlide(path).read_region((0, 0), 0, (2220, 2967))
    green = np.asarray(picture.resize(mask.shape[::-1]))[..., 1]
    assert mask[green < 180].mean() > 0.98
    assert mask[green > 238].mean() < 0.08
