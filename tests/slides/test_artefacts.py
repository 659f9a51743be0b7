import cv2
import numpy as np
import pytest
import tifffile
import zarr
from drawings import field, glass, write_photo, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.tissue.detection import Artefact
from napari_histograph.slides.tissue.focus import is_blurred

THUMBNAILS = [1, 15, 30, 45, 60, 75, 90, 210, 255, 270, 285, 300, 315]


@pytest.fixture
def picture(shared):
    return lambda name: np.asarray(Image.open(shared / "data" / name).convert("RGB"))


@pytest.fixture
def preprocess(tmp_path):
    return lambda pixels, mpp: hg.find_patches(write_tiff(tmp_path / "a.tif", pixels, mpp), mpp=mpp)


def kept(result, like):
    mask = result.tissue.mask.view(np.uint8)
    return cv2.resize(mask, like.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0


def enlarged(pixels):
    return cv2.resize(pixels, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)


def ink_and_stain(pixels):
    """Model-labelled, by limits on colour that hold for these thumbnails alone."""
    colours = cv2.GaussianBlur(pixels, (0, 0), 1).astype(int)
    (red, green, blue), high = colours.transpose(2, 0, 1), colours.max(axis=2)
    ink = ((blue > red + 45) & (red < 110)) | ((green > red + 12) & (red < 190))
    ink |= (high < 100) | ((high < 170) & (np.ptp(colours, axis=2) < 22))
    ink = cv2.morphologyEx(ink.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(ink)
    ink = ((stats[:, 4] > 250) & (stats[:, 3] > 12))[labels] & (labels > 0)
    red, green, blue = pixels.astype(int).transpose(2, 0, 1)
    beside = cv2.dilate(ink.view(np.uint8), np.ones((7, 7))) > 0
    return ink, (red > green + 15) & (blue > green) & (green < 215) & ~beside


@pytest.mark.slow
@pytest.mark.parametrize("number", THUMBNAILS)
def test_real_ink_is_left_out_and_the_tissue_stays(picture, preprocess, number):
    pixels = picture(f"artefacts/pen-{number:03}.jpg")
    ink, stain = ink_and_stain(pixels)
    mask = kept(preprocess(enlarged(pixels), 7.5), pixels)
    assert mask[ink].mean() <= 0.05
    assert mask[stain].mean() >= 0.97


def test_a_thumbnail_with_no_pixel_size_keeps_the_edges_of_a_thin_core(shared, picture):
    pixels = picture("artefacts/pen-060.jpg")
    ink, stain = ink_and_stain(pixels)
    mask = kept(hg.find_patches(shared / "data/artefacts/pen-060.jpg"), pixels)
    assert mask[ink].mean() <= 0.05 < 0.97 <= mask[stain].mean()


@pytest.mark.parametrize(
    ("tissue", "colour", "opacity"),
    [
        ("skin", (220, 30, 30), 1),
        ("skin", (15, 15, 15), 1),
        ("skin", (0, 150, 60), 0.6),
        ("colon", (120, 30, 160), 1),
        ("colon", (120, 30, 160), 0.6),
    ],
)
def test_a_ring_takes_no_stain_of_its_hue_with_it(shared, preprocess, tissue, colour, opacity):
    if tissue == "skin":
        pixels = tifffile.imread(shared / "data/slides/cmu-1-small-region.svs")
        pixels = cv2.resize(pixels, (740, 989), interpolation=cv2.INTER_AREA)
    else:
        paths = sorted((shared / "data/colon-tiles").rglob("*.jpg"))[-16:]
        tiles = np.reshape([np.asarray(Image.open(path)) for path in paths], (4, 4, 224, 224, 3))
        pixels = np.hstack(np.hstack(tiles))
    ring = cv2.circle(np.zeros(pixels.shape[:2], np.float32), (370, 490), 247, 1, 30)
    cover = opacity * cv2.GaussianBlur(ring, (0, 0), 1)[..., None]
    mask = kept(preprocess(np.uint8(pixels * (1 - cover) + cover * colour), 1.5), pixels)
    stain = (pixels[..., 1] < 180) & (cv2.dilate(ring, np.ones((13, 13))) == 0)
    assert mask[ring > 0].mean() <= 0.05 < 0.97 <= mask[stain].mean()


def test_a_needle_core_as_even_as_a_stroke_is_tissue(picture, preprocess):
    pixels = glass(600, 600)
    pixels[290:310, 30:580] = picture("artefacts/pen-315.jpg")[350:370, 150:700]
    assert kept(preprocess(pixels, 10), pixels)[290:310, 30:580].mean() >= 0.97


@pytest.mark.parametrize(
    "colour", [(245, 225, 40), (110, 60, 30), (90, 20, 140), (235, 40, 150), (110, 110, 115)]
)
def test_a_ring_of_any_colour_over_dense_tumour_is_left_out(picture, preprocess, colour):
    pixels = picture("artefacts/pen-315.jpg")[100:500, 150:700]
    ring = cv2.circle(np.zeros((400, 550), np.float32), (270, 200), 140, 1, 14)
    inked = pixels * (np.array(colour) / 255) ** cv2.GaussianBlur(ring, (0, 0), 1)[..., None]
    mask = kept(preprocess(inked.astype(np.uint8), 10), pixels)
    assert mask[ring > 0].mean() <= 0.05
    assert mask[cv2.dilate(ring, np.ones((9, 9))) == 0].mean() >= 0.97


@pytest.mark.parametrize("order", [[1, 2, 0], [1, 0, 2]], ids=["blue", "green"])
def test_a_section_with_an_inks_colour_stays_under_a_pen_mark(picture, preprocess, order):
    pixels = picture("artefacts/pen-270.jpg")
    ink, stain = ink_and_stain(pixels)
    mask = kept(preprocess(enlarged(pixels[..., order]), 7.5), pixels)
    assert mask[ink].mean() <= 0.05
    assert mask[stain].mean() >= 0.97


@pytest.mark.parametrize("mpp", [None, 0.5])
def test_a_fine_ring_on_a_photograph_is_left_out_with_a_pixel_size_or_none(preprocess, mpp):
    pixels = field(896)
    pen = cv2.circle(np.full_like(pixels, 255), (448, 448), 300, (40, 130, 90), 12)
    mask = kept(preprocess((pixels * (pen / 255)).astype(np.uint8), mpp), pixels)
    assert mask[pen[..., 0] < 255].mean() <= 0.05 < 0.97 <= mask[pen[..., 0] == 255].mean()


def test_a_pen_stroke_with_a_soft_rim_has_no_patches(picture, preprocess):
    assert len(preprocess(picture("artefacts/black-pen-on-glass.png"), 8).grid) == 0


@pytest.mark.parametrize(
    ("name", "kind"), [("red-pen", Artefact.INK), ("coverslip-edge", Artefact.COVERSLIP_EDGE)]
)
def test_what_histoqc_marked_is_left_out_for_that_reason(picture, preprocess, name, kind):
    pixels, marked = (picture(f"artefacts/{name}{end}.png") for end in ("", "-mask"))
    tissue = preprocess(pixels, 8).tissue
    assert (tissue.left_out == kind)[marked[..., 0] > 0].mean() > 0.95
    assert tissue.mask[(pixels[..., 1] < 170) & (tissue.left_out == 0)].mean() > 0.95


def test_real_fat_is_tissue_and_the_glass_beside_it_is_not(picture, preprocess):
    pixels = picture("artefacts/breast-with-fat.jpg")[:1600, 2500:3700]
    mask = preprocess(pixels, 4).tissue.mask
    assert mask[800:1250, 380:800].mean() > 0.95
    assert mask[:350].mean() < 0.01


def test_every_srs_tile_is_dark_field_and_has_no_ink(shared):
    found = [hg.find_patches(path).tissue for path in (shared / "data/gastric-srs").rglob("*.jpg")]
    assert [(tissue.dark, tissue.left_out.any()) for tissue in found] == [(True, False)] * 220


def test_black_fill_gives_the_patches_that_white_fill_does(shared):
    black, white = (
        hg.find_patches(shared / f"faults/slides/{fill}-fill.ome.tif")
        for fill in ("black", "white")
    )
    assert len(black.grid) == len(white.grid) == 53


@pytest.mark.parametrize("margin", [0, 60])
def test_tissue_amid_zeros_is_brightfield_however_little_glass_was_scanned(preprocess, margin):
    pixels = np.zeros((1500, 2000, 3), np.uint8)
    pixels[400 - margin : 848 + margin, 800 - margin : 1248 + margin] = glass(
        *[448 + 2 * margin] * 2
    )
    pixels[400:848, 800:1248] = field()
    tissue = preprocess(pixels, 0.5).tissue
    assert not tissue.dark
    assert tissue.mask.sum() == pytest.approx(56**2, rel=0.08)
    assert tissue.left_out[0, 0] == Artefact.UNSCANNED


def test_chunks_of_an_ome_zarr_that_were_never_written_are_unscanned(tmp_path):
    group = zarr.open_group(path := tmp_path / "a.ome.zarr", mode="w", zarr_format=2)
    level = group.create_array("0", shape=(3, 1500, 2000), chunks=(3, 256, 256), dtype="u1")
    level[:, 340:908, 740:1308] = glass(568, 568).transpose(2, 0, 1)
    level[:, 400:848, 800:1248] = field().transpose(2, 0, 1)
    axes = [{"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "yx")]
    steps = [{"type": "scale", "scale": [1, 0.5, 0.5]}]
    levels = [{"path": "0", "coordinateTransformations": steps}]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": levels}]
    tissue = hg.find_patches(path).tissue
    assert not tissue.dark
    assert tissue.mask.sum() == pytest.approx(56**2, rel=0.08)
    assert (tissue.left_out == Artefact.UNSCANNED).mean() == pytest.approx(
        1 - 568**2 / 3e6, abs=0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize("cohort", ["ucsb", "breakhis", "ebhi", "colon-tiles", "ocelot"])
def test_real_fields_lose_no_tissue_and_are_in_focus_until_blurred(shared, tmp_path, cohort):
    paths = sorted((shared / "data" / cohort).rglob("*.jpg"))
    for path in paths[1 :: len(paths) // 5]:
        result = hg.find_patches(path)
        assert not result.tissue.left_out.any()
        with open_slide(path) as slide:
            assert not is_blurred(slide, result.grid)
            soft = write_photo(tmp_path / "a.jpg", cv2.GaussianBlur(slide.overview(1), (0, 0), 4))
        with open_slide(soft) as slide:
            assert is_blurred(slide, result.grid)
