"""Annotation files as other programs really write them."""

import gzip
import json
import zipfile

import numpy as np
import pytest
from test_annotations import HOLE, SQUARE, TUMOUR, feature, read, region

import napari_histograph as hg
from napari_histograph.annotations import reading
from napari_histograph.errors import AnnotationError


def areas(annotations):
    return [(found.label, round(found.shape.area)) for found in annotations]


def layers(*named):
    drawn = (
        f'<Annotation Id="{n}" Name="{name}"><Regions>{"".join(regions)}</Regions></Annotation>'
        for n, (name, regions) in enumerate(named, 1)
    )
    return f"<Annotations>{''.join(drawn)}</Annotations>"


def arc(first, last, centre=2000):
    turns = np.radians(np.linspace(first, last, 60))
    return centre + 1000 * np.stack([np.cos(turns), np.sin(turns)], axis=1)


CIRCLE = pytest.approx(np.pi * 1000**2, rel=2e-3)
SAMPLES = {
    "class-for-each-region.xml": [
        (label, 10_000) for label in ("Invasive carcinoma", "Benign", "In situ carcinoma")
    ],
    "negative-layer.xml": [("Tumour", 10_000), ("Necrosis", 2500)],
    "three-strokes.xml": [("T", CIRCLE)],
    "children.geojson": [("Tissue", 250_000), ("Tumor", 10_000), ("Necrosis", 10_000)],
    "class-as-text.geojson": [("Tumor", 10_000)],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_gives_its_classes_and_areas(shared, name):
    assert areas(hg.read_annotations(shared / "faults/annotations" / name)) == SAMPLES[name]


@pytest.mark.parametrize(
    ("layer", "labels"),
    [
        ("", ["Benign", "In situ", "Layer 1"]),
        ("Layer 7", ["Benign", "In situ", "Layer 7"]),
        ("Tumour", ["Tumour"] * 3),
    ],
)
def test_regions_give_their_own_class_where_their_layer_has_none(tmp_path, layer, labels):
    attribute = '<Attributes><Attribute Name="1" Value="Benign"/></Attributes><Vertices>'
    plain = region(SQUARE)
    regions = plain.replace("<Vertices>", attribute), plain.replace("Type", 'Text="In situ" Type')
    found = read(tmp_path, layers((layer, [*regions, plain])), "a.xml")
    assert [each.label for each in found] == labels


@pytest.mark.parametrize(("name", "label"), [("Fat", "Fat"), ("Tumour", "Tumour (negative)")])
def test_a_negative_region_that_cuts_nothing_is_kept_but_not_as_its_opposite(tmp_path, name, label):
    text = layers(("Tumour", [region(SQUARE)]), (name, [region(HOLE, negative=1)]))
    assert areas(read(tmp_path, text, "a.xml")) == [("Tumour", 10_000), (label, 400)]


@pytest.mark.parametrize(
    "arcs",
    [
        [(0, 119), (120, 239), (240, 359)],
        [(180, 269), (0, 89), (179, 90), (270, 360)],
        [(0, 180), (360, 180)],
    ],
)
def test_strokes_whose_ends_meet_are_one_outline_in_any_order_and_direction(tmp_path, arcs):
    text = layers(("T", [region(arc(*ends)) for ends in arcs]))
    assert areas(read(tmp_path, text, "a.xml")) == [("T", CIRCLE)]


def test_negative_strokes_are_joined_before_they_cut(tmp_path):
    halves = [region(arc(at, at + 180), negative=1) for at in (0, 180)]
    text = layers(("T", [region(np.array(SQUARE) * 40), *halves]))
    (found,) = read(tmp_path, text, "a.xml")
    assert 4000**2 - found.shape.area == CIRCLE


@pytest.mark.parametrize(
    "named",
    [
        [("T", [region(arc(0, 175)), region(arc(180, 355))])],
        [("T", [region(arc(0, 180))]), ("U", [region(arc(180, 360))])],
        [("T", [region(SQUARE), region(-np.array(SQUARE))])],
        [("T", [region(SQUARE[:-1]), region(np.array(SQUARE[:-1]) + np.array([0, 100]))])],
    ],
    ids=["far apart", "two layers", "closed", "polygons without their last side"],
)
def test_other_outlines_stay_apart(tmp_path, named):
    assert len(read(tmp_path, layers(*named), "a.xml")) == 2


@pytest.mark.parametrize("name", ["a.xml", "a.annotations"])
def test_halo_is_read_under_either_extension(tmp_path, name):
    regions = [
        region(SQUARE, "Polygon"),
        region(HOLE[::2][:2], "Rectangle", negative=1),
        region([[200, 0], [300, 40]], "Ellipse"),
        region([[0, 0], [30, 40], [90, 0]], "Ruler"),
    ]
    found = read(tmp_path, layers(("Tumor", regions)).replace("<Vertex ", "<V "), name)
    assert areas(found) == [("Tumor", 9600), ("Tumor", 3141), ("Tumor", 0)]


def test_outlines_in_an_unknown_layout_are_refused_and_not_read_as_none(tmp_path):
    with pytest.raises(AnnotationError, match="XML of another kind"):
        read(tmp_path, layers(("T", [region(SQUARE)])).replace("<Vertex ", "<P "), "a.xml")
    assert read(tmp_path, layers(("T", [])), "a.xml") == []


@pytest.mark.parametrize(
    ("kind", "label"),
    [
        ({"name": "Positive", "parentClass": {"name": "Tumor"}}, "Tumor: Positive"),
        ({"name": "1+", "parentClass": {"name": "B", "parentClass": {"name": "A"}}}, "A: B: 1+"),
        ({"names": ["Tumor", "Positive"]}, "Tumor: Positive"),
        ('{ "names": [ "Tumor", "Positive" ] }', "Tumor: Positive"),
        ("{'name': 'Tumor', 'color': [200, 0, 0]}", "Tumor"),
        ("[unsure]", "[unsure]"),
        ("[1]", "[1]"),
    ],
)
def test_each_form_of_a_qupath_class(tmp_path, kind, label):
    assert areas(read(tmp_path, feature([SQUARE], classification=kind))) == [(label, 10_000)]


@pytest.mark.parametrize("geometry", [{}, None])
def test_qupaths_root_gives_all_the_objects_below_it(tmp_path, geometry):
    parent = feature([SQUARE], classification="Tissue", childObjects=[TUMOUR])
    root = {"type": "Feature", "geometry": geometry, "properties": {"childObjects": [parent]}}
    assert areas(read(tmp_path, [root])) == [("Tissue", 10_000), ("Tümör", 9600)]


def packed(path, content, names=("a.geojson", "__MACOSX/._a.geojson")):
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(content))
        return path
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.geojson.gz"])
def test_a_packed_file_is_read_unless_it_is_cut_short_or_too_large(tmp_path, monkeypatch, name):
    path = packed(tmp_path / name, json.dumps(TUMOUR).encode() + b" " * 2000)
    assert areas(hg.read_annotations(path)) == [("Tümör", 9600)]
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    with pytest.raises(AnnotationError, match="is over 200 MB"):
        hg.read_annotations(path)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(AnnotationError, match=f"{name}: is not QuPath"):
        hg.read_annotations(path)


def test_no_file_is_picked_from_a_zip_of_several(tmp_path):
    with pytest.raises(AnnotationError, match="holds 2 files"):
        hg.read_annotations(packed(tmp_path / "a.zip", b"[]", ["a.geojson", "b.geojson"]))


@pytest.mark.parametrize(
    ("label", "encoding", "header"),
    [
        ("±≥β3腫", "utf-8", ""),
        ("≥5", "utf-8", '<?xml version="1.0" encoding="utf-8"?>'),
        ("Tümör ñ 5 µm", "cp1252", ""),
        ("浸润癌", "gbk", '<?xml version="1.0" encoding="GBK"?>'),
        ("Опухоль", "utf-16", '<?xml version="1.0" encoding="utf-16"?>'),
    ],
)
def test_a_class_keeps_its_letters(tmp_path, label, encoding, header):
    text = header + layers((label, [region(SQUARE)]))
    assert areas(read(tmp_path, text, "a.xml", encoding=encoding)) == [(label, 10_000)]
