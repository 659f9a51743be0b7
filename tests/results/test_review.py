import csv
import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import shapely
from drawings import field, write_cohort, write_photo, write_tiff
from typer.testing import CliRunner

import napari_histograph as hg
from napari_histograph.annotations.annotation import Annotation
from napari_histograph.cli.main import app
from napari_histograph.cohort.reading import read_cohort
from napari_histograph.errors import ModelError, MovedError, SlideError, StorageError
from napari_histograph.methods.tiles.voter import Voter
from napari_histograph.models import similar
from napari_histograph.results import findings, parts
from napari_histograph.results.review import Review
from napari_histograph.results.storage import reviews
from napari_histograph.results.storage.worklist import save_revision
from napari_histograph.settings import CohortSettings
from napari_histograph.slides.tissue.detection import Tissue


@pytest.fixture
def results(model, cohort, tmp_path):
    slides = shutil.copytree(cohort, tmp_path / "disk/slides")
    hg.predict(model, sorted(slides.glob("*/p[0-3]/*")), tmp_path / "work/deep/down/results")
    return tmp_path / "work/deep/down/results"


def test_the_worklist_has_the_most_doubtful_first_and_names_what_it_cannot_read(results):
    margins = [abs(np.subtract(*item.call.probabilities)) for item in hg.worklist(results).items]
    assert (len(set(margins)), margins) == (4, sorted(margins))
    (results / "p1_a/result.json").write_text("{")
    found = hg.worklist(results)
    assert (len(found.items), "p1_a" in found.problems[0]) == (3, True)


def test_decisions_are_all_kept_with_their_time_and_model_and_leave_the_call_alone(results):
    before = {path: path.read_bytes() for path in results.rglob("*") if path.is_file()}
    hg.decide(results / "p0_a", "deferred")
    hg.decide(results / "p0_a", "overridden", " Tumour", note="see level 2")
    hg.decide(results / "p0_a", "noted", note="agreed at the meeting")
    result = hg.reopen(results / "p0_a")
    assert [(d.status, d.label, d.note) for d in result.review.decisions] == [
        ("deferred", None, ""),
        ("overridden", "tumour", "see level 2"),
        ("overridden", "tumour", "agreed at the meeting"),
    ]
    last = result.review.decision
    assert (result.call.prediction, last.prediction, last.model) == (
        "normal",
        "normal",
        result.call.model,
    )
    assert abs(datetime.now(UTC) - last.time).total_seconds() < 600
    assert {path: path.read_bytes() for path in before} == before


def test_a_decision_outlives_another_model_but_not_another_slide(results, voting_model, tmp_path):
    slide = tmp_path / "disk/slides/normal/p0/p0_a.tif"
    hg.decide(results / "p0_a", "accepted")
    reviews.save_annotations(results / "p0_a", hg.info(slide), [Annotation(shapely.Point(5, 5))])
    hg.predict(voting_model, slide, results, overwrite=True)
    assert hg.reopen(results / "p0_a").review.decision.label == "normal"
    assert len(hg.reopen(results / "p0_a").review.annotations) == 1
    hg.predict(voting_model, write_tiff(slide, field(seed=70), 0.5), results, overwrite=True)
    assert hg.reopen(results / "p0_a").review == Review()
    assert len(json.loads((results / "p0_a-earlier/review.json").read_text())["decisions"]) == 1


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), ('{"format_version": 2}', "newer")]
)
def test_decisions_that_cannot_be_read_are_never_replaced(results, tmp_path, text, message):
    hg.decide(results / "p1_a", "accepted")
    (results / "p0_a/review.json").write_text(text)
    with pytest.raises(StorageError, match=message):
        hg.decide(results / "p0_a", "accepted")
    with pytest.raises(StorageError, match=message):
        hg.export(results, "labels", tmp_path / "a.csv")
    assert (results / "p0_a/review.json").read_text() == text


def test_reviewed_labels_are_a_sheet_that_training_takes(results, tmp_path):
    hg.decide(results / "p0_a", "accepted", note='=cmd, "quoted"\nand long')
    hg.decide(results / "p1_a", "overridden", "=1+1")
    hg.decide(results / "p2_a", "deferred")
    command = ["export", str(results), "--format", "labels", "--out", str(results / "labels.csv")]
    assert CliRunner().invoke(app, command).exit_code == 0
    with (results / "labels.csv").open() as file:
        first, second = csv.DictReader(file)
    assert (first["note"][:5], second["label"], second["model_call"]) == (
        "'=cmd",
        "'=1+1",
        "tumour",
    )
    records = read_cohort(results / "labels.csv", None, CohortSettings()).records
    assert [(case.slide.name, case.label) for case in records] == [
        ("p0_a.tif", "normal"),
        ("p1_a.tif", "=1+1"),
    ]
    assert hg.train(results / "labels.csv", tmp_path / "m", epochs=1).card.classes == (
        "=1+1",
        "normal",
    )


def test_pointing_to_one_moved_slide_finds_the_others_and_a_wrong_one_is_refused(results, tmp_path):
    moved = (tmp_path / "disk").rename(tmp_path / "archive") / "slides"
    with pytest.raises(MovedError, match="no longer there"):
        hg.export(results / "p0_a", "png", tmp_path / "a.png")
    with pytest.raises(SlideError, match="not the slide"):
        hg.export(results / "p0_a", "png", tmp_path / "a.png", slide=moved / "normal/p2/p2_a.tif")
    hg.export(results / "p0_a", "png", tmp_path / "a.png", slide=moved / "normal/p0/p0_a.tif")
    assert hg.export(results / "p1_a", "png", tmp_path / "b.png").exists()
    hg.decide(results / "p3_a", "accepted")
    sheet = hg.export(results, "labels", tmp_path / "a.csv")
    assert (
        read_cohort(sheet, None, CohortSettings()).records[0].slide == moved / "tumour/p3/p3_a.tif"
    )


def test_a_correction_is_kept_beside_the_models_own_call(model, slide, tmp_path):
    own = hg.predict(model, slide, tmp_path).calls["biopsy"]
    table = (tmp_path / "predictions.csv").read_text()
    revised = hg.rescore(hg.reopen(tmp_path / "biopsy"), region=(1400, 600, 500, 700))
    save_revision(revised, tmp_path / "biopsy")
    assert (own.prediction, hg.reopen(tmp_path / "biopsy").call.prediction) == ("tumour", "normal")
    assert hg.worklist(tmp_path).items[0].call == revised.call
    assert (
        hg.load_result(tmp_path / "biopsy").call
        == hg.predict(model, slide, tmp_path).calls["biopsy"]
        == own
    )
    assert (tmp_path / "predictions.csv").read_text() == table


def test_a_voted_call_is_rescored_from_the_votes_that_it_has(voting_model, slide, monkeypatch):
    options = {"precision": "float32"}
    whole = hg.classify(voting_model, slide, **options)
    left, right = (Tissue(whole.tissue.mask.copy(), repainted=True) for _ in range(2))
    left.mask[:, 170:], right.mask[:, :60] = False, False
    earlier, fresh = (hg.classify(voting_model, slide, tissue=t, **options) for t in (left, right))
    voted, vote = [], Voter.__call__
    monkeypatch.setattr(Voter, "__call__", lambda self, t: voted.append(len(t)) or vote(self, t))
    again = hg.rescore(earlier, tissue=right, **options)
    assert again.votes.probabilities == pytest.approx(fresh.votes.probabilities, abs=1e-5)
    new = set(map(tuple, fresh.tiling.positions)) - set(map(tuple, earlier.tiling.positions))
    # A tile on either mask's cut is voted on again, since other glass in it is covered.
    x, _, width, _ = fresh.tiling.boxes.T
    cut = sum(np.sum((x < 8 * edge) & (8 * edge < x + width)) for edge in (60, 170))
    assert 0 < len(new) <= sum(voted) <= len(new) + cut < len(fresh.tiling)


def test_rescoring_needs_the_same_model_and_keeps_a_scale_that_the_user_gave(slide, tmp_path):
    cohort = write_cohort(tmp_path / "c", 2, mpp=None)
    first = hg.classify(hg.train(cohort, tmp_path / "m", epochs=1).folder, slide, model_mpp=0.7)
    assert hg.rescore(first).call == first.call
    hg.train(cohort, tmp_path / "m", epochs=2, overwrite=True)
    with pytest.raises(ModelError, match="no longer at"):
        hg.rescore(first)


@pytest.fixture(scope="module")
def result(model, slide):
    return hg.classify(model, slide)


def test_the_strongest_regions_start_at_the_strongest_patch_and_lie_apart(result):
    peaks = findings.strongest_regions(result, "normal")
    evidence, places = result.explanation.evidence[peaks, 0], result.grid.centres[peaks]
    assert evidence[0] == result.explanation.evidence[:, 0].max()
    assert (np.diff(evidence) <= 0).all()
    assert (
        findings.strongest_regions(result, "tumour")[0]
        == result.explanation.evidence[:, 1].argmax()
    )
    assert (np.linalg.norm(places[:, None] - places, axis=2) + 999 * np.eye(len(peaks)) > 448).all()


def test_clusters_areas_add_up_to_the_image_and_a_collapse_is_told(model, result, tmp_path):
    square = hg.classify(model, write_tiff(tmp_path / "a.tif", field(1000, True, 5), 0.5))
    assert sum(cluster.area for cluster in findings.clusters(square, 1)) == pytest.approx(0.25)
    assert not findings.collapse_warning(findings.clusters(result, 1))
    clusters = np.full_like(result.explanation.clusters, 3)
    clusters[0] = 1
    collapsed = replace(result, explanation=replace(result.explanation, clusters=clusters))
    assert (
        "collapsed into one: 3 holds 99%"
        in hg.export(collapsed, "report", tmp_path / "r").read_text()
    )


def test_look_alikes_are_found_on_the_slide_and_in_the_training_set(model, cohort, tmp_path):
    twice = np.hstack([field(tumour=True, seed=3), field(seed=80), field(tumour=True, seed=3)])
    hg.predict(model, write_tiff(tmp_path / "a.tif", twice, 0.5), tmp_path)
    found = hg.reopen(tmp_path / "a")
    found = similar.with_cached_features(replace(found, slide=hg.info(tmp_path / "a.tif")))
    (patch,) = np.flatnonzero((found.grid.coords == (112, 112)).all(axis=1))
    alike = found.grid.coords[similar.like_it(found, patch, 5)]
    assert alike[0].tolist() == [896 + 112, 112]
    assert (np.abs(alike - 112).max(axis=1) >= 224).all()
    learnt = similar.like_it_in_training(found, patch, 3, 224)
    assert (learnt[0].slide, learnt[0].label) == (cohort / "tumour/p3/p3_a.tif", "tumour")
    assert np.array_equal(learnt[0].pixels, twice[112:336, 112:336])
    assert "p3_a" not in "".join(path.read_text(errors="ignore") for path in model.iterdir())


def test_a_reopened_result_is_searched_by_the_features_that_made_its_call(result):
    assert result.features.provenance.glass == "covered"
    assert not result.tissue.mask.all()
    recalled = similar.with_cached_features(replace(result, features=None))
    assert np.array_equal(recalled.features.values, result.features.values)


def test_two_models_disagree_where_only_one_finds_something(result, voting_model, slide, tmp_path):
    voted = hg.classify(voting_model, slide)
    x = voted.parts.centres[:, 0]
    chances = np.where((x > 1400)[:, None], (0.1, 0.9), (0.9, 0.1))
    both = hg.compare(result, replace(voted, votes=replace(voted.votes, probabilities=chances)))
    kinds, right = both.disagreement, result.grid.centres[:, 0] > 1450
    assert set(kinds[right]) - {0} == {parts.SECOND_FINDS}
    assert kinds[result.explanation.evidence[:, 1].argmax()] == parts.FIRST_FINDS
    assert set(kinds[result.grid.centres[:, 0] < 400]) == {0}
    assert not hg.compare(result, result).disagreement.any()
    names = {a.label for a in hg.read_annotations(hg.export(both, "geojson", tmp_path / "a.json"))}
    assert {
        "Disagreement: only hcgcn finds something",
        "Second model: Level 1 votes for tumour",
    } < names
    other = replace(voted, call=voted.call.model_copy(update={"classes": ("a", "b")}))
    with pytest.raises(ModelError, match="cannot be compared"):
        hg.compare(result, other)


def test_the_report_has_the_call_the_review_and_the_models_provenance(results, tmp_path):
    folder = results / "p1_a"
    result = hg.reopen(folder)
    cluster = int(result.explanation.clusters[0, 1])
    reviews.name_clusters(results, result.call.model, {(2, cluster): "<i>stroma"})
    hg.decide(folder, "overridden", "<b>x</b>", note="<script>alert(1)</script>")
    page = hg.export(folder, "report", tmp_path / "a.html").read_text()
    for part in (
        *("Call: tumour", "Review: overridden: &lt;b&gt;x&lt;/b&gt;", "&lt;script&gt;alert(1)"),
        *(f"{cluster} (&lt;i&gt;stroma)", "mm²", "Evidence for tumour", "Not for diagnosis"),
        *(result.call.model, "Trained on 20 slides", "resnet18.tv_in1k"),
    ):
        assert part in page
    assert not any(part in page for part in ("<b>", "<i>", "<script", "http", str(tmp_path)))
    with hg.export(folder, "regions", tmp_path / "a.csv").open() as file:
        areas = {row["class"]: float(row["Area mm^2"]) for row in csv.DictReader(file)}
    assert areas["Patches"] == pytest.approx(0.224**2)
    assert f"Level 2 cluster {cluster} (<i>stroma)" in areas


def test_an_independent_reader_opens_the_ome_zarr(result, tmp_path):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    ring = {"type": "Polygon", "coordinates": [[[0, 0], [800, 0], [800, 400], [0, 400]]]}
    (tmp_path / "a.json").write_text(json.dumps(ring))
    path = hg.export(result, "ome-zarr", tmp_path / "a.ome.zarr", annotations=tmp_path / "a.json")
    image, _, *labels = Reader(parse_url(path))()
    found = {node.zarr.basename(): np.asarray(node.data[0])[0] for node in labels}
    assert image.data[0].shape == (3, 192, 256)
    assert list(found) == ["tissue", "clusters_1", "clusters_2", "evidence", "annotations"]
    assert np.array_equal(found["tissue"], result.tissue.mask)
    assert found["annotations"].sum() == found["annotations"][:50, :100].sum() == 5000


def test_a_results_thumbnail_is_not_taken_for_a_slide(model, tmp_path):
    write_photo(tmp_path / "a.png", field())
    for _ in range(2):
        assert list(hg.predict(model, tmp_path, tmp_path / "out", slide_mpp=0.5).calls) == ["a"]
