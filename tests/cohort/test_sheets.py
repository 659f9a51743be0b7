"""Label sheets as they come from hospitals, spreadsheets and public sets."""

import csv
import json

import openpyxl
import pytest
import xlwt
from drawings import field, write_photo
from test_cohort import touch
from typer.testing import CliRunner

import napari_histograph as hg
from napari_histograph.cli.main import app
from napari_histograph.cohort.names import spelling_key
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.cohort.roster import read_roster
from napari_histograph.errors import CohortError
from napari_histograph.settings import CohortSettings, Settings, resolve

UUID = "90f67fdf-dff9-46ca-af71-0978d7c221ba"


@pytest.fixture
def read(tmp_path):
    def read(text, files=None, encoding="utf-8", **options):
        touch(tmp_path, *(files or [f"s{n}.png" for n in range(8)]))
        (tmp_path / "s.csv").write_bytes(text.encode(encoding))
        return read_cohort(tmp_path / "s.csv", None, CohortSettings(**options))

    return read


def columns(**cells):
    rows = zip(*([name, *values] for name, values in cells.items()), strict=True)
    slides = ["slide", *(f"s{n}" for n in range(8))]
    return "\n".join(";".join([slide, *row]) for slide, row in zip(slides, rows, strict=False))


def published(shared, name, **options):
    folder = shared / "faults/sheets"
    return read_cohort(folder / name, folder / "slides", CohortSettings(**options))


@pytest.mark.parametrize(
    ("name", "classes", "patients"),
    [
        ("na.csv", {"MSI-H": 3, "MSS": 3}, 6),
        ("tcga-blanks.csv", {"Negative": 2, "Positive": 2}, 4),
        ("floats.csv", {"0": 4, "1": 4}, 8),
        ("two-spellings.csv", {"normal": 4, "tumor": 4}, 8),
        ("patient-ids-as-numbers.csv", {"normal": 4, "tumour": 4}, 4),
        ("mrn.csv", {"normal": 4, "tumour": 4}, 4),
        ("barcode.csv", {"LUAD": 4, "LUSC": 4}, 4),
        ("two-patient-columns.csv", {"benign": 4, "IDC": 4}, 4),
        ("windows-1252.csv", {"bénin": 4, "malin": 4}, 8),
        ("utf-16.txt", {"normal": 4, "tumour": 4}, 8),
        ("macro.xlsm", {"normal": 4, "tumour": 4}, None),
        ("merged-patients.xlsx", {"normal": 4, "tumour": 4}, 4),
    ],
)
def test_a_sample_sheet_gives_its_classes_and_patients(shared, name, classes, patients):
    cohort = published(shared, name)
    assert (list(cohort.classes.items()), cohort.patients()) == (list(classes.items()), patients)
    assert len(cohort.left_out) == 8 - len(cohort.records)


@pytest.mark.parametrize(
    ("name", "headers", "options", "classes"),
    [
        ("camelyon17.csv", "'patient', 'stage'", ("patient", "stage"), ["macro", "negative"]),
        ("panda.csv", "'isup_grade', 'gleason_score'", (None, "ISUP grade"), ["0", "4"]),
    ],
)
def test_a_refusal_lists_the_headers_and_the_options(shared, name, headers, options, classes):
    with pytest.raises(CohortError, match=f"{headers}.*--slide-column, --label-column"):
        published(shared, name)
    cohort = published(shared, name, slide_column=options[0], label_column=options[1])
    assert (list(cohort.classes), cohort.patients()) == (classes, None)


def test_the_check_names_the_columns_that_it_used(shared):
    folder = shared / "faults/sheets"
    found = hg.check(folder / "camelyon16.csv", slides=folder / "slides")
    assert "Columns used: 'image' for the slide, 'class' for the label." in found.summary()


BLANKS = ["NA", "N/A", "n.a.", "#N/A", "?", "--", "'--", "-", "NaN", "<NA>", "NULL", "Unknown"]


@pytest.mark.parametrize("blank", [*BLANKS, "[Not Available]", "not reported", "#REF!"])
def test_a_cell_that_says_missing_is_neither_a_class_nor_a_patient(read, blank):
    cohort = read(columns(label=["a", "b", blank]))
    assert cohort.classes == {"a": 1, "b": 1}
    assert [str(each) for each in cohort.left_out] == ["s2: has no label (row 4)."]
    with pytest.raises(CohortError, match=r"s2\.png: has no patient.*missing for 2 of 4"):
        read(columns(label="abab", patient=["p", "q", blank, blank]))


@pytest.mark.parametrize(
    "labels", [["+", "-"], ["mild", "none"], ["ER+", "ER-", "ER"], ["1-2", "12", "1.2", "-1", "1"]]
)
def test_classes_that_only_look_blank_or_alike_are_kept(read, labels):
    assert set(read(columns(label=labels)).classes) == set(labels)


@pytest.mark.parametrize(
    "names",
    [
        ("Non-tumour", "non_tumor", "nontumor"),
        ("leukaemia", "Leukemia"),
        ("keratinising", "keratinizing"),
        ("1", "1.0", "1,0", "01"),
        ("Grade 1", "grade1"),
    ],
)
def test_spellings_of_one_class_are_one(names):
    assert len(set(map(spelling_key, names))) == 1


@pytest.mark.parametrize(
    ("cells", "used"),
    [
        ({"Patient": "12345678", "case_submitter_id": "aabbccdd"}, "case_submitter_id"),
        ({"Case ID": "12345678", "Medical record no.": "aabbccdd"}, "Medical record no."),
        ({"MRN": "aabbccdd", "Case": "12312312"}, "MRN"),
        ({"Subject": "aabbccdd", "Case": "yyyynnnn"}, "Subject"),
        ({"patient": [""] * 8, "bcr_patient_barcode": "aabbccdd"}, "bcr_patient_barcode"),
    ],
)
def test_of_two_patient_columns_the_one_that_holds_the_other_is_used(read, cells, used):
    cohort = read(columns(label="xxxxyyyy", **cells))
    assert (cohort.columns["patient"], cohort.patients()) == (used, 4)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["lesão", "cáncer"]),
        ("cp1252", ["gutartig", "bösartig"]),
        ("utf-16", ["bénin", "malin"]),
        ("gbk", ["良性", "恶性"]),
        ("cp932", ["良性", "悪性"]),
        ("cp1251", ["норма", "опухоль"]),
    ],
)
def test_text_is_read_as_excel_saves_it(read, encoding, labels):
    assert set(read(columns(label=labels * 4), encoding=encoding).classes) == set(labels)


def test_a_workbooks_numbers_merged_cells_and_hidden_tabs(tmp_path):
    book = openpyxl.Workbook()
    for tab in (book.active, book.create_sheet()):
        for row in (["Study"], [None, "slide", "label", "MRN"], [1, 1, 0, 10**15], [2, 2, 1.0]):
            tab.append(row)
        tab.merge_cells("D3:D4")
    tab.sheet_state = "hidden"
    book.save(touch(tmp_path, "0001.png", "0002.png") / "s.xlsm")
    records = read_cohort(tmp_path / "s.xlsm", None, CohortSettings()).records
    assert [(case.label, case.patient) for case in records] == [(n, str(10**15)) for n in "01"]


def test_an_xls_workbook_is_read(tmp_path):
    book = xlwt.Workbook()
    tab = book.add_sheet("cohort")
    for number, row in enumerate([["slide", "label"], ["a", "bénin"], ["b", 1]]):
        for column, cell in enumerate(row):
            tab.write(number, column, cell)
    tab.write(0, 2, "patient")
    tab.write_merge(1, 2, 2, 2, "p")
    book.save(touch(tmp_path, "a.png", "b.png") / "s.xls")
    records = read_cohort(tmp_path / "s.xls", None, CohortSettings()).records
    assert [(case.label, case.patient) for case in records] == [("bénin", "p"), ("1", "p")]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("1", "0001.jpg"),
        ("1.0", "a/0001.jpg"),
        ("a/1.jpg", "a/0001.jpg"),
        ("0001", "1.jpg"),
        ("1.svs", "0001.h5"),
        ("TCGA-05-4250-01Z-00-DX1", f"TCGA-05-4250-01Z-00-DX1.{UUID}.svs"),
        ("TCGA-05-4250-01Z-00-DX1.svs", f"TCGA-05-4250-01Z-00-DX1.{UUID}.h5"),
        ("TCGA-05-4250", f"TCGA-05-4250-01Z-00-DX1.{UUID}.svs"),
        (f"TCGA-05-4250-01Z-00-DX1.{UUID}.svs", "TCGA-05-4250-01Z-00-DX1.svs"),
    ],
)
def test_a_shortened_name_finds_the_one_file_that_fits(read, tmp_path, name, file):
    (case,) = read(f"slide,label\n{name},a", [file, "10" + file[file.rindex(".") :]]).records
    assert case.slide == tmp_path / file


def test_a_shortened_name_never_takes_a_file_that_may_be_anothers(read):
    files = ["01.png", "001.png", "02.png", f"x.{UUID}.png"]
    with pytest.raises(CohortError, match="'1' could be"):
        read("slide,label\n1,a", files)
    cohort = read(f"slide,label\n02,a\n2,b\nx.{UUID.replace('9', '8')},b", files)
    assert ([case.slide.name for case in cohort.records], len(cohort.left_out)) == (["02.png"], 2)


def test_a_total_or_a_code_fence_is_no_slide(read):
    cohort = read("```csv\nslide,label,n\ns0,a,1\ns1,b,1\nTotal,,2\n```")
    assert (cohort.classes, cohort.left_out) == ({"a": 1, "b": 1}, [])


def test_a_keyword_may_be_in_any_case_but_a_users_text_is_kept(tmp_path):
    (tmp_path / "c.toml").write_text('preset = "Compact"\nlabel_column = "ER"')
    found = resolve(Settings, tmp_path / "c.toml", stain="Macenko")
    assert (found.method, found.stain, found.label_column) == ("hcgcn", "macenko", "ER")


def test_slides_that_the_sheet_omits_are_counted(read):
    (note,) = read(columns(label=["a", "b", "NA"])).notes
    assert note.endswith("does not list: 5, such as s3.png.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_column": "grade"}, "no column 'grade'. Its header row has 'slide', 'label'"),
        ({"patient_column": "grade"}, "no column 'grade'"),
        ({"patient_column": "who"}, "has no patient in the column 'who'"),
        ({"label_column": "slide"}, "both the slide and the label"),
    ],
)
def test_a_column_that_cannot_serve_is_refused(read, options, message):
    with pytest.raises(CohortError, match=message):
        read(columns(label="ab", who=["", ""]), **options)


def test_columns_are_chosen_by_command_keyword_and_settings_file(tmp_path):
    for name, numbers in (("own", range(4)), ("outside", range(4, 8))):
        for number in numbers:
            write_photo(tmp_path / f"{number}.png", field(224, seed=number))
        rows = "".join(f"{n},x,{n % 2}{'.0' * (n > 3)},w{n}\n" for n in numbers)
        (tmp_path / f"{name}.csv").write_text("scan,label,ER,who\n" + rows)
    own, config = tmp_path / "own.csv", tmp_path / "columns.toml"
    options = {"slide_column": "scan", "label_column": "er", "patient_column": "who"}
    config.write_text("".join(f'{key} = "{value}"\n' for key, value in options.items()))
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    checked = json.loads(CliRunner().invoke(app, ["check", str(own), "--json", *flags]).stdout)
    assert checked["columns"] == {"slide": "scan", "label": "ER", "patient": "who"}
    trained = hg.train(own, tmp_path / "m", config=config, epochs=1, encoder="texture")
    assert trained.card.classes == ("0", "1")
    tested = hg.evaluate(tmp_path / "outside.csv", tmp_path / "e", model=trained.folder, **options)
    assert [(each.label, each.patient) for each in tested.records] == [
        (str(n % 2), f"w{n}") for n in range(4, 8)
    ]
    with pytest.raises(CohortError, match="is a folder, so it has no columns"):
        hg.check(tmp_path, label_column="ER")


def test_tcgas_clinical_table_labels_its_slides_as_published(shared, tmp_path):
    with (shared / "data/tcga/stomach-msi.csv").open() as file:
        rows = list({row["patient"]: row for row in csv.DictReader(file)}.values())[:40]
    touch(tmp_path, *(f"{row['slide']}.svs" for row in rows))
    options = CohortSettings(slide_column="bcr_patient_barcode", label_column="MSI Status")
    records = read_cohort(shared / "data/tcga/clinical.csv", tmp_path, options).records
    assert {case.slide.stem: case.label == "MSI-H" for case in records} == {
        row["slide"]: row["label"] == "MSI-H" for row in rows
    }


def roster(folder, text):
    touch(folder, "a.png", "b.png")
    (folder / "s.csv").write_text(text)
    found = read_roster(folder / "s.csv", CohortSettings())
    return {slide.name: patient for slide, patient in found.items()}


def test_two_unlabelled_sheets_pasted_together_list_only_their_slides(tmp_path):
    text = "slide,patient\na,p1\nslide,patient\nb,p2\na,P1\n"
    assert roster(tmp_path, text) == {"a.png": "p1", "b.png": "p2"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,patient\na,p1\n", r"Its header row has 'name', 'patient'\. "),
        ("slide,site,patient\nb,,p2\n" + "\n" * 20 + "a,skin, left,p1\n", "row 23 has more cells"),
        ("slide,patient\na,p1\na.png,p2\n", "row 3 lists 'a.png' again, with another patient"),
    ],
)
def test_a_sheet_of_slides_to_classify_is_refused_as_a_label_sheet_would_be(tmp_path, text, cause):
    with pytest.raises(CohortError, match=cause):
        roster(tmp_path, text)
