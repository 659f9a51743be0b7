"""What the cohort check finds besides counts: copies, and classes that go with a scanner."""

import numpy as np
import pytest
import vendors
from drawings import field, glass, write_photo, write_tiff
from PIL import Image

import napari_histograph as hg
from napari_histograph.cohort.checks import coinciding, size_names


def cohort_of(folder, write):
    for number in range(8):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        write(folder / "ab"[number % 2], number, field(512, seed=number))
    return folder


@pytest.mark.parametrize("crossed", [False, True])
def test_a_class_that_goes_with_a_pixel_size_is_a_problem_and_a_mere_mix_is_not(tmp_path, crossed):
    def write(folder, number, pixels):
        size = (0.25, 0.5)[number // (1 + crossed) % 2]
        write_tiff(folder / f"{number}.tif", pixels, size * (1 + number / 1000))

    found = hg.check(cohort_of(tmp_path, write))
    assert (
        "mixed: 0.25 µm (4 slides), 0.5 µm (4 slides). All are worked on at 0.5" in found.notes[0]
    )
    assert [problem[:49] for problem in found.problems] == [
        "The class a coincides with a pixel size (0.25 µm)"
    ] * (not crossed)


@pytest.mark.slow
def test_a_class_that_goes_with_one_of_two_like_scanners_is_told_and_recorded(tmp_path):
    def write(folder, number, pixels):
        vendors.write_svs(folder, str(number), pixels, 0.5, scanner=f"SS123{number % 2}")

    (problem,) = hg.check(cohort_of(tmp_path / "c", write)).problems
    assert problem.startswith("The class a coincides with a scanner (Aperio SS1230)")
    card = (hg.train(tmp_path / "c", tmp_path / "m", epochs=1).folder / "model.json").read_text()
    assert "a coincided with a scanner" in card
    assert "SS123" not in card


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("x" * 19 + "y" + "y" * 19 + "x", [("a", ["x"])]),
        ("x" * 14 + "y" * 6 + "y" * 14 + "x" * 6, []),
        ("xz" * 10 + "y" * 20, [("a", ["x", "z"])]),
        ("x" * 40, []),
    ],
)
def test_a_link_is_found_despite_a_few_exceptions(values, expected):
    assert list(coinciding("a" * 20 + "b" * 20, values)) == expected


def test_sizes_of_one_magnification_share_a_name():
    names = ["0.25 µm", "unknown", "0.25 µm", "0.32 µm", "0.5 µm"]
    assert size_names([0.2527, None, 0.2465, 0.32, 0.499]) == names


def test_a_sheet_supplies_pixel_sizes_and_never_overrides_a_files(tmp_path):
    write_photo(tmp_path / "fine.png", field(896))
    write_tiff(tmp_path / "own.tif", field(448, seed=1), 0.5)
    (tmp_path / "s.csv").write_text("slide,label,mpp\nfine,a,0.25\nown,b,0.25")
    found = hg.check(tmp_path / "s.csv")
    assert "0.25 µm (1 slide), 0.5 µm (1 slide)" in found.notes[0]
    assert "own.tif: the sheet gives a pixel size of 0.25 µm" in found.problems[0]
    by_sheet = hg.train(tmp_path / "s.csv", tmp_path / "m", epochs=1).card
    by_option = hg.train(tmp_path / "s.csv", tmp_path / "n", epochs=1, slide_mpp=1).card
    assert (by_sheet.settings.mpp, by_sheet.checksum) == (0.5, by_option.checksum)


COPIES = {
    "copy.jpg": lambda pixels: pixels,
    "half.png": lambda pixels: np.asarray(Image.fromarray(pixels).reduce(2)),
    "turned.png": np.rot90,
    "mirrored.tif": np.fliplr,
}


@pytest.mark.parametrize("name", COPIES)
def test_an_image_saved_again_is_found(tmp_path, name):
    cohort_of(tmp_path, lambda folder, n, pixels: write_photo(folder / f"{n}.png", pixels))
    write_photo(tmp_path / "b" / name, COPIES[name](field(512, seed=2)))
    (problem,) = hg.check(tmp_path).problems
    assert problem.startswith(f"{tmp_path / 'a/2.png'} (a) and {tmp_path / 'b' / name} (b) are the")


def test_an_image_saved_again_never_crosses_the_split(tmp_path):
    def write(folder, number, pixels):
        for suffix in ("png", "jpg"):
            write_photo(folder / f"{number}.{suffix}", pixels[:224, :224])

    held = hg.train(
        cohort_of(tmp_path / "c", write), tmp_path / "m", epochs=1, ensemble=False
    ).validation
    assert len(held) == 2 * len({path.stem for path in held}) > 0


def test_sections_that_share_only_an_outline_are_not_copies(tmp_path):
    def write(folder, number, _):
        pixels, rng = glass(900, 900), np.random.default_rng(number)
        pixels[200:700, 100:800] = rng.normal((200, 130, 190), 10, (500, 700, 3))
        write_photo(folder / f"{number}.png", pixels, compress_level=0)

    assert hg.check(cohort_of(tmp_path, write)).problems == []
