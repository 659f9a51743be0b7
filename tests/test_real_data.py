"""On the public data, models are scored on patients that they have not seen."""

import h5py
import numpy as np
import pandas as pd
import pytest
from common import tool
from drawings import on_glass
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from small_tumours import pointing

import napari_histograph as hg
from napari_histograph.results.result import UNFAMILIAR

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def photographs(shared):
    """UCSB's breast photographs. The largest of the five tissue arrays is held out."""
    rows = pd.read_csv(shared / "data/ucsb.csv")
    rows["slide"] = [shared / "data/ucsb" / name for name in rows.slide]
    rows["mean"] = [hg.patch_graph(path).features.values.mean(axis=0) for path in rows.slide]
    return rows[rows.patient != "ytma49"], rows[rows.patient == "ytma49"]


@pytest.fixture(scope="module")
def whole_slides(shared, tmp_path_factory):
    """TCGA's lung features: the patients of a published test set, and a sixth of the rest."""
    folder, rows = tmp_path_factory.mktemp("lung"), pd.read_csv(shared / "data/tcga/lung.csv")
    tool("unpack_tcga.py", folder, shared / "data/tcga/lung.npz")
    rows["slide"] = [folder / f"{name}.h5" for name in rows.slide]
    rows["mean"] = [mean_features(path) for path in rows.slide]
    new = rows.patient.isin(rows.patient[rows.split_0 == "test"])
    return rows[~new][::6], rows[new]


def mean_features(path):
    with h5py.File(path) as file:
        return file["features"][:].mean(axis=0)


def trained_on(rows, folder):
    folder.mkdir()
    rows[["slide", "label", "patient"]].to_csv(folder / "labels.csv", index=False)
    return hg.train(folder / "labels.csv", folder / "model", epochs=3, ensemble=False).folder


@pytest.mark.parametrize("data", ["photographs", "whole_slides"])
def test_new_patients_are_ranked_as_well_as_by_a_baseline_unless_labels_are_shuffled(
    request, data, tmp_path
):
    seen, new = request.getfixturevalue(data)
    assert not set(seen.patient) & set(new.patient)
    baseline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    baseline.fit(np.stack(seen["mean"]), seen.label)
    reference = roc_auc_score(new.label, baseline.decision_function(np.stack(new["mean"])))

    def auc(rows, folder):
        calls = hg.predict(trained_on(rows, folder), list(new.slide), folder / "calls").calls
        chances = [calls[path.stem].by_class[max(new.label)] for path in new.slide]
        return roc_auc_score(new.label, chances)

    shuffled = seen.assign(label=np.random.default_rng(0).permutation(seen.label))
    bar = max(reference - 0.1, 0.7)
    assert auc(shuffled, tmp_path / "shuffled") < bar < auc(seen, tmp_path / "true")


def test_a_breast_model_flags_colon_but_few_new_patients(photographs, tmp_path):
    seen, new = photographs
    model = trained_on(seen, tmp_path / "breast")
    tool("make_cohort.py", tmp_path / "colon", "--tiles", 4, "--images", 4)
    colon, breast = (
        np.mean([UNFAMILIAR in hg.classify(model, path).call.flags for path in paths])
        for paths in (tmp_path.glob("colon/*/*/*.jpg"), new.slide)
    )
    assert colon == 1
    assert breast <= 0.1


@pytest.fixture(scope="module")
def mosaics(shared, tmp_path_factory):
    """Of colon tiles, with a model. In half of them a ninth of the tissue is tumour."""
    folder = tmp_path_factory.mktemp("mosaics")
    tool("make_cohort.py", folder, "--tiles", 6, "--images", 36, "--seed", 11)
    hg.train(folder / "train", folder / "m", epochs=3, ensemble=False)
    return folder


def test_a_small_focus_is_found_and_pointed_to(mosaics, tmp_path):
    tested = hg.evaluate(mosaics / "test", tmp_path, model=mosaics / "m").methods["m"]
    hits, drawn = pointing(mosaics, tested.trial.results)
    assert tested.scores["macro_f1"].value >= 0.9
    assert np.mean(hits) >= 0.9
    assert np.mean(drawn) < 0.01


def test_a_model_of_photographs_calls_normal_tissue_on_glass_normal(mosaics, tmp_path):
    def tumours(paths):
        cut = [on_glass(path, tmp_path / path.name) for path in paths]
        return sum(hg.classify(mosaics / "m", path).call.prediction == "tumour" for path in cut)

    # The cut takes away a focus that lies near the edge.
    foci, paths = pd.read_csv(mosaics / "foci.csv", index_col=0), mosaics.glob("test/tumour/*")
    distances = np.hypot(foci.x - 448, foci.y - 448)
    assert tumours(sorted(paths, key=lambda path: distances[path.name])[:2]) == 2
    assert tumours(mosaics.glob("test/normal/*")) <= 1
