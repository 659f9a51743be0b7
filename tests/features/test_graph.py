import numpy as np
import pytest
import torch
from drawings import write_bags
from scipy.spatial.distance import cdist, pdist

import napari_histograph as hg
from napari_histograph.features import neighbours
from napari_histograph.features.graph import build_graph
from napari_histograph.progress import Progress
from napari_histograph.settings import GraphSettings

ORIGINS = np.stack(np.meshgrid(np.arange(8), np.arange(5)), axis=2).reshape(-1, 2) * 112
FEATURES = np.random.default_rng(0).normal(size=(40, 16)).astype(np.float32)


def edges(features=FEATURES, origins=ORIGINS, **options):
    graph = build_graph(
        torch.from_numpy(features), origins, 112, GraphSettings(**options), Progress()
    )
    pairs = [tuple(pair) for pair in graph.edges().tolist()]
    assert len(set(pairs)) == len(pairs)
    return set(pairs)


def where(matrix):
    return {tuple(pair) for pair in np.argwhere(np.triu(matrix, 1)).tolist()}


def test_feature_edges_are_the_papers_when_the_degree_is_not_capped():
    distances = cdist(FEATURES, FEATURES)
    eta = np.quantile(pdist(FEATURES), 0.1)
    assert edges(graph="feature", max_neighbours=39) == where(distances < eta)
    assert edges(graph="feature", max_neighbours=39, edge_distance=5) == where(distances < 5)


def test_the_cap_keeps_each_patchs_nearest():
    ranks = cdist(FEATURES, FEATURES).argsort(axis=1).argsort(axis=1)
    expected = where((ranks <= 3) | (ranks <= 3).T)
    assert edges(graph="feature", max_neighbours=3, edge_quantile=1) == expected


def test_spatial_edges_join_the_eight_neighbours():
    assert len(edges(graph="spatial")) == 7 * 5 + 8 * 4 + 2 * 7 * 4


def test_shuffled_edges_keep_the_graphs_shape_but_join_other_patches():
    true, shuffled = edges(), edges(shuffle_edges=True)
    degrees = [sorted(np.bincount(np.ravel(list(pairs)))) for pairs in (true, shuffled)]
    assert degrees[0] == degrees[1]
    assert len(true & shuffled) < 0.4 * len(true)


def test_the_combined_graph_is_the_union():
    assert edges(graph="both") == edges(graph="feature") | edges(graph="spatial")


@pytest.mark.parametrize("kind", ["feature", "spatial", "both"])
def test_one_patch_has_no_edges_and_identical_patches_have_no_loops(kind):
    assert edges(FEATURES[:1], ORIGINS[:1], graph=kind) == set()
    same = edges(np.ones_like(FEATURES), graph=kind)
    assert same
    assert all(first < second for first, second in same)


def test_the_search_for_large_slides_finds_most_true_neighbours(monkeypatch):
    rng = np.random.default_rng(0)
    points = torch.from_numpy(rng.normal(size=(10_000, 8)) @ rng.normal(size=(8, 64))).float()
    monkeypatch.setitem(neighbours.EXACT_LIMIT, "cpu", 10_000)
    exact = neighbours.nearest(points, 8, Progress())
    monkeypatch.setitem(neighbours.EXACT_LIMIT, "cpu", 100)
    found = neighbours.nearest(points, 8, Progress())
    assert 0.95 < (found[:, :, None] == exact[:, None]).any(dim=1).double().mean() < 1


def test_a_slides_graph_is_available_as_pygs_data(tmp_path):
    result = hg.patch_graph(write_bags(tmp_path, [0])[0], graph="spatial")
    data = hg.graph_data(result)
    assert data.validate()
    assert (data.x.shape, data.num_edges, data.is_undirected()) == ((36, 12), 2 * 110, True)
    steps = data.pos[data.edge_index].diff(dim=0).abs().amax(dim=2)
    assert steps.unique().tolist() == [224]
