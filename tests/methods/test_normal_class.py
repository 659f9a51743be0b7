"""Which class means that nothing was found, and that no call depends on what it is named."""

import numpy as np
import pytest
from drawings import field, write_bags, write_tiff

import napari_histograph as hg
from napari_histograph.models.card import read_card
from napari_histograph.models.normal_class import find_normal_class


@pytest.mark.parametrize(
    "classes",
    [
        ("no tumour", "benign", "malignant"),
        ("Non-Neoplastic", "adenoma", "carcinoma"),
        ("tumor_free", "metastasis"),
        ("Healthy", "IBD"),
        ("normal mucosa", "benign"),
        ("benign", "malignant"),
        ("0", "1"),
    ],
    ids=str,
)
def test_a_name_that_leaves_no_doubt_decides(classes):
    assert find_normal_class(classes[::-1], None, lambda: 0).label == classes[0]


@pytest.mark.parametrize(
    ("classes", "from_slides", "expected"),
    [
        (("WNL", "benign", "malignant"), 0, "WNL"),
        (("ductal", "benign", "lobular"), None, "benign"),
        (("negative", "normal", "tumour"), 0, "negative"),
        (("abnormal", "nodular"), None, None),
    ],
)
def test_otherwise_the_slides_do(classes, from_slides, expected):
    assert find_normal_class(classes, None, lambda: from_slides).label == expected


def trained_under(names, slides, folder, **options):
    """A model of slides whose classes go round `names`, with a sheet sorted by class."""
    rows = sorted(f"{names[n % len(names)]},{path}" for n, path in enumerate(slides))
    folder.mkdir()
    (folder / "labels.csv").write_text("\n".join(["label,slide", *rows]))
    return hg.train(folder / "labels.csv", folder / "model", **options)


def said(trained, slides, names):
    calls = [hg.classify(trained.folder, path).call for path in slides]
    chances = np.array([[call.by_class[name] for name in names] for call in calls])
    return [names.index(call.prediction) for call in calls], chances, calls[0].normal


@pytest.mark.slow
@pytest.mark.parametrize("method", ["diffpool", "attention", "rmdl"])
def test_renaming_three_classes_changes_no_call(tmp_path, method):
    slides = write_bags(tmp_path, [0, 1, 2] * 10, focus=3)
    outcomes = [
        said(
            trained_under(names, slides[:24], tmp_path / names[0], method=method, epochs=2),
            slides[24:],
            names,
        )
        for names in (("normal", "benign", "malignant"), ("z", "benign", "y"))
    ]
    (calls, chances, normal), (other_calls, other_chances, other_normal) = outcomes
    assert (normal, other_normal) == ("normal", "z")
    assert calls == other_calls
    assert chances == pytest.approx(other_chances, abs=1e-6)
    assert method != "diffpool" or calls == [0, 1, 2] * 2


def test_subtypes_have_no_normal_class(tmp_path):
    slides = write_bags(tmp_path, [1, 2] * 12, focus=20)
    assert trained_under(("LUAD", "LUSC"), slides, tmp_path / "a", epochs=1).card.normal is None


@pytest.mark.slow
def test_tiles_look_for_a_focus_under_any_names(tmp_path):
    slides = []
    for number in range(16):
        pixels = field(448, seed=number)
        if number % 2:
            pixels[:224, 224:] = field(224, tumour=True, seed=100 + number)
        slides.append(write_tiff(tmp_path / f"{number}.tif", pixels, 0.5))
    options = {
        "preset": "compact",
        "patch_size": 224,
        "tile_size": 32,
        "epochs": 3,
    }
    (calls, chances, _), (other_calls, other_chances, normal) = (
        said(trained_under(names, slides[:12], tmp_path / names[0], **options), slides[12:], names)
        for names in (("normal", "tumour"), ("z", "y"))
    )
    assert (calls, normal) == (other_calls, "z")
    assert read_card(tmp_path / "z/model").facts.normal_class == "z"
    assert chances == pytest.approx(other_chances, abs=1e-6)


def test_the_class_that_was_set_is_the_models_own_everywhere(tmp_path):
    slides = write_bags(tmp_path, [0, 1] * 6, focus=20)
    options = {"normal_class": "Well", "epochs": 1, "ensemble": False}
    trained = trained_under(("well", "benign"), slides, tmp_path / "a", **options)
    call = hg.classify(trained.folder, slides[0]).call
    assert (call.prediction, call.normal, call.finding) == ("well", "well", "benign")
    assert "Normal class: well (as set)." in call.about
