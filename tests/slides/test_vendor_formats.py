"""Scanners' own formats and OME-Zarr: one picture, written in each, must come back the same."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import openslide
import pytest
import shapely
import vendors
import yaml
import zarr
from drawings import section, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph.errors import SlideError
from napari_histograph.files.discovery import READABLE, find_slides, members
from napari_histograph.slides.readers.opening import open_slide

PICTURE = section()[0]
FORMATS = ["svs", "ndpi", "scn", "mrxs", "bif", "philips", "dicom", "qptiff", "kfb"]


def write_zarr(path, pixels=PICTURE, version="0.4", unit="micrometer", axes="tczyx", name=""):
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    levels = []
    for factor in (1, 4):
        level = np.asarray(Image.fromarray(pixels).reduce(factor)).transpose(2, 0, 1)
        level = level[None, :, None] if axes == "tczyx" else level
        chunks = (1,) * (len(axes) - 2) + (500, 300)
        group.create_array(str(factor), data=level, chunks=chunks)
        scale = [1] * (len(axes) - 2) + [factor * (500 if unit == "nanometer" else 0.5)] * 2
        steps = [{"type": "scale", "scale": scale}]
        levels.append({"path": str(factor), "coordinateTransformations": steps})
    described = [{"name": a} | ({"unit": unit} if unit and a in "yx" else {}) for a in axes]
    tags = {"multiscales": [{"name": name, "axes": described, "datasets": levels}]}
    group.attrs.update(tags if version == "0.4" else {"ome": tags | {"version": version}})
    return path


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Each format's slide, by the path that Histograph finds it at."""
    folder = tmp_path_factory.mktemp("formats")
    for name in FORMATS:
        (folder / name).mkdir()
        getattr(vendors, f"write_{name}")(folder / name, name, PICTURE, 0.5)
    write_zarr(folder / "zarr/zarr.ome.zarr")
    found = {name: find_slides(folder / name) for name in [*FORMATS, "zarr"]}
    assert [len(paths) for paths in found.values()] == [1] * len(found)
    return {name: path for name, (path,) in found.items()}


def scanned_part(path, factor=1):
    with open_slide(path) as slide:
        x, y = (at // factor for at in slide.corner)
        return slide.read(slide.level_for(factor), x, y, 2048 // factor, 1536 // factor)


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("name", [*FORMATS, "zarr"])
def test_each_format_gives_the_picture_and_its_pixel_size(written, name):
    assert hg.info(written[name]).mpp == pytest.approx(0.5)
    assert difference(scanned_part(written[name]), PICTURE) < 3
    assert difference(scanned_part(written[name], 4), Image.fromarray(PICTURE).reduce(4)) < 5


@pytest.mark.parametrize("name", [*FORMATS, "zarr"])
def test_no_level_shows_the_label_or_black_in_place_of_glass(written, name):
    with open_slide(written[name]) as slide:
        for level, size in enumerate(slide.levels):
            pixels = slide.read(level, 0, 0, size.width, size.height)[::3, ::3].astype(int)
            assert (pixels[..., 1] - pixels[..., 0]).max() < 60
            assert pixels.max(axis=2).min() > 50


@pytest.mark.slow
def test_every_format_gets_the_same_call_and_exports_nothing_that_identifies(
    written, model, slide, tmp_path
):
    done = hg.predict(model, written["svs"].parents[1], tmp_path)
    assert (sorted(done.calls), done.failures) == (sorted(written), [])
    assert {call.prediction for call in done.calls.values()} == {"tumour"}
    for name in FORMATS:
        for format in ("geojson", "report", "ome-zarr"):
            hg.export(tmp_path / name, format, tmp_path / name / format)
        picture = np.asarray(Image.open(hg.export(tmp_path / name, "png", tmp_path / "p" / name)))
        assert np.abs(picture.astype(int) - vendors.LABEL_COLOUR).max(axis=2).min() > 50
    hg.extract(written.values(), tmp_path / "features")
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        assert vendors.SECRET.encode() not in path.read_bytes(), path


@pytest.mark.parametrize("name", ["scn", "mrxs"])
def test_geojson_counts_from_the_corner_of_the_scan_as_qupath_does(written, name, tmp_path):
    def tissue(format):
        path = hg.export(hg.find_patches(written[format]), "geojson", tmp_path / format)
        return shapely.geometry.shape(json.loads(path.read_text())["features"][0]["geometry"])

    assert hg.info(written[name]).corner == vendors.ORIGIN
    assert tissue(name).bounds == pytest.approx(tissue("svs").bounds, abs=16)


def test_a_tile_that_a_philips_scan_left_out_is_glass(tmp_path):
    path = vendors.write_philips(tmp_path, "a", PICTURE, 0.5, sparse=True)
    assert (scanned_part(path)[:256, :256] == 255).all()


def test_a_dicom_series_is_one_slide_by_whichever_file_it_is_named(tmp_path):
    (folder := tmp_path / "S1").mkdir()
    vendors.write_dicom(folder, "a", PICTURE[:512, :512], 0.5)
    assert find_slides(folder.iterdir()) == find_slides(tmp_path) == [folder]
    before = hg.info(folder).fingerprint
    for number, file in enumerate(sorted(folder.iterdir(), reverse=True)):
        file.rename(folder / f"IM{number:04}")
    assert hg.info(folder / "IM0000").fingerprint == before
    vendors.write_dicom(folder, "b", PICTURE[:1024, :512], 0.5)
    assert [hg.info(path).height for path in find_slides(tmp_path)] == [512, 1024]


def test_a_sheet_names_slides_that_are_folders(written, tmp_path):
    rows = "dicom,a\nzarr,b\nmrxs,a\nzarr/zarr.ome.zarr,b\ndicom/dicom-1.dcm,a"
    (tmp_path / "s.csv").write_text(f"slide,label\n{rows}")
    found = hg.check(tmp_path / "s.csv", slides=written["svs"].parents[1])
    assert found.classes == {"a": 2, "b": 1}


@pytest.mark.parametrize("share", [0, 0.4])
@pytest.mark.parametrize("name", [*FORMATS, "zarr"])
def test_a_slide_whose_largest_file_is_cut_short_fails_by_name(written, name, share, tmp_path):
    top = written[name] if name == "dicom" else written[name].parent
    (path,) = find_slides(shutil.copytree(top, tmp_path / name))
    largest = max(members(path), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: int(share * largest.stat().st_size)])
    (path,) = find_slides(tmp_path)
    with pytest.raises(SlideError, match=f"{path.name}: cannot be read"):
        scanned_part(path)


def test_an_edit_to_any_of_a_slides_files_is_seen(written, tmp_path):
    (path,) = find_slides(shutil.copytree(written["mrxs"].parent, tmp_path / "copy"))
    (path.with_suffix("") / ".DS_Store").write_text("x")
    assert hg.info(path).revision == hg.info(written["mrxs"]).revision
    with next(path.with_suffix("").glob("Data*")).open("ab") as file:
        file.write(b"x")
    assert hg.info(path).revision != hg.info(written["mrxs"]).revision


def test_mrxs_without_its_folder_is_not_taken_for_its_thumbnail(written, tmp_path):
    with pytest.raises(SlideError, match="needs its folder mrxs"):
        hg.info(shutil.copy(written["mrxs"], tmp_path))


def test_after_a_bad_tile_the_rest_of_the_slide_is_still_read(tmp_path):
    import tifffile

    path = vendors.write_philips(tmp_path, "a", PICTURE, 0.5)
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[0])
        file.write(bytes(tiff.pages[0].databytecounts[0]))
    with open_slide(path) as slide:
        with pytest.raises(SlideError, match="cannot be read"):
            slide.read(0, 0, 0, 99, 99)
        assert difference(slide.read(0, 700, 700, 99, 99), PICTURE[700:799, 700:799]) < 3


def test_kfb_without_its_reader_says_what_to_install(written, monkeypatch):
    monkeypatch.setitem(sys.modules, "kfbslide", None)
    with pytest.raises(SlideError, match="pip install kfbslide"):
        hg.info(written["kfb"])


@pytest.mark.parametrize(
    ("options", "mpp"),
    [({"version": "0.5", "axes": "cyx"}, 0.5), ({"unit": "nanometer"}, 0.5), ({"unit": ""}, None)],
)
def test_forms_of_ome_zarr(tmp_path, options, mpp):
    path = write_zarr(tmp_path / "a.zarr", **options)
    assert hg.info(path).mpp == mpp
    assert np.array_equal(scanned_part(path), PICTURE)


def test_of_a_converted_slides_pictures_the_label_is_passed_over(tmp_path):
    zarr.open_group(path := tmp_path / "a.zarr", mode="w", zarr_format=2)
    write_zarr(path / "0", np.zeros((64, 64, 3), np.uint8), name="label image")
    write_zarr(path / "1")
    assert np.array_equal(scanned_part(path), PICTURE)
    write_zarr(path / "2", PICTURE[:512])
    with pytest.raises(SlideError, match="2 separate images"):
        hg.info(path)


def test_a_huge_image_with_no_pyramid_is_refused_from_its_header(tmp_path):
    tiles = iter([PICTURE[:1024, :1024], *[None] * (32**2 - 1)])
    options = {
        "shape": (2**15, 2**15, 3),
        "dtype": "u1",
        "tile": (1024, 1024),
        "compression": "zlib",
    }
    with pytest.raises(SlideError, match="over a gigapixel and no pyramid"):
        hg.info(write_tiff(tmp_path / "a.tif", tiles, **options))


def test_napari_is_offered_every_readable_extension():
    manifest = yaml.safe_load((Path(hg.__file__).parent / "napari.yaml").read_text())
    (reader,) = manifest["contributions"]["readers"]
    assert sorted(reader["filename_patterns"]) == sorted(f"*{suffix}" for suffix in READABLE)


@pytest.mark.slow
def test_the_real_dicom_copy_has_openslides_pixels_and_the_svs_files_call(shared, model):
    folder, svs = (shared / f"data/slides/cmu-1-small-region{end}" for end in ("-dicom", ".svs"))
    theirs = openslide.OpenSlide(next(folder.iterdir())).read_region((0, 0), 0, (2220, 2967))
    assert np.array_equal(open_slide(folder).read(0, 0, 0, 2220, 2967), np.asarray(theirs)[..., :3])
    first, second = (hg.classify(model, path) for path in (folder, svs))
    assert first.call.prediction == second.call.prediction
    assert len(first.grid) == pytest.approx(len(second.grid), rel=0.02)
