import json
import os
import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import pandas as pd
import pytest
from drawings import field, glass, section, write_cohort, write_photo, write_tiff
from PIL import Image, ImageCms

import napari_histograph as hg
from napari_histograph.errors import ModelError, SettingsError, SlideError, StorageError
from napari_histograph.features.encoders.encoder import make_encoder
from napari_histograph.methods.pooling import method as graph_family
from napari_histograph.settings import Settings
from napari_histograph.workflows.export import export_all


def table(path):
    return pd.read_csv(path, dtype={"slide": str}, keep_default_na=False)


def test_evidence_lies_on_the_tumour_and_a_normal_slide_is_quiet(model, slide, tmp_path):
    result = hg.classify(model, slide)
    x, y = result.grid.centres.astype(int).T
    evidence, scale = result.explanation.evidence[:, 1], result.explanation.evidence_scale[1]
    assert result.call.prediction == "tumour"
    assert section()[1][y, x][evidence.argmax()]
    assert evidence.max() > scale / 2
    normal = hg.classify(model, write_tiff(tmp_path / "a.tif", field(1120, seed=77), 0.5))
    assert normal.call.prediction == "normal"
    assert normal.explanation.evidence[:, 1].max() < 0.05 * scale


def test_clusters_nest_and_tell_tumour_from_the_rest(model, slide):
    result = hg.classify(model, slide)
    fine, coarse = result.explanation.clusters.T
    assert len(set(zip(fine, coarse, strict=True))) == len(set(fine)) > len(set(coarse)) > 1
    x, y = result.grid.centres.astype(int).T
    tumour = section()[1][y, x]
    assert tumour[fine == fine[result.explanation.evidence[:, 1].argmax()]].mean() > 0.7


def test_a_clusters_most_typical_patch_is_the_nearest_to_its_mean(model, slide):
    result = hg.classify(model, slide)
    cluster = np.bincount(result.explanation.clusters[:, 1]).argmax()
    members = np.flatnonzero(result.explanation.clusters[:, 1] == cluster)
    features = np.sqrt(result.features.values[members])  # As the clusters were formed.
    nearest = members[np.linalg.norm(features - features.mean(axis=0), axis=1).argsort()[:3]]
    assert result.explanation.typical_patches(2, cluster, 3).tolist() == nearest.tolist()


def test_the_files_hold_what_the_contract_names_and_load_again(model, slide, tmp_path):
    result = hg.classify(model, slide)
    hg.predict(model, slide, tmp_path)
    assert table(tmp_path / "predictions.csv").to_dict("records") == [
        {"slide": "biopsy", "prediction": "tumour", "flags": "; ".join(result.call.flags)}
        | {f"p_{name}": pytest.approx(p) for name, p in result.call.by_class.items()}
    ]
    patches = table(tmp_path / "biopsy/patches.csv")
    assert ",".join(patches) == "x,y,size,cluster_1,cluster_2,evidence_normal,evidence_tumour"
    assert np.array_equal(patches[["x", "y"]], result.grid.coords)
    odds = np.log(result.call.probabilities[1] / result.call.probabilities[0])
    assert (patches.evidence_tumour - patches.evidence_normal).mean() == pytest.approx(
        odds, abs=1e-3
    )
    loaded = hg.load_result(tmp_path / "biopsy")
    assert loaded.call == result.call
    assert np.array_equal(loaded.tissue.mask, result.tissue.mask)
    assert np.array_equal(loaded.graph.edges(), result.graph.edges())
    assert np.array_equal(loaded.explanation.evidence, result.explanation.evidence)


@pytest.mark.parametrize("shape", [(224, 224), (60, 90), (30, 900)])
def test_a_tiny_or_thin_image_gets_a_call_and_exports(model, tmp_path, shape):
    path = write_tiff(tmp_path / "a.tif", field(900)[: shape[0], : shape[1]], 0.5)
    result = hg.classify(model, path)
    assert sum(result.call.probabilities) == pytest.approx(1)
    assert np.isfinite(result.explanation.evidence).all()
    for format in ("geojson", "png", "ome-zarr", "report"):
        assert hg.export(result, format, tmp_path / format).exists()


@pytest.mark.slow
def test_one_picture_in_every_pixel_format_gets_the_same_patches_and_call(model, tmp_path):
    image = Image.fromarray(section()[0][300:900, :1000]).quantize(256)
    rgb, exif = image.convert("RGB"), Image.Exif()
    exif[274] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # Applied, this one would swap red and blue.
    profile = profile.replace(b"rXYZ", b"@@@@").replace(b"bXYZ", b"rXYZ").replace(b"@@@@", b"bXYZ")
    rgb.save(tmp_path / "rgb.png")
    rgb.save(tmp_path / "profile.png", icc_profile=profile)
    rgb.save(tmp_path / "lossless.webp", lossless=True)
    rgb.convert("RGBA").save(tmp_path / "rgba.png")
    rgb.convert("CMYK").save(tmp_path / "cmyk.tif")
    rgb.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    image.save(tmp_path / "palette.png")
    for bits in (12, 16):
        deep = (np.asarray(rgb) * ((2**bits - 1) / 255)).round().astype(np.uint16)
        (tmp_path / f"{bits}.png").write_bytes(imagecodecs.png_encode(deep))
        write_tiff(tmp_path / f"{bits}.tif", deep)
    expected = hg.classify(model, tmp_path / "rgb.png", slide_mpp=0.5)
    for path in tmp_path.iterdir():
        found = hg.classify(model, path, slide_mpp=0.5)
        assert np.array_equal(found.grid.coords, expected.grid.coords), path.name
        assert found.call.probabilities == expected.call.probabilities, path.name


def test_a_region_holds_the_patches_whose_centres_lie_in_it(model, slide, tmp_path):
    centres = hg.find_patches(slide).grid.centres
    found = hg.classify(model, slide, region=(500, 400, 450, 300))
    inside = [[x, y] for x, y in centres.tolist() if 500 <= x <= 950 and 400 <= y <= 700]
    assert (found.grid.centres.tolist(), len(inside)) == (inside, 12)
    place = export_all(found, tmp_path, np.zeros((9, 9, 3), np.uint8))
    assert hg.load_result(place).region == (500, 400, 450, 300)
    assert "region only" in table(tmp_path / "predictions.csv")["flags"][0]
    assert "different result" in str(hg.predict(model, slide, tmp_path).failures[0])
    with pytest.raises(SlideError, match="no patch in that region"):
        hg.classify(model, slide, region=(0, 0, 150, 150))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["model", "voting_model"])
def test_previews_grow_and_leave_the_call_as_it_is(request, family, tmp_path, monkeypatch):
    model, seen = request.getfixturevalue(family), []
    path = write_tiff(tmp_path / "a.tif", np.tile(field(), (5, 5, 1)), 0.5)
    monkeypatch.setattr("napari_histograph.progress._LEAST_SECONDS", 0)
    monkeypatch.setattr("napari_histograph.progress._WORK_PER_PREVIEW", 0)
    found = hg.classify(model, path, preview=seen.append, device="cpu")
    counts = [len(part.tiling or part.grid) for part in seen]
    assert counts == sorted(counts)
    assert counts[0] < counts[-1] <= len(found.tiling or found.grid)
    assert all("unfinished" in part.call.flags for part in seen)
    assert found.call == hg.classify(model, path, device="cpu").call


def test_a_large_slide_gets_a_close_provisional_call_before_its_graph(model, slide, monkeypatch):
    final, seen = hg.classify(model, slide), []
    monkeypatch.setattr(graph_family, "_SLOW_GRAPH", 10)
    assert hg.rescore(final, preview=seen.append).call == final.call
    assert [(len(part.grid), part.call.flags) for part in seen] == [
        (len(final.grid), (*final.call.flags, "unfinished"))
    ]
    assert seen[0].call.probabilities == pytest.approx(final.call.probabilities, abs=0.02)


@pytest.mark.slow
def test_with_local_weights_nothing_touches_the_network(tmp_path):
    code = (
        "import sys; cohort, slide, out, weights = sys.argv[1:]\n"
        "def refuse(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto'):\n"
        "        print(event); raise OSError\n"
        "sys.addaudithook(refuse); import napari_histograph as hg\n"
        "hg.train(cohort, out, weights=weights, epochs=1)\n"
        "print(hg.export(hg.classify(out, slide, weights=weights), 'report', out + '/r').name)"
    )
    own = make_encoder(Settings(), Settings()).network.weights
    weights = shutil.copy(own, tmp_path / "w.safetensors")
    bare = os.environ | {
        name: str(tmp_path / name) for name in ("HF_HUB_CACHE", "HISTOGRAPH_CACHE")
    }
    cohort = write_cohort(tmp_path / "c", 2)
    command = [
        sys.executable,
        "-c",
        code,
        cohort,
        next(cohort.rglob("*.tif")),
        tmp_path / "m",
        weights,
    ]
    assert subprocess.check_output(command, env=bare, text=True) == "r\n"


def test_failed_slides_get_no_prediction_and_stop_no_other(model, tmp_path):
    write_tiff(tmp_path / "in/good.tif", field(), 0.5)
    write_tiff(tmp_path / "in/blank.tif", glass(), 0.5)
    write_photo(tmp_path / "in/unscaled.png", field())
    (tmp_path / "in/broken.svs").write_bytes(b"II*\0junk")
    before = {path: path.read_bytes() for path in (tmp_path / "in").iterdir()}
    done = hg.predict(model, [tmp_path / "in", tmp_path / "absent.svs"], tmp_path / "out")
    causes = ["no tissue", "cannot be read", "--slide-mpp", "does not exist"]
    assert all(cause in str(fault) for cause, fault in zip(causes, done.failures, strict=True))
    assert table(tmp_path / "out/predictions.csv").slide.tolist() == ["good"]
    assert {path: path.read_bytes() for path in (tmp_path / "in").iterdir()} == before


@pytest.mark.slow
def test_a_model_with_no_pixel_size_asks_for_it_before_a_scanned_slide(slide, tmp_path):
    blind, model = (
        hg.train(write_cohort(tmp_path / name, 2, mpp=mpp), tmp_path / f"{name}-m", epochs=1).folder
        for name, mpp in (("photographs", None), ("scans", 0.5))
    )
    with pytest.raises(SlideError, match="--model-mpp"):
        hg.classify(blind, slide)
    told = hg.classify(blind, slide, model_mpp=0.5).explanation.evidence
    assert told == pytest.approx(hg.classify(model, slide).explanation.evidence)
    assert hg.classify(blind, slide, model_mpp=1).grid.size == 448


def test_a_rerun_skips_what_is_done_and_keeps_earlier_rows(model, tmp_path):
    first, second = (write_tiff(tmp_path / f"{n}.tif", field(seed=n), 0.5) for n in (1, 2))
    hg.predict(model, first, tmp_path / "out")
    written = (tmp_path / "out/1/patches.csv").stat().st_ino
    assert list(hg.predict(model, first, tmp_path / "out").calls) == ["1"]
    hg.predict(model, second, tmp_path / "out")
    assert (tmp_path / "out/1/patches.csv").stat().st_ino == written
    assert table(tmp_path / "out/predictions.csv").slide.tolist() == ["1", "2"]


def test_a_changed_slide_never_shows_its_stale_call(model, tmp_path):
    path, out = write_tiff(tmp_path / "a.tif", field(seed=60), 0.5), tmp_path / "out"
    assert hg.predict(model, path, out).calls["a"].prediction == "normal"
    write_tiff(path, field(tumour=True, seed=61), 0.5)
    assert "--overwrite" in str(hg.predict(model, path, out).failures[0])
    assert table(out / "predictions.csv").empty
    hg.predict(model, write_tiff(tmp_path / "b.tif", field(seed=62), 0.5), out)
    assert table(out / "predictions.csv").slide.tolist() == ["b"]
    assert hg.predict(model, path, out, overwrite=True).calls["a"].prediction == "tumour"


def test_another_models_results_and_an_edited_table_are_not_replaced(
    voting_model, model, slide, tmp_path
):
    hg.predict(model, slide, tmp_path / "out")
    with pytest.raises(StorageError, match="another model's results"):
        hg.predict(voting_model, slide, tmp_path / "out")
    sheet = tmp_path / "out/predictions.csv"
    for edited in (
        sheet.read_text().replace("flags", "flags,mine"),
        sheet.read_text().replace("biopsy,tumour,", "biopsy,tumour,see me"),
    ):
        sheet.write_text(edited)
        with pytest.raises(StorageError, match="was edited"):
            hg.predict(model, slide, tmp_path / "out")
        assert sheet.read_text() == edited


def test_a_models_own_settings_cannot_be_changed_at_prediction(model, slide):
    with pytest.raises(SettingsError, match="patch_size is not a setting here"):
        hg.classify(model, slide, patch_size=128)


def edit_card(folder, **changes):
    card = folder / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").unlink(), "not a model folder"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"x"), "damaged"),
        (lambda folder: edit_card(folder, format_version=99), "newer Histograph"),
        (lambda folder: edit_card(folder, classes=["tumour", "normal"]), "was edited"),
    ],
)
def test_a_damaged_or_newer_model_is_refused_by_name(model, slide, tmp_path, damage, message):
    damage(shutil.copytree(model, tmp_path / "mine"))
    with pytest.raises(ModelError, match=f"mine.*{message}"):
        hg.classify(tmp_path / "mine", slide)


def test_an_output_that_cannot_be_written_is_named(model, slide, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="out: cannot be written"):
        hg.predict(model, slide, tmp_path / "file/out")
