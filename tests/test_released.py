"""What the release stored opens whole. The examples in its manual are run by test_docs.py."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from store_with_release import EXACT, MODELS, RELEASE

import napari_histograph as hg
from napari_histograph.errors import CohortError, OccupiedError
from napari_histograph.settings import EvaluateSettings

pytestmark = pytest.mark.slow
TESTS = Path(__file__).parent


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    command = ["git", "archive", RELEASE, "src", "docs"]
    packed = shutil.which("git") and subprocess.run(command, cwd=TESTS.parent, capture_output=True)
    if not packed or packed.returncode:
        pytest.skip("this copy lacks the project's git history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.copy(TESTS / "store_with_release.py", release)
    drawings = ["git", "show", f"{RELEASE}:tests/drawings.py"]
    (release / "drawings.py").write_bytes(subprocess.check_output(drawings, cwd=TESTS))
    own = {"PYTHONPATH": str(release / "src"), "HISTOGRAPH_CACHE": str(release / "cache")}
    script = [sys.executable, release / "store_with_release.py"]
    subprocess.run(script, cwd=folder, env=os.environ | own, check=True)
    return folder


@pytest.fixture(scope="module")
def said(stored, release):
    found = json.loads((stored / "said.json").read_text())
    assert Path(found["source"]).is_relative_to(release)
    return found


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_gives_the_call_that_it_gave(stored, said, name):
    call, then = (
        hg.classify(stored / name, stored / "slides/field.tif", **EXACT).call,
        said["calls"][name],
    )
    assert call.probabilities == pytest.approx(then["probabilities"], abs=1e-4)
    assert (call.prediction, call.model) == (then["prediction"], then["model"])
    assert (list(call.flags), call.normal) == (then["flags"], "normal")


def test_a_stored_model_still_knows_its_training_slides(stored, tmp_path):
    with pytest.raises(CohortError, match="learnt from all of these patients"):
        hg.evaluate(stored / "cohort", tmp_path, model=stored / "diffpool")


def test_a_stored_feature_file_gets_its_slides_call(stored, said):
    call = hg.classify(stored / "diffpool", stored / "features/field.h5").call
    assert call.probabilities == pytest.approx(said["calls"]["diffpool"]["probabilities"], abs=1e-4)


def test_stored_results_have_every_patch_and_tile_of_their_tables(stored):
    result, table = hg.load_result(stored / "results/biopsy"), stored / "results/biopsy/patches.csv"
    patches = pd.read_csv(table)
    assert np.array_equal(result.grid.coords, patches[["x", "y"]])
    assert np.array_equal(result.explanation.clusters, patches[["cluster_1", "cluster_2"]])
    assert result.explanation.evidence[:, 1] == pytest.approx(patches.evidence_tumour, abs=1e-5)
    assert len(result.graph.edges()) > len(patches)
    result, tiles = (
        hg.load_result(stored / "votes/biopsy"),
        pd.read_csv(stored / "votes/biopsy/tiles.csv"),
    )
    assert np.array_equal(result.tiling.boxes, tiles.iloc[:, :4])
    assert result.votes.probabilities[:, 1] == pytest.approx(tiles.p_tumour)
    assert np.array_equal(result.votes.deciding, tiles.decided)


def test_a_stored_review_has_its_decisions_outlines_names_and_corrections(stored, said):
    result = hg.reopen(stored / "results/biopsy")
    assert [(d.status, d.label, d.note) for d in result.review.decisions] == [
        ("deferred", None, ""),
        ("overridden", "dysplasia", "a small focus"),
    ]
    (drawn,) = result.review.annotations
    assert (drawn.label, drawn.name, drawn.colour) == ("Necrosis", "first", (1, 2, 3))
    assert (drawn.shape.area, drawn.measurements["Grade"]) == (600**2 - 100**2, 2)
    assert result.review.cluster_title(2, 1) == "1 (stroma)"
    assert list(result.call.probabilities) == said["revised"]["probabilities"]
    assert (result.tissue.repainted, result.second.call.method) == (True, "hcgcn")
    assert [item.decided for item in hg.worklist(stored / "results").items] == [True, True]


@pytest.mark.parametrize("format", ["geojson", "ome-zarr", "png", "report", "csv", "regions"])
def test_a_stored_result_finds_its_slide_and_exports(stored, tmp_path, format):
    assert hg.export(stored / "results/biopsy", format, tmp_path / "out").exists()


def test_stored_decisions_become_labels(stored, said, tmp_path):
    labels = pd.read_csv(hg.export(stored / "results", "labels", tmp_path / "labels.csv"))
    assert labels.label.tolist() == ["dysplasia", said["calls"]["diffpool"]["prediction"]]


def test_predicting_again_into_a_stored_folder_keeps_its_rows_and_decisions(stored, tmp_path):
    folder = shutil.copytree(stored / "results", tmp_path / "results")
    done = hg.predict(stored / "diffpool", stored / "slides", folder, **EXACT)
    assert (list(done.calls), done.failures) == (["biopsy", "field"], [])
    assert pd.read_csv(folder / "predictions.csv").slide.tolist() == ["biopsy", "field"]
    assert [item.decided for item in hg.worklist(folder).items] == [True, True]


def test_a_stored_evaluation_is_not_replaced_unasked(stored):
    before = (stored / "evaluation/scores.csv").read_bytes()
    with pytest.raises(OccupiedError):
        hg.evaluate(stored / "cohort", stored / "evaluation", folds=2, epochs=1, method="max")
    assert (stored / "evaluation/scores.csv").read_bytes() == before


def test_every_released_setting_and_function_is_still_there(release):
    def named(page):
        rows = (release / f"docs/{page}.md").read_text(encoding="utf-8").splitlines()
        return {
            n
            for row in rows
            if row.startswith("| `")
            for n in re.findall(r"`(\w+)", row.split("|")[1])
        }

    assert len(named("settings")) > 50
    assert named("settings") <= set(EvaluateSettings.model_fields)
    assert all(callable(getattr(hg, name)) for name in named("python"))
