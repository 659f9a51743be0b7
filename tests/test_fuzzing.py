"""Seeded damage to sheets, models and results gives our own errors, or the right thing."""

import io
import json
import random
import shutil
import zipfile
from collections import Counter

import openpyxl
import pytest

import napari_histograph as hg
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.errors import CohortError, ModelError, StorageError
from napari_histograph.files.identity import checksum, digest
from napari_histograph.methods.classifier import Classifier
from napari_histograph.settings import CohortSettings, Runtime

ROWS = [
    ["slide", "label", "patient", "mpp"],
    *([f"{n}.png", "ab"[n % 2], n, 0.5] for n in range(6)),
]
PIECES = [b'"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff", b"../", b"/", b"<", b"9" * 5000]
PIECES += [b"[" * 5000, b"x" * 200_000, b"\xe2\x80\xae", b"-1", b"1e999", b"NaN", b"label", b"."]
ODD = [None, -1, 0, 1e308, 10**30, "", "x", "\ud800", [], [[]], {}, True, float("nan"), ["a", "a"]]


def mangled(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        length = rng.choice([0, 0, 1, 1, 8, len(data) // 3])
        data[at : at + length] = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES)])
    return bytes(data)


def mangled_workbook(data, rng):
    if rng.random() < 0.3:
        return mangled(data, rng)
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as clean, zipfile.ZipFile(out, "w") as dirty:
        chosen = rng.choice([*clean.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
        for name in clean.namelist():
            part = clean.read(name)
            dirty.writestr(name, mangled(part, rng) if name == chosen else part)
    return out.getvalue()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("suffix", "rounds"), [(".csv", 500), (".xlsx", 200)])
def test_a_mangled_sheet_is_read_or_refused_by_name(tmp_path, suffix, rounds):
    sheet, book, outcomes = tmp_path / f"s{suffix}", openpyxl.Workbook(), Counter()
    for row in ROWS:
        (tmp_path / row[0]).touch()
        book.active.append(row)
    book.save(packed := io.BytesIO())
    text = "\n".join(",".join(map(str, row)) for row in ROWS).encode()
    for seed in range(rounds):
        rng = random.Random(seed)
        sheet.write_bytes(
            mangled(text, rng) if suffix == ".csv" else mangled_workbook(packed.getvalue(), rng)
        )
        try:
            cohort = read_cohort(sheet, None, CohortSettings())
            outcomes[all(case.slide.is_file() and case.label for case in cohort.records)] += 1
        except CohortError as error:
            outcomes["refused" if str(tmp_path) in str(error) else str(error)] += 1
    assert set(outcomes) == {True, "refused"}


@pytest.fixture(params=["model", "voting_model"])
def copied(request, tmp_path):
    return shutil.copytree(request.getfixturevalue(request.param), tmp_path / "mine")


def outcome(folder):
    try:
        return Classifier(folder, Runtime()).identity
    except ModelError as error:
        return "refused" if str(folder) in str(error) else str(error)


@pytest.mark.slow
def test_a_mangled_model_is_refused_or_is_still_the_same_model(copied):
    allowed = {outcome(copied), "refused"}
    for path, rounds in (copied / "model.json", 600), (copied / "weights.safetensors", 40):
        clean = path.read_bytes()
        for seed in range(rounds):
            path.write_bytes(mangled(clean, random.Random(seed)))
            assert outcome(copied) in allowed, seed
        path.write_bytes(clean)


def reseal(folder, card):
    card = {key: value for key, value in card.items() if key != "seal"}
    card["checksum"] = checksum(folder / "weights.safetensors")
    (folder / "model.json").write_text(json.dumps(card | {"seal": digest(card)}))


@pytest.mark.slow
def test_a_model_that_was_made_wrong_on_purpose_gives_only_our_errors(copied):
    clean, outcomes = (copied / "model.json").read_text(), Counter()
    for seed in range(300):
        rng, card = random.Random(seed), json.loads(clean)
        part = rng.choice([card, card["settings"], card["settings"], card["facts"]])
        part[rng.choice(sorted(part))] = rng.choice(ODD)
        reseal(copied, card)
        outcomes[outcome(copied)] += 1
    assert outcomes.pop("refused") > 200
    assert [found for found in outcomes if len(found) != 32] == []


def test_weights_that_are_a_pickle_are_not_run(copied):
    payload = f"cos\nmkdir\n(V{copied / 'ran'}\ntR.".encode()
    (copied / "weights.safetensors").write_bytes(payload)
    reseal(copied, json.loads((copied / "model.json").read_text()))
    assert outcome(copied) == "refused"
    assert not (copied / "ran").exists()


def test_a_mangled_result_is_refused_or_is_still_the_same_result(model, slide, tmp_path):
    call = hg.predict(model, slide, tmp_path).calls["biopsy"]
    for path in (tmp_path / "biopsy/result.json", tmp_path / "biopsy/layers.npz"):
        clean, refused = path.read_bytes(), 0
        for seed in range(200):
            path.write_bytes(mangled(clean, random.Random(seed)))
            try:
                assert hg.load_result(path.parent).call == call
            except StorageError:
                refused += 1
        path.write_bytes(clean)
        assert refused > 150
