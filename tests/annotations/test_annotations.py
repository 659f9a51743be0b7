import json
import random
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from test_fuzzing import mangled

import napari_histograph as hg
from napari_histograph.annotations.annotation import Annotation, cover, through, valid
from napari_histograph.errors import AnnotationError

SQUARE = [[0, 0], [100, 0], [100, 100], [0, 100], [0, 0]]
HOLE = [[20, 20], [20, 40], [40, 40], [40, 20], [20, 20]]


def shoelace(points):
    x, y = np.array(points, float).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def drawn_area(path):
    """From the file's own numbers, with neither our readers nor shapely."""
    if path.suffix == ".xml":
        owners = [o for o in ElementTree.parse(path).iter() if o.tag in ("Coordinates", "Vertices")]
        return sum(shoelace([[v.get("X"), v.get("Y")] for v in owner]) for owner in owners)
    top = json.loads(path.read_text())
    shapes = [f["geometry"] for f in (top if isinstance(top, list) else top.get("features", [top]))]
    polygons = [
        rings
        for shape in shapes
        for rings in (shape["coordinates"] if "Multi" in shape["type"] else [shape["coordinates"]])
    ]
    return sum(shoelace(outer) - sum(map(shoelace, inner)) for outer, *inner in polygons)


def holes(annotations):
    return [
        int(shapely.get_num_interior_rings(shapely.get_parts(a.shape)).sum()) for a in annotations
    ]


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("asap-polygons.xml", {"benign", "malignant"}),
        ("asap-rectangles.xml", {"benign", "cell", "malignant"}),
        ("imagescope.xml", {"CaP", "Layer 3", "Layer 4"}),
        ("qupath-0.5.geojson", {"I", "UT"}),
        ("qupath-holes.geojson", {"Unclassified"}),
        ("qupath-list.json", {"Invborder", "Tumor"}),
    ],
)
def test_a_real_file_survives_import_export_and_import(shared, tmp_path, name, groups):
    first = hg.read_annotations(path := shared / "data/annotations" / name)
    hg.write_annotations(first, tmp_path / "a.geojson")
    second = hg.read_annotations(tmp_path / "a.geojson")
    assert {a.group for a in second} == groups
    assert [(a.label, a.name, a.colour) for a in second] == [
        (a.label, a.name, a.colour) for a in first
    ]
    assert holes(second) == holes(first)
    assert sum(holes(second)) > 0 or "holes" not in name
    assert sum(a.shape.area for a in second) == pytest.approx(drawn_area(path), rel=1e-3)
    written = json.loads((tmp_path / "a.geojson").read_text(), parse_constant=pytest.fail)
    assert all(shapely.geometry.shape(f["geometry"]).is_valid for f in written["features"])


def feature(rings, **properties):
    geometry = {"type": "Polygon", "coordinates": rings}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def read(tmp_path, content, name="a.geojson", **options):
    text = content if isinstance(content, str) else json.dumps(content)
    (tmp_path / name).write_text(text, encoding=options.pop("encoding", "utf-8"))
    return hg.read_annotations(tmp_path / name, **options)


TUMOUR = feature([SQUARE, HOLE], classification={"name": "Tümör", "color": [200, 0, 0]})
OLD = feature(
    [SQUARE[:-1], HOLE],
    classification={"name": "Tümör", "colorRGB": -3670016},
    measurements=[{"name": "gap", "value": float("nan")}],
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content", [TUMOUR, [OLD], {"type": "FeatureCollection", "features": [TUMOUR]}]
)
def test_each_form_of_geojson_gives_the_same_annotation(tmp_path, content, encoding):
    (found,) = read(tmp_path, content, encoding=encoding)
    assert (found.label, found.colour, found.measurements) == ("Tümör", (200, 0, 0), {})
    assert found.shape.area == 100**2 - 20**2


def test_qupath_counts_from_the_corner_of_the_scan_both_ways(tmp_path):
    (found,) = read(tmp_path, TUMOUR, corner=(500, 70))
    assert found.shape.bounds == (500, 70, 600, 170)
    hg.write_annotations([found], tmp_path / "b.geojson", (500, 70))
    assert hg.read_annotations(tmp_path / "b.geojson")[0].shape.bounds == (0, 0, 100, 100)


def region(points, kind=0, negative=0):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return (
        f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'
    )


IMAGESCOPE = (
    '<Annotations><Annotation Id="1" Name="tumour" LineColor="255"><Regions>'
    + region(HOLE, negative=1)
    + region(SQUARE)
    + region([["25,5", 25], ["30,5", 30]], kind=1)
    + region([[200, 0], [300, 40]], kind=2)
    + region([[0, 0], [30, 40]], kind=4)
    + "</Regions></Annotation></Annotations>"
)


def test_imagescopes_negative_regions_are_holes_and_its_shapes_are_drawn_out(tmp_path):
    square, island, ellipse, ruler = read(tmp_path, IMAGESCOPE, "a.xml")
    assert (square.label, square.colour, square.shape.area) == ("tumour", (255, 0, 0), 9600)
    assert island.shape.bounds == (25.5, 25, 30.5, 30)
    assert ellipse.shape.area == pytest.approx(np.pi * 50 * 20, rel=1e-3)
    assert ruler.shape.length == pytest.approx(50)


def test_an_outline_that_crosses_itself_is_mended_with_both_its_halves(tmp_path):
    (found,) = read(tmp_path, feature([[[0, 0], [100, 100], [100, 0], [0, 100], [0, 0]]]))
    assert (found.shape.is_valid, found.shape.area, found.repaired) == (True, 5000, True)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=12))
def test_any_scribble_becomes_valid_and_stays_where_it_was_drawn(points):
    scribble = through(np.array(points, float).reshape(-1, 2))
    for found in valid([Annotation(scribble)]):
        assert found.shape.is_valid
        assert scribble.convex_hull.buffer(1e-6).covers(found.shape)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.geojson", ""),
        ("a.geojson", '{"name": "package", "version": 1}'),
        ("a.geojson", "[1, 2]"),
        (
            "a.geojson",
            json.dumps(feature([[[0, 0], [1, "NaN"], [2, 2], [0, 0]]])).replace('"NaN"', "NaN"),
        ),
        ("a.xml", "<svg/>"),
        ("a.xml", IMAGESCOPE[:200]),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_malformed_file_is_refused_by_name(tmp_path, name, content):
    with pytest.raises(AnnotationError, match=f"{name}: is not QuPath GeoJSON"):
        read(tmp_path, content, name)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("name", "clean"), [("a.xml", IMAGESCOPE), ("a.json", json.dumps([TUMOUR, OLD]))]
)
def test_a_mangled_file_gives_valid_outlines_or_our_error(tmp_path, name, clean):
    outcomes = set()
    for seed in range(1500):
        (tmp_path / name).write_bytes(mangled(clean.encode(), random.Random(seed)))
        try:
            outcomes.add(all(a.shape.is_valid for a in hg.read_annotations(tmp_path / name)))
        except AnnotationError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_raster_is_covered_where_its_cells_centres_are_inside():
    expected = np.zeros((20, 15), bool)
    expected[:10, :10], expected[2:4, 2:4] = True, False
    assert np.array_equal(
        cover([Annotation(shapely.Polygon(SQUARE, [HOLE]))], (20, 15), 150, 200), expected
    )


def test_annotations_choose_the_tissue_and_go_out_with_the_result(model, slide, tmp_path):
    read(
        tmp_path,
        feature([[[500, 350], [1100, 350], [1100, 950], [500, 950]]], classification="focus"),
    )
    focus, whole = hg.read_annotations(tmp_path / "a.geojson"), hg.classify(model, slide)
    without = hg.rescore(whole, tissue=hg.restrict(whole, exclude=focus))
    inside = hg.rescore(whole, tissue=hg.restrict(whole, include=focus))
    assert (without.call.prediction, inside.call.prediction) == ("normal", "tumour")
    assert (np.abs(inside.grid.centres - (800, 650)) < 300 + 112).all()
    path = hg.export(whole, "geojson", tmp_path / "b.geojson", annotations=tmp_path / "a.geojson")
    assert hg.read_annotations(path)[-1].measurements == {"Area mm^2": pytest.approx(0.09)}


def test_another_slides_annotations_are_refused(slide, tmp_path):
    read(tmp_path, feature([(np.array(SQUARE) + 30_000).tolist()]))
    with pytest.raises(AnnotationError, match="belongs to another slide"):
        hg.export(
            hg.find_patches(slide), "geojson", tmp_path / "b", annotations=tmp_path / "a.geojson"
        )
