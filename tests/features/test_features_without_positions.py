import csv
import os
import re

import h5py
import numpy as np
import pytest
import torch
from test_feature_files import CELLS, ROW_BY_ROW, clam, fill, values, write

import napari_histograph as hg
from napari_histograph.errors import SettingsError, SlideError
from napari_histograph.files.discovery import find_slides

QUICK = {"epochs": 2, "ensemble": False}
# Numbers that bfloat16 holds exactly.
EXACT = torch.from_numpy(values()).bfloat16().float()


def bare(path, features):
    return write(path, {"features": features})


def pt(path, saved, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(saved, path.with_suffix(".pt"), **options)
    return path.with_suffix(".pt")


def clam_pt(path, features):
    return pt(path, torch.from_numpy(features))


def npy(path, array):
    np.save(path.with_suffix(".npy"), array)
    return path.with_suffix(".npy")


def stamp_1(path, features):
    datasets = {"feats": features, "coords": CELLS[:, ::-1] * 224}
    return write(path, datasets, file={"extractor": "STAMP-extract-1.0.3_ctranspath"})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unplaced")
    return hg.train(fill(folder / "cohort", clam_pt), folder / "model", **QUICK)


FORMS = {
    "h5": lambda p: bare(p, EXACT.numpy()),
    "h5 in a batch": lambda p: bare(p, EXACT.numpy()[None]),
    "STAMP 1": lambda p: stamp_1(p, EXACT.numpy()),
    "npy": lambda p: npy(p, EXACT.numpy()),
    "npy by columns": lambda p: npy(p, np.asfortranarray(EXACT.numpy().astype(">f8"))),
    "pt": lambda p: pt(p, EXACT),
    "float16": lambda p: pt(p, EXACT.half()),
    "bfloat16": lambda p: pt(p, EXACT.bfloat16()),
    "pooled maps": lambda p: pt(p, EXACT[..., None, None]),
    "parameter": lambda p: pt(p, torch.nn.Parameter(EXACT)),
    "view": lambda p: pt(p, torch.cat([-EXACT, EXACT]).T.contiguous().T[12:]),
    "dict": lambda p: pt(p, {"label": np.int64(1), "name": "a", "features": EXACT[None]}),
    "numpy in pt": lambda p: pt(p, {"feats": np.asfortranarray(EXACT.numpy())}),
    "torch 1.5": lambda p: pt(
        p, {"n": torch.arange(3), "features": EXACT}, _use_new_zipfile_serialization=False
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_rows_in_order_and_no_scale(tmp_path, form):
    found = hg.patch_graph(FORMS[form](tmp_path / "a.h5"), slide_mpp=0.5)
    assert np.array_equal(found.features.values, EXACT.numpy())
    assert (found.slide.positioned, found.slide.mpp) == (False, None)


@pytest.mark.parametrize("graph", ["both", "spatial", "feature"])
def test_only_look_alikes_are_joined_whatever_graph_says(tmp_path, graph):
    twins = np.tile(100 * np.eye(6, 16, dtype=np.float32), (2, 1)) + values()
    found = hg.patch_graph(npy(tmp_path / "a", twins), graph=graph, edge_distance=20)
    assert sorted(found.graph.edges().tolist()) == [[n, n + 6] for n in range(6)]


@pytest.mark.parametrize("shape", [(16,), (1, 16), (1, 1, 16)])
def test_one_row_is_one_patch(tmp_path, shape):
    found = hg.patch_graph(pt(tmp_path / "a", EXACT[0].reshape(shape)))
    assert np.array_equal(found.features.values, EXACT[:1].numpy())


@pytest.mark.parametrize("save", [write, pt])
def test_a_batch_of_one_keeps_its_positions(tmp_path, save):
    path = save(tmp_path / "a.h5", {"features": values()[None], "coords": CELLS[None] * 512})
    found = hg.patch_graph(path)
    assert np.array_equal(found.features.values, values()[ROW_BY_ROW])
    assert np.array_equal(found.grid.coords, CELLS[ROW_BY_ROW] * 512)
    assert found.slide.fingerprint == hg.info(clam(tmp_path / "b.h5", values())).fingerprint


class Maker:
    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize(
    "save",
    [
        pt,
        lambda path, saved: pt(path, saved, _use_new_zipfile_serialization=False),
        lambda path, saved: npy(path, np.array([saved])),
    ],
)
def test_no_code_in_a_file_is_run(tmp_path, save):
    with pytest.raises(SlideError, match=r"no code in it is run|Python objects"):
        hg.info(save(tmp_path / "a", {"features": EXACT, "more": Maker(tmp_path / "made")}))
    assert not (tmp_path / "made").exists()


def test_clams_folders_give_each_slide_once_and_with_positions_if_it_has_them(tmp_path):
    for name in "ab":
        pt(tmp_path / "pt_files" / name, EXACT)
        write(tmp_path / "patches" / f"{name}.h5", {"coords": CELLS})
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/a.jpg").touch()
    placed = clam(tmp_path / "h5_files/a.h5", values())
    assert find_slides(tmp_path) == [placed, tmp_path / "pt_files/b.pt"]


def test_weights_labels_and_coords_are_no_slides_but_a_damaged_file_is_named(tmp_path):
    folder, weights = fill(tmp_path, clam_pt) / "normal", torch.nn.Linear(16, 2).state_dict()
    pt(folder / "s_0_checkpoint", weights)
    pt(tmp_path / "best", {"epoch": 3, "model": weights})
    npy(folder / "labels", np.arange(16))
    npy(folder / "s_coords", CELLS * 256.0)
    write(folder / "s.0.h5", {"coords": CELLS})
    (folder / "cut.pt").write_bytes((folder / "s.0.pt").read_bytes()[:-300])
    found = hg.check(tmp_path)
    assert found.classes == {"normal": 5, "tumour": 5}
    assert ["cut.pt: cannot be read as a feature" in problem for problem in found.problems] == [
        True
    ]


def test_a_model_that_learnt_without_positions_never_uses_them(trained, tmp_path):
    placed = hg.classify(trained.folder, clam(tmp_path / "a.h5", values(99, True)))
    unplaced = hg.classify(trained.folder, bare(tmp_path / "b.h5", values(99, True)))
    assert (trained.card.settings.graph, placed.call.prediction) == ("feature", "tumour")
    assert placed.call.probabilities == pytest.approx(unplaced.call.probabilities, abs=1e-5)
    assert np.array_equal(placed.grid.coords, CELLS[ROW_BY_ROW] * 512)


def test_one_file_without_positions_gives_the_whole_cohort_a_feature_graph(tmp_path):
    bare(fill(tmp_path / "cohort", clam) / "normal/a.h5", values(50))
    card = hg.train(tmp_path / "cohort", tmp_path / "model", **QUICK).card
    assert card.settings.graph == "feature"


def test_a_copy_in_another_order_and_form_is_known_but_an_edited_one_is_not(tmp_path):
    rows = np.random.default_rng(0).normal(size=(500, 16)).astype(np.float32)
    known = hg.info(bare(tmp_path / "a.h5", rows)).fingerprint
    assert hg.info(npy(tmp_path / "a", rows[::-1].astype(np.float16))).fingerprint == known
    rows[1, 0] += 1
    assert hg.info(bare(tmp_path / "a.h5", rows)).fingerprint != known


def test_any_edit_changes_the_revision_of_a_large_file_though_its_time_is_put_back(tmp_path):
    coords = 256 * np.stack(np.divmod(np.arange(10_000), 100), axis=1)
    path = clam(tmp_path / "a.h5", np.zeros((10_000, 1024), np.float32), coords)
    before, status = hg.info(path), path.stat()
    with h5py.File(path, "r+") as file:
        file["features"][81, 0] = 1
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hg.info(path).revision != before.revision


def test_a_pt_file_is_exported_as_hdf5_with_no_coords(trained, tmp_path):
    result = hg.classify(trained.folder, pt(tmp_path / "a", EXACT.bfloat16()))
    with h5py.File(hg.export(result, "hdf5", tmp_path / "out.h5")) as file:
        assert list(file) == ["features"]
        assert np.array_equal(file["features"], EXACT.numpy())


def test_a_result_gives_rows_and_no_places_or_areas(trained, tmp_path):
    rows = values(99)
    rows[7] += 4
    hg.predict(trained.folder, npy(tmp_path / "a", rows), tmp_path / "out", slide_mpp=0.5)
    with (tmp_path / "out/a/patches.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert [line["row"] for line in table] == list(map(str, range(12)))
    assert "x" not in table[0]
    assert max(table, key=lambda line: float(line["evidence_tumour"]))["row"] == "7"
    page = hg.export(tmp_path / "out/a", "report", tmp_path / "a.html").read_text()
    assert "No positions" in page
    assert "<p>7, " in page
    assert not re.search("mm²|µm| pixels", page)
    for format in ("geojson", "regions", "ome-zarr"):
        with pytest.raises(SettingsError, match="gives no positions"):
            hg.export(tmp_path / "out/a", format, tmp_path / format)


def test_a_model_that_learnt_with_positions_flags_a_call_without_them(tmp_path):
    model = hg.train(fill(tmp_path / "cohort", clam), tmp_path / "model", **QUICK).folder
    assert "no positions" in hg.classify(model, bare(tmp_path / "a.h5", values(99))).call.flags
    assert "no positions" not in hg.classify(model, clam(tmp_path / "b.h5", values(99))).call.flags
