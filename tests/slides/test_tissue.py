import cv2
import numpy as np
import pytest
import tifffile
from drawings import field, glass, section, write_photo, write_tiff
from scipy.spatial import KDTree

import napari_histograph as hg
from napari_histograph.slides.tissue import detection as tissue


@pytest.fixture
def preprocess(tmp_path):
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


def dusty():
    pixels, rng = glass(), np.random.default_rng(1)
    for x, y, radius, grey in rng.integers((0, 0, 2, 30), (1200, 900, 12, 190), (60, 4)).tolist():
        cv2.circle(pixels, (x, y), radius, (grey,) * 3, cv2.FILLED)
    hair = np.stack([np.linspace(50, 1100, 40), 400 + 200 * np.sin(np.arange(40) / 6)], axis=1)
    return cv2.polylines(pixels, [hair.astype(np.int32)], False, (70, 65, 60), 8)


def fat(side=448):
    """Empty cells of about 80 µm, with membranes of about 1.5 µm."""
    lattice = np.indices((side // 150 + 2,) * 2).reshape(2, -1).T * 150 - 75
    centres = lattice + np.random.default_rng(2).uniform(-35, 35, lattice.shape)
    near = KDTree(centres).query(np.indices((side, side)).transpose(1, 2, 0), 2)[0]
    wall = np.pad((near[..., 1] - near[..., 0] < 3)[3:-3, 3:-3], 3, constant_values=True)
    return np.where(wall[..., None], (228, 185, 212), glass(side, side)).astype(np.uint8)


def mucin(colour=(222, 222, 240)):
    streaks = cv2.blur(np.random.default_rng(3).normal(0, 25, (448, 448)), (31, 3))
    return (np.array(colour) + streaks[..., None]).clip(0, 255).astype(np.uint8)


PENS = {
    "blue": (25, 60, 170),
    "pure blue": (0, 0, 255),
    "green": (20, 130, 80),
    "black": (22, 22, 28),
    "red": (215, 30, 45),
    "orange": (250, 140, 10),
}


def marked(pixels, colour, opacity, width):
    """A ring round the middle, and a line and a dot by the edges, in blurred and uneven ink."""
    height, length = pixels.shape[:2]
    ink = np.zeros((height, length), np.float32)
    axes = int(0.47 * length), int(0.47 * height)
    cv2.ellipse(ink, (length // 2, height // 2), axes, 0, 0, 360, 1, width)
    cv2.line(ink, (60, 60), (length // 4, 90), 1, width)
    cv2.circle(ink, (length - 150, 150), 120, 1, cv2.FILLED)
    streaks = cv2.resize(np.random.default_rng(4).uniform(0.85, 1, (40, 40)), (length, height))
    cover = (cv2.GaussianBlur(ink, (0, 0), 4) * opacity * streaks)[..., None].astype(np.float32)
    return (pixels * (1 - cover) + np.float32(colour) * cover).astype(np.uint8)


BLANKS = {
    "dusty": dusty,
    "pen alone": lambda: marked(glass(), PENS["blue"], 1, 60),
    "white": lambda: np.full((900, 1200, 3), 255, np.uint8),
    "noisy": lambda: glass(noise=8),
    "tinted": lambda: glass(colour=(232, 226, 212)),
    "vignetted": vignetted,
    "black border": lambda: bordered(glass()),
    "grey": lambda: glass()[..., 0],
    "dark": lambda: glass(colour=(6, 14, 12), noise=4),
}


@pytest.mark.parametrize("kind", BLANKS)
def test_a_blank_slide_has_no_patches(preprocess, kind):
    found = preprocess(BLANKS[kind]())
    assert len(found.grid) == 0
    assert found.tissue.mask.mean() < 0.001


SECTIONS = {
    "H&E": lambda: with_tissue(glass(), field()),
    "black border": lambda: with_tissue(bordered(glass()), field()),
    "tinted glass": lambda: with_tissue(glass(colour=(232, 226, 212)), field()),
    "faded": lambda: with_tissue(glass(), 243 - (255 - field()) // 4),
    "flat pale pink": lambda: with_tissue(glass(), (240, 220, 232)),
    "fat": lambda: with_tissue(glass(), fat()),
    "mucin": lambda: with_tissue(glass(), mucin()),
    "blue mucin": lambda: with_tissue(glass(), mucin((192, 192, 232))),
    "trichrome blue": lambda: with_tissue(glass(), field()[..., [1, 2, 0]]),
    "green": lambda: with_tissue(glass(), field()[..., [1, 0, 2]]),
    "SRS": lambda: with_tissue(glass(colour=(6, 14, 12), noise=4), srs()),
    "dim SRS": lambda: with_tissue(glass(colour=(3, 4, 4), noise=2), srs() // 3),
}


@pytest.mark.parametrize("kind", SECTIONS)
def test_the_mask_is_the_section(preprocess, kind):
    pixels, expected = SECTIONS[kind]()
    found = preprocess(pixels).tissue
    assert (found.mask & expected).sum() / (found.mask | expected).sum() > 0.9
    assert found.dark == ("SRS" in kind)


@pytest.mark.parametrize(
    "pixels",
    [field(), field(tumour=True), field()[..., 1], srs()],
    ids=["normal", "tumour", "grey", "SRS"],
)
def test_a_photograph_that_is_all_tissue_is_all_kept(preprocess, pixels):
    found = preprocess(pixels)
    assert found.tissue.mask.mean() > 0.97
    assert len(found.grid) == 9


@pytest.mark.slow
@pytest.mark.parametrize(("opacity", "width"), [(1, 18), (0.9, 50), (0.6, 130)])
def test_pen_strokes_on_glass_add_no_patches_and_take_none(preprocess, opacity, width):
    clean = cv2.copyMakeBorder(section()[0], *[224] * 4, cv2.BORDER_REPLICATE)
    counts = {pen: len(preprocess(marked(clean, PENS[pen], opacity, width)).grid) for pen in PENS}
    assert counts == pytest.approx(dict.fromkeys(PENS, len(preprocess(clean).grid)), rel=0.02)


@pytest.mark.slow
def test_pen_strokes_round_a_real_section_add_no_patches(preprocess, shared):
    pixels = np.asarray(tifffile.imread(shared / "data/slides/cmu-1-small-region.svs"))
    border = np.median(pixels[:200, :200], axis=(0, 1)).tolist()
    clean = cv2.copyMakeBorder(pixels, *[560] * 4, cv2.BORDER_CONSTANT, value=border)
    counts = {pen: len(preprocess(marked(clean, PENS[pen], 0.9, 120)).grid) for pen in PENS}
    assert counts == pytest.approx(dict.fromkeys(PENS, len(preprocess(clean).grid)), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("side", [300, 150, 75])
def test_fat_is_kept_in_the_coarse_mask_of_a_large_slide(tmp_path, monkeypatch, side):
    monkeypatch.setattr(tissue, "_LONGEST_SIDE", side)  # Pixels of 4, 8 and 16 µm.
    pixels = glass(2400, 2400)
    pixels[600:1800, 600:1800], pixels[:448, :448] = fat(1200), field()
    mask = hg.find_patches(write_tiff(tmp_path / "a.tif", pixels, 0.5)).tissue.mask
    assert mask[side // 4 : -side // 4, side // 4 : -side // 4].mean() > 0.85
    assert mask[-side // 5 :].mean() == 0


def test_a_pool_of_blood_within_tissue_is_not_ink(preprocess):
    pixels, _ = with_tissue(glass(), field())
    cv2.circle(pixels, (624, 424), 130, PENS["red"], cv2.FILLED)
    assert preprocess(pixels).tissue.mask[53, 78]


def test_one_tissue_at_two_pixel_sizes_has_one_grid(tmp_path):
    pixels = section()[0]
    doubled = cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    coarse = hg.find_patches(write_tiff(tmp_path / "a.tif", pixels, 0.5)).grid
    fine = hg.find_patches(write_tiff(tmp_path / "b.tif", doubled, 0.25)).grid
    assert np.array_equal(fine.coords, 2 * coarse.coords)
    assert (fine.size, coarse.size) == (448, 224)


@pytest.mark.slow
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
