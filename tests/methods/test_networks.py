import pytest
import torch
from torch.autograd import grad
from torch.nn.functional import cross_entropy, leaky_relu
from torch_geometric.nn import dense_diff_pool

from napari_histograph.methods.linear.cohort import PatchCohort
from napari_histograph.methods.linear.discriminant import discriminants, find_saliences
from napari_histograph.methods.pooling.adjacency import Dense, Sparse
from napari_histograph.methods.pooling.bags import Bag
from napari_histograph.methods.pooling.convolutions import Sage, neighbourhood_mean
from napari_histograph.methods.pooling.diffpool import (
    PaperUnit,
    WeightedDiffPool,
)
from napari_histograph.methods.pooling.ensemble import make_network
from napari_histograph.methods.pooling.evidence import patch_evidence
from napari_histograph.settings import NetworkSettings

KINDS = [{}, {"depth": 1}, {"depth": 3}, {"network": "paper"}, {"method": "attention"}]
KINDS += [{"method": name} for name in ("mean", "max", "rmdl", "gcn-mean", "gcn-max")]


@pytest.fixture
def graph():
    torch.manual_seed(0)
    upper = (torch.rand(30, 30) < 0.15).triu(1)
    upper[7] = upper[:, 7] = False
    return torch.randn(30, 12), Sparse.from_pairs(upper.nonzero(), 30), (upper | upper.T).float()


def network_of(kind, sample):
    network = make_network(NetworkSettings(width=16, **kind), 12, 3)
    network.initialise(sample, torch.Generator().manual_seed(0))
    if isinstance(network, WeightedDiffPool):  # Its linear part starts at zero.
        for values in (network.salience, network.linear.weight):
            values.data.normal_(0, 0.3)
    return network.eval()


def test_the_mean_over_a_neighbourhood_and_its_gradient_are_alike_sparse_and_dense(graph):
    nodes, sparse, dense = graph
    looped, sage = dense + torch.eye(30), Sage(12, 5)
    expected = looped @ nodes.requires_grad_() / looped.sum(dim=1, keepdim=True)
    for adjacency in (sparse, Dense(dense)):
        found = neighbourhood_mean(nodes, adjacency)
        slopes = [grad(m.sin().sum(), nodes, retain_graph=True)[0] for m in (found, expected)]
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*slopes)
        own = sage.finish(sage.convolution.lin_l(expected))
        torch.testing.assert_close(sage(nodes, adjacency), own)


def test_the_graph_convolutions_are_kipf_and_wellings(graph):
    nodes, sparse, dense = graph
    network, scale = network_of({"method": "gcn-mean"}, nodes), (dense.sum(dim=1) + 1).rsqrt()
    matrix, expected = scale[:, None] * (dense + torch.eye(30)) * scale, nodes
    for layer in network.convolutions:
        expected = leaky_relu(matrix @ expected @ layer.lin.weight.T + layer.bias)
    torch.testing.assert_close(network.pool(nodes, sparse).embeddings, expected)


@pytest.mark.parametrize(("method", "pool"), [("mean", torch.mean), ("max", torch.amax)])
def test_fixed_pooling_is_the_plain_mean_or_max(graph, method, pool):
    nodes, sparse, _ = graph
    network = network_of({"method": method}, nodes)
    expected = network.head(pool(network.embed(nodes), dim=0))
    torch.testing.assert_close(network(nodes, sparse).logits, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_slide_gives_the_same_in_a_padded_batch_as_alone(graph, kind):
    nodes, _, dense = graph
    network = network_of(kind, nodes)
    bags = [
        Bag(nodes[:n], Sparse.from_pairs(dense[:n, :n].triu(1).nonzero(), n)) for n in (9, 30, 1)
    ]
    batch = Bag.batch(bags)
    together = network(batch.features + 5 * batch.adjacency.padding, batch.adjacency)
    alone = [network(bag.features, bag.adjacency) for bag in bags]
    torch.testing.assert_close(together.logits, torch.stack([each.logits for each in alone]))
    if together.levels[0].assignment is not None:
        links = [a.levels[0].link_loss(b.adjacency) for a, b in zip(alone, bags, strict=True)]
        found = together.levels[0].link_loss(batch.adjacency)
        torch.testing.assert_close(found, torch.stack(links).mean())


@pytest.mark.parametrize("kind", KINDS)
def test_the_output_layers_scale_and_order_the_logits(graph, kind):
    nodes, sparse, _ = graph
    before = (network := network_of(kind, nodes))(nodes, sparse).logits
    for layer in network.output_layers():
        for values in layer.parameters():
            values.data = values.data.flip(0) / 4
    torch.testing.assert_close(network(nodes, sparse).logits, before.flip(0) / 4)


def test_the_discriminant_finds_two_patches_in_a_hundred_and_diffpool_starts_as_it():
    torch.manual_seed(0)
    features, labels = torch.randn(120, 100, 12), torch.arange(120) % 2
    features[1::2, :2, :4] += 3
    features = 3 * features + 5
    known = PatchCohort(features[:60].unbind, 60), labels[:60], torch.ones(60)
    found = discriminants(*known, torch.cat([torch.zeros(1, 12), find_saliences(*known, [0], 1)]))
    logits = found.logits(features[60:])
    diffuse, focal = (logits.argmax(dim=2) == labels[60:]).float().mean(dim=1)
    assert diffuse < 0.85 < 0.95 < focal
    network = make_network(NetworkSettings(), 12, 2)
    network.initialise(features[0], torch.Generator())
    network.start_from(found.saliences[1], found.weights[1], found.biases[1])
    network.attention.score.weight.data.zero_()
    own = network(
        network.standardise(features[61]), Sparse.from_pairs(torch.empty(0, 2).long(), 100)
    ).logits
    torch.testing.assert_close(own, logits[1, 1], rtol=1e-4, atol=1e-4)


def test_sparse_pooling_matches_dense_diff_pool(graph):
    nodes, sparse, dense = graph
    unit = PaperUnit(12, 5, 4)
    pooling = unit(nodes, sparse)
    values, adjacency, link, entropy = dense_diff_pool(
        unit.embed(nodes, Dense(dense)), dense, unit.assign(nodes, Dense(dense))
    )
    torch.testing.assert_close(pooling.values, values[0])
    torch.testing.assert_close(pooling.adjacency.matrix, adjacency[0])
    torch.testing.assert_close(pooling.link_loss(sparse), link)
    torch.testing.assert_close(pooling.entropy_loss(), entropy)


@pytest.mark.parametrize("kind", [{}, {"network": "paper"}])
def test_the_levels_have_32_then_8_clusters(graph, kind):
    nodes, sparse, _ = graph
    levels = network_of(kind, nodes)(nodes, sparse).levels
    assert [tuple(level.assignment.shape) for level in levels] == [(30, 32), (32, 8)]


@pytest.mark.parametrize("kind", KINDS)
def test_patch_order_changes_nothing(graph, kind):
    nodes, sparse, dense = graph
    network, order = network_of(kind, nodes), torch.randperm(30)
    shuffled = Sparse.from_pairs(dense[order][:, order].triu(1).nonzero(), 30)
    torch.testing.assert_close(
        network(nodes[order], shuffled).logits, network(nodes, sparse).logits
    )


@pytest.mark.parametrize("kind", KINDS)
def test_evidence_points_at_the_patches_that_a_trained_network_rests_on(kind):
    """Their mean is the logit by construction, so only where they lie can show them right."""
    torch.manual_seed(0)
    bags, labels = torch.randn(64, 20, 12), torch.arange(64) % 2
    bags[1::2, :3, :4] += 4
    lone = Sparse.from_pairs(torch.empty(0, 2, dtype=torch.long), 20)
    network = make_network(NetworkSettings(width=16, **kind), 12, 2).eval()
    network.initialise(bags.flatten(end_dim=1), torch.Generator().manual_seed(0))
    batch = Sparse.batch([lone] * 56)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(30):
        optimiser.zero_grad()
        cross_entropy(network(bags[8:], batch).logits, labels[8:]).backward()
        optimiser.step()
    with torch.no_grad():
        outputs = [network(bag, lone) for bag in bags[1:8:2]]
        evidence = torch.stack([patch_evidence(network, out.levels[0]) for out in outputs])
    logits, lead = torch.stack([out.logits for out in outputs]), evidence[..., 1] - evidence[..., 0]
    torch.testing.assert_close(evidence.mean(dim=1), logits - logits.mean(dim=1, keepdim=True))
    assert lead[:, :3].relu().sum() / lead.relu().sum() > 0.6  # By chance it would be 0.15.


@torch.no_grad()
def test_with_a_linear_head_evidence_is_attention_times_the_patchs_own_vote(graph):
    nodes, sparse, _ = graph
    network = network_of({"method": "attention"}, nodes)
    network.head = torch.nn.Linear(16, 3)
    embeddings = network.embed(nodes)
    votes = network.head(embeddings)
    expected = (
        30 * network.attention(embeddings, sparse) * (votes - votes.mean(dim=1, keepdim=True))
    )
    torch.testing.assert_close(patch_evidence(network, network.pool(nodes, sparse)), expected)
