"""Files whose tags mislead: colours, channels, encodings and levels."""

import logging

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
import vendors
import zarr
from drawings import section, write_tiff
from PIL import Image
from pydicom import Dataset
from test_readers import difference, everything
from test_vendor_formats import write_zarr
from vendors.hamamatsu import ASCII, LONG
from vendors.pages import write_stripped, write_tiled
from vendors.pictures import jpeg, label, shrink, tiles

import napari_histograph as hg
from napari_histograph.errors import SlideError
from napari_histograph.slides.readers.opening import open_slide

PICTURE = section()[0][256:768, 512:1024]
APERIO = "Aperio Image Library v12\r\n512x512 (256x256) JPEG/RGB Q=95|AppMag = 20|MPP = 0.4990"


def by_openslide(path, level=0):
    slide = openslide.OpenSlide(path)
    return np.asarray(slide.read_region((0, 0), level, slide.level_dimensions[level]))[..., :3]


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def retag(path, page, tag, value):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[page].tags[tag].overwrite(value)


@pytest.mark.parametrize(
    ("name", "colour"),
    [
        ("libvips-jpeg2000.tif", (173, 134, 164)),
        ("dicom-tagged-rgb/a.dcm", (200, 130, 181)),
        ("dicom-control/a.dcm", (200, 130, 181)),
        ("channels-bgr.ome.tif", (200, 130, 180)),
    ],
)
def test_each_level_of_a_mistagged_sample_has_its_true_colour(shared, name, colour):
    path = shared / "faults/slides" / name
    for level in range(hg.info(path).levels):
        assert everything(path, level).mean(axis=(0, 1)) == pytest.approx(colour, abs=2)


@pytest.mark.parametrize(
    ("compression", "conversions"),
    [(33004, "none"), (33004, "one"), (33004, "one more a level"), (33003, "none"), (33003, "one")],
)
def test_jpeg_2000_tagged_rgb_is_read_by_what_it_holds(tmp_path, compression, conversions):
    stored = PICTURE if conversions == "none" else ycbcr(PICTURE)
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        for _ in range(4):
            padded = (np.pad(t, [(0, 256 - len(t))] * 2 + [(0, 0)]) for _, _, t in tiles(stored))
            encoded = (imagecodecs.jpeg2k_encode(tile, codecformat="j2k") for tile in padded)
            size = {"shape": stored.shape, "dtype": "u1", "tile": (256, 256), "metadata": None}
            tiff.write(encoded, compression=compression, photometric="rgb", **size)
            stored = ycbcr(shrink(stored, 2)) if "more" in conversions else shrink(stored, 2)
    for level in range(4):
        assert difference(everything(path, level), shrink(PICTURE, 2**level)) < 2.5


@pytest.mark.parametrize("subsampling", [(1, 1), (2, 2)])
def test_jpeg_tiles_in_ycbcr_that_are_tagged_rgb(tmp_path, subsampling):
    options = {"tile": (256, 256), "compression": "jpeg", "subsampling": subsampling}
    expected = by_openslide(path := write_tiff(tmp_path / "a.tif", PICTURE, **options))
    retag(path, 0, "PhotometricInterpretation", 2)
    assert difference(everything(path), expected) < 0.5


def test_ycbcr_that_only_its_subsampling_betrays(tmp_path):
    frames = [jpeg(tile, "4:2:0") for _, _, tile in tiles(PICTURE)]
    bare = (frame[:2] + frame[frame.index(b"\xff\xdb") :] for frame in frames)
    size = {"shape": PICTURE.shape, "dtype": "u1", "tile": (256, 256)}
    path = write_tiff(tmp_path / "a.tif", bare, compression="jpeg", **size)
    retag(path, 0, "PhotometricInterpretation", 2)
    assert difference(everything(path), PICTURE) < 4


@pytest.mark.parametrize(
    "coding", [{"subsampling": "4:2:2"}, {"subsampling": "4:4:4"}, {"keep_rgb": True}]
)
def test_dicom_frames_tagged_rgb_are_read_as_they_are_coded(tmp_path, coding):
    tags = {"PhotometricInterpretation": "RGB"}
    path = vendors.write_dicom(tmp_path, "a", PICTURE, 0.5, coding=coding, **tags)
    assert difference(everything(path), PICTURE) < 3
    assert difference(everything(path, 2), shrink(PICTURE, 4)) < 4


def test_dicom_frames_in_rgb_that_are_tagged_ycbcr_are_refused(tmp_path):
    path = vendors.write_dicom(tmp_path, "a", PICTURE, 0.5, coding={"keep_rgb": True})
    assert difference(by_openslide(path), PICTURE) > 20
    with pytest.raises(SlideError, match="colours would be wrong"):
        hg.info(path)


@pytest.mark.parametrize("shape", [(1536, 1536), (512, 1536), (1536, 512), (512, 512)])
def test_dicom_levels_padded_to_whole_tiles_lie_over_each_other(tmp_path, shape):
    picture = section()[0][: shape[0], 512 : 512 + shape[1]]
    with open_slide(vendors.write_dicom(tmp_path, "a", picture, 0.5, pad=True)) as slide:
        factors = [slide.downsample(level) for level in range(len(slide.levels))]
        assert factors == [(1, 1), (2, 2), (4, 4)][: 3 if shape[1] > 512 else 2]
        for factor in (2, 4):
            assert difference(slide.overview(factor), shrink(picture, factor)) < 4


def write_channels(path, order, **channels):
    planes = PICTURE.transpose(2, 0, 1)[order]
    metadata = {"axes": "CYX", "Channel": channels}
    return write_tiff(path, planes, photometric="minisblack", metadata=metadata)


@pytest.mark.parametrize(
    ("order", "channels"),
    [
        ([2, 1, 0], {"Name": ["Blue", "Green", "Red"]}),
        ([1, 2, 0], {"Name": ["G", "B", "R"]}),
        ([2, 0, 1], {"Color": [0xFFFF, -0xFFFF01, 0xFF00FF]}),
        ([2, 1, 0], {"Name": ["blue", "green", "red"], "EmissionWavelength": [460, 530, 620]}),
        ([0, 1, 2], {"Name": ["Channel 1", "Channel 2", "Channel 3"]}),
    ],
)
def test_ome_channels_are_ordered_by_their_names_or_colours(tmp_path, order, channels):
    path = write_channels(tmp_path / "a.ome.tif", order, **channels)
    assert np.array_equal(everything(path), PICTURE)


def test_imagej_channels_are_ordered_by_their_tables(tmp_path):
    tables = [np.outer(np.arange(3) == at, range(256)).astype(np.uint8) for at in (2, 1, 0)]
    metadata = {"axes": "CYX", "mode": "composite", "LUTs": tables}
    planes = PICTURE.transpose(2, 0, 1)[::-1]
    path = write_tiff(tmp_path / "a.tif", planes, imagej=True, metadata=metadata)
    assert np.array_equal(everything(path), PICTURE)


def zarr_with_channels(folder, channels):
    path = write_zarr(folder / "a.zarr", PICTURE[..., ::-1])
    zarr.open_group(path).attrs["omero"] = {"channels": channels}
    return path


def test_ome_zarr_channels_are_ordered_by_their_colours(tmp_path):
    path = zarr_with_channels(tmp_path, [{"color": c} for c in ("0000FF", "00FF00", "FF0000")])
    assert np.array_equal(everything(path), PICTURE)


def test_an_srs_pair_is_not_taken_for_fluorescence(tmp_path):
    channels = {"Name": ["CH2 2845", "CH3 2930"], "EmissionWavelength": [796, 791]}
    path = write_channels(tmp_path / "a.ome.tif", [0, 1], **channels)
    assert np.array_equal(everything(path)[..., 1:], PICTURE[..., :2])


def replaced(path, old, new, slide=None):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return slide or path


def dyes_qptiff(folder, count):
    with tifffile.TiffWriter(path := folder / "a.qptiff") as tiff:
        for number in range(count):
            said = f"<ImageType>FullResolution</ImageType><Name>Marker {number}</Name>"
            tags = {"description": said, "software": "PerkinElmer-QPI", "metadata": None}
            tiff.write(PICTURE[..., number], tile=(256, 256), **tags)
    return path


def dyed_dicom(folder):
    light, code = Dataset(), Dataset()
    code.CodeValue, light.IlluminationTypeCodeSequence = "111743", [code]
    return vendors.write_dicom(folder, "a", PICTURE, 0.5, OpticalPathSequence=[light])


def dyed_mrxs(folder):
    path = vendors.write_mrxs(folder, "a", PICTURE, 0.5)
    return replaced(folder / "a/Slidedat.ini", b"BRIGHTFIELD", b"FLUORESCENCE", path)


def dyed_scn(folder):
    with tifffile.TiffFile(path := vendors.write_scn(folder, "a", PICTURE, 0.5)) as tiff:
        retag(path, 0, 270, "fluorescence".join(tiff.scn_metadata.rsplit("brightfield", 1)))
    return path


FLUORESCENCE = {
    "qptiff of three": lambda at: dyes_qptiff(at, 3),
    "qptiff of two": lambda at: dyes_qptiff(at, 2),
    "qptiff of one": lambda at: dyes_qptiff(at, 1),
    "ndpi by mode": lambda at: vendors.write_ndpi(at, "a", PICTURE, 0.5, {65441: (LONG, [1])}),
    "ndpi in 14 bits": lambda at: vendors.write_ndpi(at, "a", PICTURE, 0.5, {65441: (LONG, [13])}),
    "ndpi by filter": lambda at: vendors.write_ndpi(at, "a", PICTURE, 0.5, {65434: (ASCII, "Cy5")}),
    "ome by name": lambda at: write_channels(at / "a.ome.tif", [0, 1], Name=["DAPI", "CD8"]),
    "ome by mark": lambda at: write_channels(at / "a.ome.tif", [0, 1, 2], Fluor=["a", "b", "c"]),
    "zarr": lambda at: zarr_with_channels(at, [{"label": n} for n in ("Hoechst", "CD3", "AF647")]),
    "svs": lambda at: vendors.write_svs(at, "a", PICTURE, 0.5, scanner="SS1|Dye = DAPI"),
    "dicom": dyed_dicom,
    "mrxs": dyed_mrxs,
    "scn": dyed_scn,
}


@pytest.mark.parametrize("form", FLUORESCENCE)
def test_fluorescence_of_few_dyes_is_refused_as_such(tmp_path, form):
    with pytest.raises(SlideError, match="is a fluorescence image"):
        hg.info(FLUORESCENCE[form](tmp_path))


def test_the_samples_with_three_dyes_and_a_gbk_description(shared, caplog):
    with pytest.raises(SlideError, match="is a fluorescence image"):
        hg.info(shared / "faults/slides/three-dyes.qptiff")
    assert hg.info(shared / "faults/slides/gbk-description.svs").mpp == 0.499
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "utf-8"])
@pytest.mark.parametrize("name", ["a.svs", "a.ome.tif"])
def test_a_description_in_any_encoding_gives_the_pixel_size_and_no_log(
    tmp_path, caplog, encoding, name
):
    secret = "山田 亅 少女".encode(encoding)
    if name == "a.svs":
        path = vendors.write_svs(tmp_path, "a", PICTURE, 0.5)
    else:
        tags = {"Name": vendors.SECRET, "PhysicalSizeX": 0.5}
        path = write_tiff(tmp_path / name, PICTURE, metadata=tags)
    replaced(path, vendors.SECRET.encode(), secret.ljust(len(vendors.SECRET)))
    with caplog.at_level(logging.DEBUG, "tifffile"):
        assert hg.info(path).mpp == 0.5
        assert difference(everything(path), PICTURE) < 3
        assert not caplog.text
        logging.getLogger("tifffile").warning("another plugin's")
    assert "another plugin's" in caplog.text


def write_svs(path, picture, factors=(1, 2, 4), thumbnail=True, marked=0, extras=True):
    with tifffile.TiffWriter(path) as tiff:
        for factor in factors:
            tags = {"description": APERIO, "subfiletype": marked * (factor > 1)}
            write_tiled(tiff, shrink(picture, factor), colourspace="rgb", **tags)
            if thumbnail and factor == 1:
                write_stripped(tiff, shrink(picture, 8), description=APERIO)
        for name in ("label", "macro") * extras:
            write_stripped(tiff, label(), description=f"Aperio\r\n{name} 120x104", subfiletype=1)
    return path


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("marked", [0, 1])
@pytest.mark.parametrize("thumbnail", [False, True])
def test_an_svs_has_openslides_levels_whatever_its_pages(tmp_path, thumbnail, marked, extras):
    path = write_svs(tmp_path / "a.svs", PICTURE, (1, 2, 4), thumbnail, marked, extras)
    assert hg.info(path).levels == openslide.OpenSlide(path).level_count == 3
    for level in range(3):
        assert difference(everything(path, level), by_openslide(path, level)) < 0.5


def drop_tiles(path, page, indices):
    with tifffile.TiffFile(path) as tiff:
        lengths = tiff.pages[page].databytecounts
    retag(path, page, "TileByteCounts", [n * (at not in indices) for at, n in enumerate(lengths)])


@pytest.mark.parametrize("dropped", [{1: [1]}, {2: [0]}, {1: [0, 5], 2: [0, 1]}])
def test_a_tile_missing_from_a_reduced_level_is_drawn_as_openslide_does(tmp_path, dropped):
    picture = section()[0][200:1200, 300:1600]
    path = write_svs(tmp_path / "a.svs", picture, thumbnail=False)
    for page, indices in dropped.items():
        drop_tiles(path, page, indices)
    for level in (1, 2):
        assert difference(everything(path, level), shrink(picture, 2**level)) < 2
        assert difference(everything(path, level), by_openslide(path, level)) < 2


def test_a_sparse_scans_empty_tiles_stay_glass_and_its_stored_ones_are_used(tmp_path):
    path = write_svs(tmp_path / "a.svs", section()[0][:512, :1024], thumbnail=False)
    coarsest = everything(path, 2)
    drop_tiles(path, 0, [0, 1, 4, 5])
    drop_tiles(path, 1, [0])
    assert (everything(path, 1)[:, :256] == 255).all()
    assert np.array_equal(everything(path, 2), coarsest)


def test_a_bif_that_openslide_cannot_stitch_is_named_as_unsupported(tmp_path):
    path = replaced(vendors.write_bif(tmp_path, "a", PICTURE, 0.5), b'"RIGHT"', b'"LEFT" ')
    with pytest.raises(SlideError, match=r"DP 200.*not supported"):
        hg.info(path)
