"""Classes and patients as folders and file names give them."""

import csv
from itertools import product

import pytest
from drawings import field, write_photo
from test_cohort import touch

import napari_histograph as hg
from napari_histograph.cohort.checked import check_cohort
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.errors import CohortError
from napari_histograph.progress import Progress
from napari_histograph.settings import CohortSettings, Settings


def read(folder, *levels, **options):
    """A slide with a name of its own for each way through the levels of folders."""
    touch(folder, *("/".join([*path, f"{n}.png"]) for n, path in enumerate(product(*levels))))
    return read_cohort(folder, None, CohortSettings(**options))


def groups(cohort):
    return len({case.group for case in cohort.records} - {None})


@pytest.mark.parametrize(
    "folders",
    [
        ["40X", "100X", "200X", "400X"],
        [f"2024-03-{day:02}" for day in range(1, 20)],
        [f"scan-day-{day}" for day in range(12)],
        ["Leeds", "Boston", "Pune"],
        ["train", "test"],
        ["images"],
    ],
)
def test_days_magnifications_and_sites_are_not_patients_unless_asked(tmp_path, folders):
    cohort = read(tmp_path, "ab", folders * 3)
    assert (cohort.patients(), groups(cohort)) == (None, 0)
    assert "--patients subfolders" in cohort.notes[0]
    assert read(tmp_path, patients="subfolders").patients() == len(folders)


@pytest.mark.parametrize("sites", [["Leeds", "Boston", "Pune"], ["site1", "site2", "site3"]])
@pytest.mark.parametrize("prefix", ["p", "14-"])
def test_patients_are_found_below_their_sites(tmp_path, sites, prefix):
    touch(tmp_path, *(f"{'ab'[n % 2]}/{sites[n % 3]}/{prefix}{n % 12}/{n}.png" for n in range(24)))
    for patients in ("auto", "subfolders"):
        assert read_cohort(tmp_path, None, CohortSettings(patients=patients)).patients() == 12


@pytest.mark.parametrize(
    ("patients", "slides"),
    [(["Ames", "Birk", "Chen"], 1), (["p1", "p2", "p3"], 9), (list(map(str, range(12))), 15)],
)
def test_matched_tumour_and_normal_of_each_patient_are_one_patients(tmp_path, patients, slides):
    assert read(tmp_path, ["normal", "tumour"], patients * slides).patients() == len(patients)


@pytest.mark.parametrize("form", ["site1_p0{}", "K{}_tiles", "lab_100{}", "2001837{}", "S21-40{}"])
def test_a_patients_folder_may_be_named_after_more_than_the_patient(tmp_path, form):
    assert read(tmp_path, "ab", [form.format(n) for n in range(5)]).patients() == 5


def test_folders_that_could_be_sites_or_patients_are_kept_whole_and_not_called_patients(tmp_path):
    cohort = read(tmp_path, "ab", ["Ames", "Birk", "Chen", "Diaz"] * 5)
    assert (cohort.patients(), groups(cohort)) == (None, 4)


def test_folders_that_split_the_patients_of_the_file_names_are_not_patients(tmp_path):
    names = (
        f"{'ab'[p % 2]}/{'ab'[p % 2]}{'xyz'[n]}/K{p}_{n}.png" for p in range(8) for n in range(3)
    )
    cohort = read_cohort(touch(tmp_path, *names), None, CohortSettings())
    assert (cohort.patients(), groups(cohort)) == (None, 8)


@pytest.mark.parametrize(
    "form",
    [
        "{p}_{n}",
        "K{p}{letter}",
        "{label}_{p}_{n}",
        "{name}-{n}",
        "S2{year}-1{p}47-A{n}",
        "TCGA-A{year}-00A{p}-01Z-00-DX{n}",
        "patient_00{p}_node_{n}",
        "img{p}{n}_case{p}",
        "2024_{p}_{n}",
        "batch{year}_{p}_{n}",
        "{n}0x_88120{p}",
    ],
)
def test_a_patient_that_file_names_repeat_is_offered_and_kept_together(tmp_path, form):
    people = ["ames", "birk", "chen", "diaz", "egan", "fox", "gray", "hill"]
    truth = {}
    for p, n in product(range(8), range(3)):
        facts = {"label": "ab"[p % 2], "letter": "ABC"[n], "name": people[p], "year": p // 2}
        truth[f"{'ab'[p % 2]}/{form.format(p=p, n=n, **facts)}.png"] = p
    cohort = read_cohort(touch(tmp_path, *truth), None, CohortSettings())
    pairs = {(case.group, truth[f"{case.label}/{case.slide.name}"]) for case in cohort.records}
    assert (cohort.patients(), groups(cohort), len(pairs)) == (None, 8, 8)
    confirmed = CohortSettings(patient_pattern=cohort.likely_pattern)
    assert read_cohort(tmp_path, None, confirmed).patients() == 8
    assert groups(read_cohort(tmp_path, None, CohortSettings(patients="none"))) == 0


@pytest.mark.parametrize(
    "form",
    [
        "{n}",
        "{label}_{n:03}",
        "IMG_{n}_HE",
        "S2{year}-{number}",
        "{year}a{number}f7aaab2800f6170c",
        "2023-01-1{year} 09.{n}.{number}",
    ],
)
def test_names_that_repeat_no_patient_are_left_alone(tmp_path, form):
    facts = (
        {"n": n, "label": label, "year": n % 5, "number": 4000 + 2 * n + (label == "a")}
        for label, n in product("ab", range(20))
    )
    touch(tmp_path, *(f"{each['label']}/{form.format(**each)}.png" for each in facts))
    cohort = read_cohort(tmp_path, None, CohortSettings())
    assert (cohort.likely_pattern, groups(cohort)) == (None, 0)


@pytest.mark.parametrize(
    ("folder", "sheet"),
    [
        ("breakhis", "breakhis-subtype"),
        *((name, name) for name in ("ucsb", "ebhi", "colon-tiles", "gastric-srs")),
    ],
)
def test_no_patient_of_a_public_set_is_split_for_want_of_its_sheet(shared, tmp_path, folder, sheet):
    with (shared / f"data/{sheet}.csv").open() as file:
        rows = list(csv.DictReader(file))
    truth = {shared / "data" / folder / row["slide"]: row["patient"] for row in rows}
    bare = "".join(f"{row['slide']},{row['label']}\n" for row in rows)
    (tmp_path / "s.csv").write_text("slide,label\n" + bare)
    cohort = read_cohort(tmp_path / "s.csv", shared / "data" / folder, CohortSettings())
    patients = len(set(truth.values()))
    assert len({(truth[case.slide], case.group) for case in cohort.records}) == patients
    assert len({(case.label, case.group) for case in cohort.records}) >= patients


def test_the_check_offers_the_pattern_and_the_split_follows_it(tmp_path):
    for n in range(8):
        write_photo(tmp_path / f"{'ab'[n // 4]}/K{n // 2}_{n}.png", field(224, seed=n))
    found = hg.check(tmp_path)
    assert found.patients is None
    assert f"--patient-pattern '{found.likely_pattern}'" in found.notes[-1]
    together = check_cohort(tmp_path, None, Settings(), Progress()).groups
    assert (together[::2], len(set(together))) == (together[1::2], 4)


@pytest.mark.parametrize(
    ("top", "message"),
    [
        (["train", "test"], r"\(test, train\) are parts of a split"),
        (["Training_set", "Val"], "parts of a split"),
        (["train"], "parts of a split"),
        (["fold0", "fold1"], "parts of a split"),
        (["normal", "tumour", "test"], "parts of a split"),
        (["Leeds", "Pune"], r"classes \(normal, tumour\) lie one level too deep"),
    ],
)
def test_folders_above_the_classes_are_not_classes(tmp_path, top, message):
    with pytest.raises(CohortError, match=message):
        read(tmp_path, top, ["normal", "tumour"])


def test_test_beside_control_is_a_class(tmp_path):
    assert read(tmp_path, ["control", "test"]).classes == {"control": 1, "test": 1}


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("link", ["latest", "zlatest", "normal/latest"])
def test_a_link_to_a_class_is_no_class(tmp_path, link, outside):
    root = touch(tmp_path / "c", "normal/1.png")
    if outside:
        (root / "tumour").symlink_to(touch(tmp_path / "disk", "2.png"))
    else:
        touch(root, "tumour/2.png")
    (root / link).symlink_to(root / "tumour")
    assert read_cohort(root, None, CohortSettings()).classes == {"normal": 1, "tumour": 1}


def test_two_links_to_one_folder_elsewhere_are_refused(tmp_path):
    root = touch(tmp_path / "c", "normal/1.png")
    for link in ("latest", "tumour"):
        (root / link).symlink_to(touch(tmp_path / "tumour", "2.png"))
    with pytest.raises(CohortError, match="latest and tumour are links to one folder"):
        read_cohort(root, None, CohortSettings())
