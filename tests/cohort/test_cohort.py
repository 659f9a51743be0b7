import shutil
import zipfile

import numpy as np
import openpyxl
import pytest
from drawings import field, glass, write_photo, write_tiff
from hypothesis import given
from hypothesis import strategies as st

import napari_histograph as hg
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.cohort.split import hold_out, linked_groups
from napari_histograph.errors import CohortError
from napari_histograph.files.discovery import unique_names
from napari_histograph.settings import CohortSettings

EXPECTED = [("007.png", "normal", "1"), ("NA.PNG", "tumour", "02"), ("S12.3.svs", "tumour", "Nb")]
SHEETS = {
    "plain": "slide,label,patient\n007.png,normal,1\nNA.PNG,tumour,02\nS12.3.svs,tumour,Nb\n",
    "no extensions": "slide,label,patient\n007,normal,1\nNA,tumour,02\nS12.3,tumour,Nb",
    "Excel": "\ufeffslide;label;patient\r\n007;normal;1\r\nNA;tumour;02\r\nS12.3;tumour;Nb\r\n;;",
    "tabs": "slide\tlabel\tpatient\n007\tnormal\t1\nNA\ttumour\t02\nS12.3\ttumour\tNb\n",
    "title": "Study\n\nCase,Diagnosis,Slide ID\n1,normal,007\n\n02,tumour,NA\nNb,tumour,S12.3\n",
    "typed": "slide , label, patient\n 007 ,normal,1\nna.png,tumour ,02\nb\\s12.3.SVS, Tumour,Nb\n",
    "pasted": "slide,label,patient\n007\u200b,normal,1\nNA,tumour.,02\nS12.3,tumour,Nb\n",
    "row twice, spelt twice": "slide,label,patient\n007,normal,1\nNA,tumour,02\nS12.3,tumour,Nb\n"
    "NA,tumour.,02\n",
    "sep line": "sep=;\nSLIDE_ID;Label;case_id\n007;normal;1\nNA;tumour;02\nS12.3;tumour;Nb\n",
    "row twice": "slide,label,patient\n007,normal,1\nNA,tumour,02\nS12.3,tumour,Nb\n007,normal,1\n",
}


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def listed(source, **options):
    cohort = read_cohort(source, None, CohortSettings(**options))
    return sorted((case.slide.name, case.label, case.patient) for case in cohort.records)


@pytest.fixture
def sheet(tmp_path):
    return touch(tmp_path, "a/007.png", "a/NA.PNG", "b/S12.3.svs", "a/._007.png") / "labels.csv"


@pytest.mark.parametrize("form", SHEETS)
def test_a_sheet_as_people_save_it_gives_the_same_cohort(sheet, form):
    sheet.write_bytes(SHEETS[form].encode())
    assert listed(sheet) == EXPECTED


def test_a_workbook_gives_the_same_cohort(sheet):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    tab = book.create_sheet()
    for row in (["slide", "label", "patient"], ["007", "normal", 1], *EXPECTED[1:]):
        tab.append(row)
    book.save(sheet.with_suffix(".xlsx"))
    assert listed(sheet.with_suffix(".xlsx")) == EXPECTED


def test_a_workbook_is_read_as_it_is_shown_whatever_size_it_states(sheet):
    book, path = openpyxl.Workbook(), sheet.with_suffix(".xlsx")
    for row in (["slide", "label", "patient"], [7, "normal", 1, "see me"], *EXPECTED[1:]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(sheet)
    with zipfile.ZipFile(sheet) as true, zipfile.ZipFile(path, "w") as false:
        assert b"A1:D4" in true.read("xl/worksheets/sheet1.xml")
        for name in true.namelist():
            false.writestr(name, true.read(name).replace(b"A1:D4", b"A1:C2"))
    assert listed(path) == EXPECTED


def test_a_sheet_past_the_limit_is_refused_even_if_it_is_packed_small(sheet):
    with sheet.open("wb") as file:
        file.truncate(51 * 2**20)
    with zipfile.ZipFile(
        sheet.with_suffix(".xlsx"), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as z:
        z.write(sheet, "xl/worksheets/sheet1.xml")
    for path in (sheet, sheet.with_suffix(".xlsx")):
        with pytest.raises(CohortError, match="over 50 MB"):
            listed(path)


@pytest.mark.parametrize("header", ["mpp", "MPP", "Pixel size (µm)", "um/px"])
def test_a_sheet_gives_pixel_sizes_as_people_type_them(sheet, header):
    sheet.write_text(f"slide;label;{header}\n007;a;2,5E-01\nNA;b;.5 µm\nS12.3;b;", encoding="utf-8")
    records = read_cohort(sheet, None, CohortSettings()).records
    assert [case.mpp for case in records] == [0.25, 0.5, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "no header row"),
        (b"slide,label\n007,normal\n007.png,tumour", "row 3 lists '007.png' again"),
        (b"slide,class,diagnosis\n007,a,b", "'class' and 'diagnosis' could each be the label"),
        (b"slide,label,patient\n007,normal,1\nNA,tumour,", "NA.PNG: has no patient"),
        (b"slide,label\n007,tumour, high grade", "row 2 has more cells"),
        (b'slide,label\n007,"normal\nNA,tumour\n', "row 2"),
        (b"slide,label\nmissing,normal", "--slides"),
        (b"slide,label,mpp\n007,normal,20x", "row 2 has the pixel size '20x'"),
        (b"slide,label,mpp\n007,normal,250", "row 2 has the pixel size '250'"),
    ],
)
def test_an_ambiguous_sheet_is_refused_with_its_cause(sheet, text, message):
    sheet.write_bytes(text)
    with pytest.raises(CohortError, match=message):
        listed(sheet)


def test_names_that_look_like_numbers_stay_text(tmp_path):
    touch(tmp_path, "1e5.png", "100000.png", "7.png", "007.png")
    (tmp_path / "s.csv").write_text("slide,label,patient\n1e5,01,1e5\n007,2,100000")
    assert listed(tmp_path / "s.csv") == [("007.png", "2", "100000"), ("1e5.png", "01", "1e5")]


def test_a_row_that_matches_two_files_is_refused(sheet):
    touch(sheet.parent, "b/007.png")
    sheet.write_text(SHEETS["plain"])
    with pytest.raises(CohortError, match=r"row 2: '007\.png' could be"):
        listed(sheet)


def test_a_folders_clutter_is_ignored_and_equal_names_are_kept(tmp_path):
    touch(tmp_path, "bénin/1.JPG", "bénin/._1.JPG", "bénin/Thumbs.db", ".DS_Store", "malin/1.JPG")
    touch(tmp_path, "__MACOSX/malin/1.JPG", ".ipynb_checkpoints/1.png")
    assert listed(tmp_path) == [("1.JPG", "bénin", None), ("1.JPG", "malin", None)]


@pytest.mark.parametrize(
    ("options", "patients"),
    [
        ({}, ["x", "x", "y"]),
        ({"patient_pattern": "^[^_]+"}, ["7", "7", "8"]),
        ({"patient_pattern": r"(\d)(_b)?$"}, ["7", "7", "8"]),
        ({"patients": "none"}, [None] * 3),
    ],
)
def test_patients_come_from_subfolders_or_a_pattern(tmp_path, options, patients):
    touch(tmp_path, "a/x/7.png", "b/x/7_b.png", "b/y/8.png")
    assert [patient for *_, patient in listed(tmp_path, **options)] == patients


def test_a_name_that_the_pattern_misses_is_refused(tmp_path):
    with pytest.raises(CohortError, match=r"odd\.png: its name does not match"):
        listed(touch(tmp_path, "a/p1.png", "b/odd.png"), patient_pattern=r"p\d")


def test_clashing_names_are_made_unique_even_where_case_is_ignored(tmp_path):
    paths = [tmp_path / name for name in ("a/x.png", "b/X.png", "b/x.jpg", "a_x.svs", "y.ome.tif")]
    assert unique_names(paths) == ["a_x_2", "b_X", "b_x_2", "a_x", "y"]


def test_the_check_finds_every_kind_of_problem(tmp_path):
    for number in range(4):
        write_photo(
            tmp_path / f"{'ab'[number % 2]}/p{number}/{number}.png", field(224, seed=number)
        )
    shutil.copy(tmp_path / "a/p0/0.png", tmp_path / "b/p1/copy.png")
    write_photo(tmp_path / "a/p0/blank.png", glass())
    write_photo(tmp_path / "rare/p9/9.png", field(224, seed=9))
    touch(tmp_path, "a/p0/empty.jpg", "a/p0/scan.vsi", "loose.png")
    found = hg.check(tmp_path)
    assert (found.slides, found.patients, found.classes) == (6, 5, {"a": 2, "b": 3, "rare": 1})
    causes = [
        "no class",
        "cannot be read",
        ".vsi files",
        "no tissue",
        "same image",
        "rare has only",
    ]
    assert len(found.problems) == len(causes)
    assert all(cause in problem for cause, problem in zip(causes, found.problems, strict=True))


def test_a_cohort_with_some_pixel_sizes_missing_asks_for_them(tmp_path):
    write_tiff(tmp_path / "a/1.tif", field(224), 0.5)
    write_photo(tmp_path / "b/2.png", field(224, seed=1))
    with pytest.raises(CohortError, match=r"1 of 2 slides lack a pixel size: .*2\.png"):
        hg.train(tmp_path, tmp_path / "model")


records = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 14), st.integers(0, 200)), min_size=1, max_size=70
)


@given(records, st.integers(0, 99))
def test_no_patient_or_copy_crosses_the_split_and_every_class_trains(rows, seed):
    labels, patients, contents = np.array(rows).T
    held = hold_out(labels, linked_groups(patients, contents), 0.2, seed)
    assert not set(patients[held]) & set(patients[~held])
    assert not set(contents[held]) & set(contents[~held])
    assert set(labels[~held]) == set(labels)
    assert len(set(labels[held])) != 1


def test_a_fifth_of_each_class_is_held_out_and_the_seed_chooses_which():
    labels = np.repeat([0, 1], [80, 20])
    first, second = (hold_out(labels, range(100), 0.2, seed) for seed in (0, 1))
    assert np.bincount(labels[first]).tolist() == [16, 4]
    assert not np.array_equal(first, second)


def test_a_patient_with_most_of_the_slides_is_trained_on():
    patients = np.repeat(range(5), [34, 6, 6, 6, 6])
    assert [hold_out(np.arange(58) % 2, patients, 0.2, seed).sum() for seed in range(9)] == [12] * 9
