"""Learning from slides of thousands of patches, of which each step sees a few."""

import pytest
import torch
from drawings import write_large_bags
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_histograph as hg
from napari_histograph.methods.linear import cohort as slides
from napari_histograph.methods.linear.exemplars import recurring
from napari_histograph.methods.pooling.adjacency import Sparse
from napari_histograph.methods.pooling.bags import Bag
from napari_histograph.methods.pooling.ensemble import make_network
from napari_histograph.progress import Epoch
from napari_histograph.settings import NetworkSettings

WIDTH = 16


def random_bag(count, density, seed):
    random = torch.Generator().manual_seed(seed)
    upper = (torch.rand(count, count, generator=random) < density).triu(1)
    features = torch.randn(count, WIDTH, generator=random)
    return Bag(features, Sparse.from_pairs(upper.nonzero(), count)), (upper | upper.T).float()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 29), min_size=1), st.sampled_from([0, 0.05, 0.3]), st.integers(0, 99))
def test_the_graph_around_some_nodes_is_that_part_of_the_matrix(chosen, density, seed):
    (bag, dense), nodes = random_bag(30, density, seed), torch.tensor(sorted(chosen))
    kept, part = bag.adjacency.around(nodes, nodes + 1.0)
    assert set(kept.tolist()) == chosen | set(dense[nodes].nonzero()[:, 1].tolist())
    assert torch.equal(part.matrix.to_dense(), dense[kept][:, kept] + torch.eye(len(kept)))
    assert part.counts[:, 0].tolist() == [n + 1 if n in chosen else 0 for n in kept.tolist()]


@torch.no_grad()
def test_uneven_draws_pool_as_the_whole_slide_does_also_beside_a_small_one():
    (large, _), (small, _) = random_bag(2000, 0.002, 0), random_bag(9, 0.3, 1)
    network, random = make_network(NetworkSettings(), WIDTH, 2), torch.Generator().manual_seed(0)
    network.initialise(large.features, random)
    network.salience[0] = 0.5

    def pooled(bag):
        pooling = network.pool(bag.features, bag.adjacency)
        return (pooling.mass * pooling.values).sum(dim=-2)

    chances = (large.features[:, 1].softmax(dim=0) + 1 / 2000) / 2
    batches = [Bag.batch([large.drawn(chances, 64, random), small]) for _ in range(300)]
    assert max(batch.features.shape[1] for batch in batches) < 500
    found = torch.stack(list(map(pooled, batches))).mean(dim=0)
    torch.testing.assert_close(found[0], pooled(large), atol=0.02, rtol=0)
    torch.testing.assert_close(found[1], pooled(small))


def test_the_exemplar_is_what_patients_share_and_not_what_is_oddest():
    random = torch.Generator().manual_seed(0)
    features = torch.randn(24, 3000, 64, generator=random)
    abnormal, patients = (
        torch.arange(24) >= 12,
        torch.tensor([*range(12), *[12] * 8, 13, 14, 15, 16]),
    )
    features[abnormal, :5, 0] += 12
    features[::2, 10:40, 1] += 30  # A fold, in both classes.
    features[patients == 12, 50:80, 2] += 30  # Ink, on all of one patient's slides.
    cohort = slides.PatchCohort(features.unbind, 24)
    cohort.mean, cohort.deviation = torch.zeros(64), torch.ones(64)
    found = recurring(cohort, abnormal[None], torch.ones(24), patients)[0]
    assert found[abnormal, 0].min() > 10
    assert found[:, 1:3].max() < 4


@pytest.mark.slow
def test_a_tiny_focus_is_found_under_names_that_tell_nothing(tmp_path, monkeypatch):
    classes = "clear", "atypical"
    # As few of each slide as a cohort of hundreds allows.
    monkeypatch.setattr(slides, "_SAMPLED", 2000)
    cohort = write_large_bags(tmp_path / "train", classes, 30, 0)
    model = hg.train(cohort, tmp_path / "model", epochs=3).folder
    unseen = write_large_bags(tmp_path / "test", classes, 12, 1)
    calls = hg.predict(model, unseen, tmp_path / "results").calls
    assert [calls[str(number)].prediction for number in range(12)] == [*classes] * 6


@pytest.mark.slow
def test_draws_repeat_in_a_resumed_run(tmp_path):
    def kill(event):
        if isinstance(event, Epoch):
            raise KeyboardInterrupt

    cohort = write_large_bags(tmp_path / "train", "ab", 6, 0)
    whole = hg.train(cohort, tmp_path / "a", epochs=2).card
    with pytest.raises(KeyboardInterrupt):
        hg.train(cohort, tmp_path / "b", epochs=2, progress=hg.Progress(kill))
    assert hg.train(cohort, tmp_path / "b", epochs=2).card == whole
