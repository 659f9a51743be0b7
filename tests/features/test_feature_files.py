import csv
import shutil

import h5py
import numpy as np
import pytest
from drawings import field, write_cohort, write_photo, write_tiff

import napari_histograph as hg
from napari_histograph.cohort.matching import read_sheet
from napari_histograph.errors import CohortError, SlideError
from napari_histograph.settings import CohortSettings
from napari_histograph.slides.tissue.detection import Tissue

QUICK = {"method": "attention", "epochs": 6}
# Four columns and three rows, a column at a time as CLAM lists them.
CELLS = np.array([(x, y) for x in range(2, 6) for y in range(1, 4)])
ROW_BY_ROW = np.lexsort(CELLS.T)
# Across, down and along both diagonals.
TOUCHING = 9 + 8 + 12


def values(seed=0, tumour=False, width=16):
    drawn = np.random.default_rng(seed).normal(2 * tumour, 1, (len(CELLS), width))
    return drawn.astype(np.float32)


def write(path, datasets, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for name, stated in attributes.items():
            (file if name == "file" else file[name]).attrs.update(stated)
    return path


def clam(path, features, coords=CELLS * 512):
    return write(path, {"features": features, "coords": coords})


def trident(path, features, encoder="uni_v1", magnification=20, overlap=0):
    stated = {"patch_size": 256, "patch_size_level0": 512, "overlap": overlap}
    stated |= {"level0_magnification": 2 * magnification, "target_magnification": magnification}
    datasets = {"features": features, "coords": CELLS * (512 - 2 * overlap)}
    return write(path, datasets, coords=stated, features={"encoder": encoder})


def stamp(path, features):
    """With its thumbnail, and a small jump where it reads the next block of tiles."""
    coords = (CELLS * 256 + 0.4 * (CELLS > 3)).astype(np.float32)
    stated = {"extractor": "ctranspath", "unit": "um", "tile_size_um": 256.0, "tile_size_px": 224}
    write_photo(path.with_suffix(".jpg"), np.zeros((8, 8, 3), np.uint8))
    return write(path, {"feats": features.astype(np.float16), "coords": coords}, file=stated)


def fill(folder, tool):
    for number in range(10):
        label = ("normal", "tumour")[number % 2]
        tool(folder / label / f"s.{number}.h5", values(number, number % 2))
    return folder


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    return hg.train(fill(folder / "cohort", trident), folder / "model", **QUICK).folder


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Slides whose positions are rounded at level 0, their feature files, and a model of each."""
    folder = tmp_path_factory.mktemp("own")
    write_cohort(folder / "slides", 6, mpp=0.67)
    extraction = {"encoder": "texture", "patch_size": 200, "overlap": 0.4}
    for label in ("normal", "tumour"):
        hg.extract(folder / "slides" / label, folder / "files" / label, **extraction)
    options = {"epochs": 2, "patients": "none"}
    hg.train(folder / "slides", folder / "of-slides", **options, **extraction)
    hg.train(folder / "files", folder / "of-files", **options)
    return folder


@pytest.mark.parametrize("tool", [clam, trident, stamp])
def test_each_tools_files_are_checked_trained_on_and_called(tool, tmp_path):
    found = hg.check(fill(tmp_path / "cohort", tool))
    assert (found.classes, found.problems) == ({"normal": 5, "tumour": 5}, [])
    hg.train(tmp_path / "cohort", tmp_path / "model", **QUICK)
    for name, tumour in (("a", False), ("b", True)):
        tool(tmp_path / "new" / f"{name}.h5", values(99, tumour))
    calls = hg.predict(tmp_path / "model", tmp_path / "new", tmp_path / "out").calls
    assert {name: call.prediction for name, call in calls.items()} == {"a": "normal", "b": "tumour"}


@pytest.mark.parametrize(
    ("tool", "options", "step", "size"),
    [
        (clam, {}, 512, 512),
        (trident, {}, 512, 512),
        (lambda *given: trident(*given, overlap=64), {}, 384, 512),
        (stamp, {}, 224, 224),
        (stamp, {"slide_mpp": 0.25}, 1024, 1024),
    ],
)
def test_patches_keep_their_features_places_and_neighbours(tmp_path, tool, options, step, size):
    found = hg.patch_graph(tool(tmp_path / "a.h5", values()), graph="spatial", **options)
    assert found.features.values == pytest.approx(values()[ROW_BY_ROW], abs=2e-3)
    assert found.grid.coords == pytest.approx(CELLS[ROW_BY_ROW] * step, abs=2 * bool(options))
    assert (found.grid.size, len(found.graph.edges())) == (size, TOUCHING)


def test_a_patch_that_is_listed_twice_counts_once(tmp_path):
    rows = [*range(12), 7, 0]
    found = hg.patch_graph(clam(tmp_path / "a.h5", values()[rows], CELLS[rows] * 512))
    assert np.array_equal(found.features.values, values()[ROW_BY_ROW])


def test_one_patch_is_enough(tmp_path):
    assert len(hg.patch_graph(clam(tmp_path / "a.h5", values()[:1], CELLS[:1])).grid) == 1


def test_a_region_or_a_repainted_mask_keeps_its_own_patches(imported, tmp_path):
    path, expected = trident(tmp_path / "a.h5", values()), values()[CELLS[:, 0] == 2]
    left = Tissue(np.array([[True, False]]), repainted=True)
    for part in ({"region": (0, 0, 1536, 9999)}, {"tissue": left}):
        assert np.array_equal(hg.classify(imported, path, **part).features.values, expected)


def test_a_result_is_exported_without_the_slide(imported, tmp_path):
    hg.predict(imported, trident(tmp_path / "a.h5", values(tumour=True)), tmp_path / "out")
    with (tmp_path / "out/a/patches.csv").open() as file:
        places = [[int(row["x"]), int(row["y"])] for row in csv.DictReader(file)]
    assert places == (CELLS[ROW_BY_ROW] * 512).tolist()
    assert "uni_v1" in hg.export(tmp_path / "out/a", "report", tmp_path / "a.html").read_text()


def test_a_sheet_finds_feature_files_by_their_slides_names(tmp_path):
    fill(tmp_path / "features", clam)
    (tmp_path / "s.csv").write_text("slide,label\ns.0,a\nS.1.svs,b\ns.2.h5,a\ns.3,b\ns.77,b\n")
    found = hg.check(tmp_path / "s.csv", slides=tmp_path / "features")
    assert found.classes == {"a": 2, "b": 2}
    assert ["s.77: was not found" in problem for problem in found.problems] == [True]


def test_a_sheet_of_paths_finds_the_files_that_extract_wrote_into_one_folder(tmp_path):
    rows = {"a/1.png": "a", "b/1.png": "b", "b/2.png": "b"}
    for seed, name in enumerate(rows):
        write_photo(tmp_path / name, field(224, seed=seed))
    sheet = tmp_path / "s.csv"
    sheet.write_text("slide,label\n" + "".join(f"{name},{rows[name]}\n" for name in rows))
    hg.extract(tmp_path, tmp_path / "out", encoder="texture")
    records = read_sheet(sheet, tmp_path / "out", CohortSettings()).records
    assert {c.slide.name: c.label for c in records} == {"a_1.h5": "a", "b_1.h5": "b", "2.h5": "b"}


def test_a_folder_with_slides_and_feature_files_means_the_slides(tmp_path):
    fill(tmp_path, clam)
    for number, label in enumerate(("normal", "tumour")):
        write_photo(tmp_path / label / f"s.{number}.jpg", field(seed=number))
    assert hg.check(tmp_path).classes == {"normal": 1, "tumour": 1}
    (tmp_path / "s.csv").write_text("slide,label\ns.0,a\ntumour/s.3.h5,b\n")
    with pytest.raises(CohortError, match=r"s\.0\.jpg: is a slide among feature files"):
        hg.train(tmp_path / "s.csv", tmp_path / "model")


def test_the_same_features_under_two_names_stay_on_one_side(tmp_path):
    cohort = fill(tmp_path / "cohort", clam)
    for number in range(10):
        copy = values(number, number % 2)[::-1].astype(np.float16)
        clam(cohort / ("normal", "tumour")[number % 2] / f"t.{number}.h5", copy, CELLS[::-1] * 256)
    trained = hg.train(cohort, tmp_path / "model", method="attention", epochs=1)
    assert sum("are the same image" in warning for warning in trained.warnings) == 10
    held = [{p.name[2:] for p in trained.validation if p.name[0] == first} for first in "st"]
    assert held[0] == held[1] != set()


OTHERS = [
    (lambda path: trident(path, values(50), encoder="conch_v1"), "conch_v1"),
    (lambda path: trident(path, values(50, width=24)), "24"),
    (lambda path: trident(path, values(50), magnification=10), "1"),
    (lambda path: clam(path, values(50)), "unnamed"),
]


@pytest.mark.parametrize(("other", "named"), OTHERS)
def test_features_made_another_way_are_never_mixed_in(imported, tmp_path, other, named):
    path = other(fill(tmp_path / "cohort", trident) / "normal/a.h5")
    with pytest.raises(CohortError, match=rf"a\.h5: its features were not made as.* {named}, not"):
        hg.train(tmp_path / "cohort", tmp_path / "model")
    with pytest.raises(SlideError, match="holds other features than the model learnt from"):
        hg.classify(imported, path)


def truncated(path):
    path.write_bytes(clam(path, values()).read_bytes()[:-200])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: clam(p, np.where(values() > 2, np.nan, values())), "NaN or infinite"),
        (lambda p: clam(p, values()[:0], CELLS[:0]), "has no patches"),
        (lambda p: clam(p, values(50)[:11]), "11 rows of features"),
        (lambda p: clam(p, values(50)[0]), "a row of features and coords"),
        (lambda p: clam(p, values(50), 0 * CELLS), "different features at the same coords"),
        (lambda p: clam(p, values(50), -CELLS), "not positions on a slide"),
        (lambda p: clam(p, values(50), CELLS + 10**8), "do not make a grid"),
        (lambda p: trident(p, values(50), magnification=0.001), "mpp is 10000"),
        (lambda p: write(p, {"coords": CELLS}), "no dataset called features"),
        (lambda p: p.write_bytes(b""), "cannot be read as a feature file"),
        (truncated, "truncated"),
    ],
)
def test_a_bad_file_is_named_and_left_out(tmp_path, spoil, cause):
    spoil(fill(tmp_path, clam) / "normal/bad.h5")
    found = hg.check(tmp_path)
    assert found.slides == 10
    assert ["bad.h5: " in problem and cause in problem for problem in found.problems] == [True]


def test_own_files_give_the_model_and_the_calls_that_their_slides_give(own):
    slide, file = own / "slides/tumour/p1/p1_a.tif", own / "files/tumour/p1_a.h5"
    expected = hg.classify(own / "of-slides", slide)
    for model, source in (("of-slides", file), ("of-files", file), ("of-files", slide)):
        found = hg.classify(own / model, source)
        assert found.call.probabilities == pytest.approx(expected.call.probabilities, abs=1e-6)
        assert np.array_equal(found.grid.coords, expected.grid.coords)
        assert np.array_equal(found.graph.edges(), expected.graph.edges())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mpp": 0.6}, "mpp 0.6, not 0.5"),
        ({"overlap": 0}, "stride 200, not 120"),
        ({"encoding": "whole"}, "encoding whole, not quarters"),
    ],
)
def test_own_files_made_with_other_settings_are_refused(own, tmp_path, change, cause):
    options = {"encoder": "texture", "patch_size": 200, "overlap": 0.4} | change
    (file,) = hg.extract(own / "slides/tumour/p1", tmp_path, **options).files
    with pytest.raises(SlideError, match=cause):
        hg.classify(own / "of-slides", file)


def test_an_own_file_that_was_reordered_is_read_by_its_coords(own, tmp_path):
    path = shutil.copy(own / "files/tumour/p1_a.h5", tmp_path)
    expected = hg.patch_graph(path).features.values
    with h5py.File(path, "r+") as file:
        for name in ("features", "coords"):
            file[name][:] = file[name][:][::-1]
    assert np.array_equal(hg.patch_graph(path).features.values, expected)


def test_slides_and_other_tools_features_do_not_pass_for_each_other(imported, own, tmp_path):
    with pytest.raises(SlideError, match="is a slide, but the model learnt from feature files"):
        hg.classify(imported, write_tiff(tmp_path / "a.tif", field(), 0.5))
    with pytest.raises(SlideError, match=r"imported texture.*, not texture"):
        hg.classify(own / "of-slides", trident(tmp_path / "a.h5", values(width=408), "texture"))


def test_what_needs_pixels_refuses_feature_files(own, voting_model, tmp_path):
    with pytest.raises(CohortError, match="hcgcn looks at pixels"):
        hg.train(own / "files", tmp_path / "model", method="hcgcn")
    with pytest.raises(SlideError, match="hcgcn looks at pixels"):
        hg.classify(voting_model, own / "files/tumour/p1_a.h5")
    (failure,) = hg.extract(own / "files/tumour/p1_a.h5", tmp_path, encoder="texture").failures
    assert "holds features already" in failure.cause


def cut(path, features, step, **stated):
    return write(path, {"features": features, "coords": CELLS * step}, coords=stated)


@pytest.mark.parametrize(
    ("usual", "odd", "said"),
    [
        ({"step": 256}, {"step": 1024}, "has patches 1,024 px apart"),
        ({"step": 256, "patch_level": 0}, {"step": 256, "patch_level": 1}, "has patch_level 1"),
        ({"step": 1024}, {"step": 1025}, None),
    ],
)
def test_files_cut_at_different_scales_are_a_problem(tmp_path, usual, odd, said):
    fill(tmp_path, lambda path, rows: cut(path, rows, **odd if "s.3" in path.name else usual))
    clam(tmp_path / "normal/scattered.h5", values(50)[:3], CELLS[:3] * 9000)
    problems = hg.check(tmp_path).problems
    assert [f"s.3.h5 {said}" in problem for problem in problems] == [True] * bool(said)


def test_spacings_that_the_slides_pixel_sizes_explain_are_no_problem(tmp_path):
    rows = ["slide,label,mpp"]
    for number in range(8):
        step = (256, 512)[number // 4]
        cut(tmp_path / f"{number}.h5", values(number), step, patch_level=number // 4)
        rows.append(f"{number},{'ab'[number % 2]},{128 / step}")
    (tmp_path / "s.csv").write_text("\n".join(rows))
    assert hg.check(tmp_path / "s.csv").problems == []
