import shutil
import subprocess
import sys

import dask.array as da
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from drawings import field, write_photo, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph.errors import SlideError
from napari_histograph.slides.pyramid import lazy_pyramid
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.tiling.squares import read_squares

PICTURE = field(600)[:400]


def everything(path, level=0):
    with open_slide(path) as slide:
        return slide.read(level, 0, 0, slide.levels[level].width, slide.levels[level].height)


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


def cmyk(pixels):
    return np.dstack([255 - pixels, np.zeros(pixels.shape[:2], np.uint8)])


TIFFS = {
    "strips": (PICTURE, {"rowsperstrip": 7, "compression": "lzw"}),
    "one strip": (PICTURE, {"rowsperstrip": 400}),
    "tiles": (PICTURE, {"tile": (128, 64), "compression": "zlib"}),
    "big-endian 16-bit": (PICTURE.astype(np.uint16) * 257, {"byteorder": ">"}),
    "12 bits in 16": ((PICTURE * (4095 / 255)).round().astype(np.uint16), {}),
    "float": ((PICTURE / 255).astype(np.float32), {"photometric": "rgb"}),
    "planar": (PICTURE.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
    "a page a channel": (
        PICTURE.transpose(2, 0, 1),
        {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}},
    ),
    "alpha": (np.dstack([PICTURE, np.full((400, 600), 255, np.uint8)]), {}),
    "cmyk": (cmyk(PICTURE), {"photometric": "separated"}),
}


@pytest.mark.parametrize("form", TIFFS)
def test_every_form_of_tiff_gives_the_same_picture(tmp_path, form):
    pixels, options = TIFFS[form]
    path = write_tiff(tmp_path / "a.tif", pixels, **options)
    assert np.array_equal(everything(path), PICTURE)
    assert np.array_equal(open_slide(path).read(0, 61, 125, 300, 9), PICTURE[125:134, 61:361])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L"])
def test_pixel_modes_match_pillows_own_conversion(tmp_path, mode, suffix):
    image = Image.fromarray(PICTURE).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    assert difference(everything(tmp_path / f"a{suffix}"), np.asarray(image.convert("RGB"))) < 1


def test_sixteen_bit_grey_png_is_scaled_not_clipped(tmp_path):
    path = write_photo(tmp_path / "a.png", PICTURE[..., 1].astype(np.uint16) * 257)
    assert np.array_equal(everything(path)[..., 0], PICTURE[..., 1])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("tag", "store"),
    [
        (2, np.fliplr),
        (3, lambda a: np.rot90(a, 2)),
        (4, np.flipud),
        (5, lambda a: a.swapaxes(0, 1)),
        (6, np.rot90),
        (7, lambda a: np.rot90(a, 2).swapaxes(0, 1)),
        (8, lambda a: np.rot90(a, -1)),
    ],
)
def test_a_rotated_file_is_turned_upright(tmp_path, suffix, tag, store):
    exif = Image.Exif()
    exif[274] = tag
    path = write_photo(tmp_path / f"a{suffix}", np.ascontiguousarray(store(PICTURE)), exif=exif)
    assert np.array_equal(open_slide(path).read(0, 30, 20, 500, 90), PICTURE[20:110, 30:530])


def test_transparency_and_missing_tiles_are_glass(tmp_path):
    clear = write_photo(tmp_path / "a.png", np.zeros((64, 64, 4), np.uint8))
    assert (everything(clear) == 255).all()
    tiles = iter([PICTURE[:64, :64], None])
    sparse = write_tiff(tmp_path / "b.tif", tiles, shape=(64, 128, 3), dtype="u1", tile=(64, 64))
    assert np.array_equal(everything(sparse)[:, :64], PICTURE[:64, :64])
    assert (everything(sparse)[:, 64:] == 255).all()


def test_two_channels_are_shown_as_green_and_blue(tmp_path):
    pair = PICTURE.transpose(2, 0, 1)[:2]
    found = everything(write_tiff(tmp_path / "a.ome.tif", pair, metadata={"axes": "CYX"}))
    assert not found[..., 0].any()
    assert np.array_equal(found[..., 1:], PICTURE[..., :2])


@pytest.mark.parametrize("coded_as", ["rgb", "ycbcr"])
def test_jpeg_tiles_have_openslides_colours_however_they_are_coded(tmp_path, coded_as):
    coding = {"compressionargs": {"outcolorspace": coded_as}, "compression": "jpeg"}
    path = write_tiff(tmp_path / "a.tif", PICTURE, tile=(128, 128), photometric="rgb", **coding)
    assert tifffile.TiffFile(path).pages[0].photometric.name.lower() == coded_as
    theirs = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (600, 400)))[..., :3]
    assert difference(theirs, PICTURE) < 4
    assert difference(everything(path), theirs) < 0.5


def test_a_level_of_an_uneven_factor_does_not_drift_across_a_large_slide(tmp_path):
    """Taken as 4, this level's factor of 4.0011 would put the mark 7 of its pixels astray."""
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for side in (100_000, 24_993):
            tile, count = np.full((1024, 1024, 3), 255, np.uint8), -(-side // 1024)
            at = round(99_600 * side / 100_000) % 1024
            tile[at : at + 2, at : at + 2] = 0
            size = {"shape": (side, side, 3), "dtype": "u1", "tile": (1024, 1024), "metadata": None}
            blank = np.zeros_like(tile)
            tiff.write(iter([blank, *[None] * (count**2 - 2), tile]), compression="zlib", **size)
    square = np.empty((1, 64, 64, 3), np.uint8)
    read_squares(open_slide(tmp_path / "a.tif"), np.array([[24_880] * 2]), 64, 4, 255, square)
    assert np.argwhere(square[0, ..., 0] < 128).min(axis=0) == pytest.approx([20, 20], abs=1)


def test_aperio_jpeg_2000_in_ycbcr_has_openslides_colours(tmp_path):
    tile = np.asarray(Image.fromarray(PICTURE[:256, :256]).convert("YCbCr"))
    encoded = imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=False, reversible=True)
    options = {"shape": tile.shape, "dtype": "u1", "tile": (256, 256), "metadata": None}
    path = write_tiff(
        tmp_path / "a.svs", iter([encoded]), compression=33003, description="Aperio \n", **options
    )
    theirs = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (256, 256)))[..., :3]
    assert difference(theirs, PICTURE[:256, :256]) < 2
    assert difference(everything(path), theirs) < 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "tcga-cr-7395-01a-01-ts1.svs"])
def test_real_slides_have_openslides_levels_and_pixels(shared, name):
    path = shared / "data/slides" / name
    theirs = openslide.OpenSlide(path)
    assert hg.info(path).levels == theirs.level_count
    for level, size in enumerate(theirs.level_dimensions):
        expected = np.asarray(theirs.read_region((0, 0), level, size))[..., :3]
        assert difference(everything(path, level), expected) < 0.5


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("cmu-1-small-region.svs", 0.499),
        ("tcga-cr-7395-01a-01-ts1.svs", None),
        ("OS-1-detail.ome.tif", pytest.approx(0.227, abs=0.001)),
    ],
)
def test_real_slides_give_their_pixel_size_or_none(shared, name, mpp):
    assert hg.info(shared / "data/slides" / name).mpp == mpp


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize(("dpi", "mpp"), [(72, None), (96, None), (600, None), (50_800, 0.5)])
def test_only_a_microscopes_resolution_is_a_pixel_size(tmp_path, suffix, dpi, mpp):
    path = write_photo(tmp_path / f"a{suffix}", PICTURE, dpi=(dpi, dpi))
    assert hg.info(path).mpp == pytest.approx(mpp)


def test_ome_and_imagej_units_are_converted(tmp_path):
    tags = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    assert hg.info(write_tiff(tmp_path / "a.ome.tif", PICTURE, metadata=tags)).mpp == 0.25
    imagej = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}
    assert hg.info(write_tiff(tmp_path / "b.tif", PICTURE, **imagej)).mpp == 0.25


def test_a_given_pixel_size_never_overrides_the_files_own(tmp_path):
    assert hg.info(write_tiff(tmp_path / "a.tif", PICTURE, 0.25), slide_mpp=1).mpp == 0.25
    assert hg.info(write_tiff(tmp_path / "b.tif", PICTURE), slide_mpp=1).mpp == 1


@pytest.mark.parametrize("metadata", [None, {}])
def test_tiled_pages_form_a_pyramid_but_a_label_does_not(tmp_path, metadata):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(PICTURE, tile=(64, 64), metadata=metadata)
        tiff.write(PICTURE[::8, ::8], tile=(64, 64), metadata=metadata)
        tiff.write(PICTURE[:90, :70], description="label", metadata=metadata)
    assert hg.info(tmp_path / "a.tif").levels == 2
    assert np.array_equal(everything(tmp_path / "a.tif", 1), PICTURE[::8, ::8])


def test_the_pyramid_is_lazy_and_shows_the_slides_own_pixels(slide, monkeypatch):
    opened, reads = open_slide(slide), []
    read = opened.read
    monkeypatch.setattr(opened, "read", lambda *region: reads.append(region) or read(*region))
    levels = lazy_pyramid(opened)
    assert [level.shape for level in levels] == [(1536, 2048, 3), (384, 512, 3)]
    assert isinstance(levels[0], da.Array)
    assert not reads
    assert np.array_equal(
        levels[0][1000:1100, :50].compute(), tifffile.imread(slide)[1000:1100, :50]
    )
    assert len(reads) == 2


@pytest.mark.parametrize(
    ("shape", "axes", "message"),
    [((5, 64, 64), "CYX", "5 channels"), ((3, 64, 64), "ZYX", "3 focal planes")],
)
def test_what_is_not_a_slide_is_named_for_what_it_is(tmp_path, shape, axes, message):
    options = {"metadata": {"axes": axes}, "photometric": "minisblack"}
    with pytest.raises(SlideError, match=message):
        hg.info(write_tiff(tmp_path / "a.ome.tif", np.zeros(shape, np.uint8), **options))


@pytest.mark.parametrize("share", [0, 0.001, 0.5])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_truncated_file_fails_by_name(tmp_path, slide, suffix, share):
    path = tmp_path / f"cut{suffix}"
    shutil.copy(slide, path) if suffix == ".tif" else write_photo(path, PICTURE)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(SlideError, match=f"cut{suffix}: cannot be read"):
        everything(path)


def test_a_jpeg_with_the_wrong_extension_is_still_read(tmp_path):
    assert (
        difference(everything(write_photo(tmp_path / "a.tif", PICTURE, format="JPEG")), PICTURE) < 5
    )


def test_reading_a_slide_imports_neither_torch_nor_napari(slide):
    code = (
        "import sys, napari_histograph as hg; hg.find_patches(sys.argv[1]);"
        "print({'torch', 'napari', 'qtpy', 'dask', 'zarr', 'h5py'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, slide], text=True).strip() == "set()"
    )
