"""Training and calling with the methods whose tiles vote."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
import timm
import torch
import zarr
from drawings import field, section, write_cohort, write_slide, write_tiff
from safetensors.torch import load_file
from scipy.special import softmax

import napari_histograph as hg
from napari_histograph.errors import ModelError, SettingsError, SlideError
from napari_histograph.methods.tiles.store import TileStore
from napari_histograph.progress import Epoch
from napari_histograph.slides.tiling import quadtree

QUICK = {"preset": "compact", "tile_size": 32, "epochs": 1}


def test_a_small_tumour_decides_a_whole_slide_and_glass_does_not_vote(voting_model, slide):
    result = hg.classify(voting_model, slide)
    x, y, width, height = result.tiling.boxes.T
    tumour = section()[1][y + height // 2, x + width // 2]
    assert result.call.prediction == "tumour"
    assert result.call.rules == {"sum": "tumour", "product": "tumour", "max": "tumour"}
    assert np.mean(result.votes.probabilities.argmax(axis=1)) < 0.25
    assert tumour[result.votes.deciding].mean() > 0.6
    assert len(result.tiling) < 0.55 * result.tiling.rows * result.tiling.columns


def test_a_normal_slide_is_called_normal_at_any_pixel_size(voting_model, tmp_path):
    pixels = field(896, seed=80)
    coarse = hg.classify(voting_model, write_tiff(tmp_path / "a.tif", pixels, 0.5))
    doubled = pixels.repeat(2, axis=0).repeat(2, axis=1)
    fine = hg.classify(voting_model, write_tiff(tmp_path / "b.tif", doubled, 0.25))
    assert coarse.call.prediction == "normal"
    assert np.array_equal(fine.tiling.boxes, 2 * coarse.tiling.boxes)
    assert fine.votes.probabilities == pytest.approx(coarse.votes.probabilities, abs=0.02)
    with pytest.raises(SlideError, match="--slide-mpp"):
        hg.classify(voting_model, write_tiff(tmp_path / "c.tif", pixels))


def test_the_tiles_table_holds_the_votes_that_the_call_averages(
    voting_model, model, slide, tmp_path
):
    hg.predict(model, slide, tmp_path)
    call = hg.predict(voting_model, slide, tmp_path, overwrite=True).calls["biopsy"]
    tiles = pd.read_csv(tmp_path / "biopsy/tiles.csv")
    assert ",".join(tiles) == "x,y,width,height,p_normal,p_tumour,field,decided"
    assert not (tmp_path / "biopsy/patches.csv").exists()
    assert tiles.field[tiles.decided == 1].nunique() == 2
    listed = pd.read_csv(tmp_path / "predictions.csv").p_tumour.item()
    assert listed == pytest.approx(tiles.p_tumour[tiles.decided == 1].mean())
    loaded = hg.load_result(tmp_path / "biopsy")
    assert loaded.call == call
    assert np.array_equal(loaded.tiling.boxes, tiles.iloc[:, :4])


def test_votes_export_in_every_format(voting_model, slide, tmp_path):
    result = hg.classify(voting_model, slide)
    features = json.loads(hg.export(result, "geojson", tmp_path / "a").read_text())["features"]
    shapes = {f["properties"]["name"]: shapely.geometry.shape(f["geometry"]) for f in features}
    x, y = (result.tiling.boxes[:, :2] + result.tiling.boxes[:, 2:] // 2).T
    votes = result.votes.probabilities.argmax(axis=1)
    inside = result.tissue_raster.under(np.stack([x, y], axis=1))
    drawn = shapely.contains_xy(shapes["Level 1 votes for tumour"], x + 0.5, y + 0.5)
    assert np.array_equal(drawn, votes * inside)
    labels = zarr.open_group(hg.export(result, "ome-zarr", tmp_path / "b"))["labels/votes_1/0"]
    assert np.array_equal(labels[0][y // 8, x // 8], (votes + 1) * inside)
    assert "product" in hg.export(result, "report", tmp_path / "c").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("level", range(4))
def test_a_photograph_of_any_size_is_cut_at_the_models_level(tmp_path, level):
    cohort = write_cohort(tmp_path / "c", 2, "ab", mpp=None)
    model = hg.train(cohort, tmp_path / "m", level=level, **QUICK).folder
    for height, width in (448, 448), (447, 401), (40, 33):
        result = hg.classify(model, write_tiff(tmp_path / "a.tif", field()[:height, :width]))
        assert len(result.tiling) == 4**level
        assert result.votes.deciding.all()
        assert sum(result.call.probabilities) == pytest.approx(1)


def test_a_last_batch_of_one_and_a_class_of_one_image_are_trained_on(tmp_path):
    cohort = write_cohort(tmp_path / "c", 4)
    write_tiff(cohort / "rare/p9/a.tif", field(seed=9), 0.5)
    options = {"level": 0, "batch_size": 4, "validation_share": 0}
    assert hg.train(cohort, tmp_path / "a", **QUICK, **options).card.training_slides == 5
    assert hg.train(cohort, tmp_path / "b", **QUICK).card.caveats[-1].endswith("rare.")


def test_a_diverging_loss_is_named(cohort, tmp_path):
    with pytest.raises(ModelError, match=r"diverged.*Lower the learning rate"):
        hg.train(cohort, tmp_path / "m", **QUICK, optimiser="sgd", learning_rate=1e30)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [QUICK | {"patch_size": 224}, {"validation_share": 0.5}], ids=["hcgcn", "diffpool"]
)
def test_a_killed_run_resumes_and_ends_as_if_it_had_not_been(tmp_path, options, empty_cache):
    def kill(event):
        if isinstance(event, Epoch) and event.number == 2:
            raise KeyboardInterrupt

    cohort, options, events = write_cohort(tmp_path / "c", 4), options | {"epochs": 4}, []
    whole = hg.train(cohort, tmp_path / "a", **options).card
    with pytest.raises(KeyboardInterrupt):
        hg.train(cohort, tmp_path / "b", progress=hg.Progress(kill), **options)
    assert (
        hg.train(cohort, tmp_path / "b", progress=hg.Progress(events.append), **options).card
        == whole
    )
    assert min(e.fraction for e in events if getattr(e, "stage", "") == "Training") == 0.5
    assert not list(empty_cache.glob("checkpoints/*"))


def test_whole_slides_give_a_sample_of_fields_read_once(tmp_path, monkeypatch):
    for label in "ab":
        write_slide(tmp_path / f"c/{label}/{label}.tif")
    read, sizes, squares, add = [], [], quadtree.read_squares, TileStore.add
    monkeypatch.setattr(quadtree, "read_squares", lambda *a: read.append(len(a[1])) or squares(*a))
    monkeypatch.setattr(TileStore, "add", lambda s, f, b: sizes.append(f) or add(s, f, b))
    card = hg.train(
        tmp_path / "c", tmp_path / "m", **QUICK | {"epochs": 3}, fields_per_slide=5
    ).card
    assert card.facts.field == (224, 224)
    assert [len(set(fields)) for fields in sizes] == [5, 5]
    assert sum(read) == sum(map(len, sizes))


def test_training_can_start_from_an_earlier_model(voting_model, model, tmp_path):
    cohort = write_cohort(tmp_path / "c", 2, "ab")
    write_tiff(cohort / "c/p9/a.tif", field(seed=9), 0.5)
    options = {"method": "hcgcn", "epochs": 1, "learning_rate": 1e-9}
    later = hg.train(cohort, tmp_path / "m", start_from=voting_model, **options)
    before, after = (load_file(f / "weights.safetensors") for f in (voting_model, later.folder))
    torch.testing.assert_close(before["model.features.0.weight"], after["model.features.0.weight"])
    assert (later.card.settings.blocks, len(after["model.head.bias"])) == (3, 3)
    with pytest.raises(ModelError, match="has method = diffpool"):
        hg.train(cohort, tmp_path / "n", start_from=model, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        *({"method": name} for name in ("shufflenetv2", "alexnet", "mobilenetv2", "mobilenetv3")),
        *({"preset": "compact", "block": block} for block in ("plain", "residual", "forget")),
        {"preset": "breast"},
    ],
    ids=str,
)
def test_every_network_takes_the_same_path(tmp_path, options):
    cohort = write_cohort(tmp_path / "c", 4)
    trained = hg.train(cohort, tmp_path / "m", epochs=1, **options)
    losses = []
    for label, path in enumerate(trained.validation):
        tiles = hg.classify(trained.folder, path).votes.probabilities
        losses.append(-np.log(softmax(np.log(tiles) * trained.card.temperature, 1).mean(0)[label]))
    assert np.mean(losses) == pytest.approx(trained.card.history[0].validation_loss, rel=0.02)


@pytest.mark.slow
def test_densenet_starts_from_real_imagenet_weights(tmp_path):
    cohort, options = write_cohort(tmp_path / "c", 2), {"pretrained": True, "epochs": 1}
    folder = hg.train(
        cohort, tmp_path / "m", method="densenet121", learning_rate=1e-9, **options
    ).folder
    expected = timm.create_model("densenet121.tv_in1k", pretrained=True).features.conv0.weight
    torch.testing.assert_close(
        load_file(folder / "weights.safetensors")["model.features.conv0.weight"], expected
    )
    with pytest.raises(SettingsError, match="hcgcn has no ImageNet weights"):
        hg.train(cohort, tmp_path / "n", method="hcgcn", **options)


def test_the_class_that_means_nothing_found_is_recognised_or_named(tmp_path):
    cohort = write_cohort(tmp_path / "c", 2, ("Benign", "clear"))

    def normal(**options):
        return hg.train(
            cohort, tmp_path / "m", overwrite=True, **QUICK, **options
        ).card.facts.normal_class

    assert [normal(), normal(normal_class="CLEAR"), normal(normal_class="none")] == [
        "Benign",
        "clear",
        None,
    ]
    with pytest.raises(SettingsError, match="not one of Benign, clear"):
        normal(normal_class="healthy")
    shutil.move(cohort / "clear", cohort / "normal")
    assert normal() == "normal"


@pytest.mark.slow
def test_subtypes_are_scored_by_image_patient_and_class(shared, tmp_path):
    sheet, slides = tmp_path / "sample.csv", shared / "data/breakhis"
    pd.read_csv(shared / "data/breakhis-subtype.csv")[::5].to_csv(sheet, index=False)
    trained = hg.train(sheet, tmp_path / "m", slides=slides, precision="float32", **QUICK)
    rows = pd.read_csv(sheet).set_index("slide")
    held = rows.loc[[path.relative_to(slides).as_posix() for path in trained.validation]]
    assert len(held) == rows.patient.isin(held.patient).sum()
    calls = [
        hg.classify(trained.folder, path, precision="float32").call for path in trained.validation
    ]
    right, scores = held.label == [call.prediction for call in calls], trained.card.scores
    expected = (
        right.mean(),
        right.groupby(held.patient).mean().mean(),
        right.groupby(held.label).mean().mean(),
    )
    assert (scores.accuracy, scores.patient_accuracy, scores.class_accuracy) == pytest.approx(
        expected
    )
