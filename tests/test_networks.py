import pytest
import torch
from torch_geometric.nn import GCNConv, SAGEConv, dense_diff_pool
from torch_geometric.utils import add_self_loops, dense_to_sparse

from napari_histograph.methods.linear.cohort import PatchCohort
from napari_histograph.methods.linear.discriminant import discriminants, find_saliences
from napari_histograph.methods.pooling.adjacency import Dense, Sparse
from napari_histograph.methods.pooling.bags import Bag
from napari_histograph.methods.pooling.comparisons import GraphConvolution
from napari_histograph.methods.pooling.diffpool import (
    PaperUnit,
    Sage,
    WeightedDiffPool,
    entropy_loss,
    link_loss,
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


def test_the_sparse_product_and_its_gradient_match_the_dense(graph):
    nodes, sparse, dense = graph
    nodes.requires_grad_()
    slopes = [torch.autograd.grad((a @ nodes).sin().sum(), nodes)[0] for a in (sparse, dense)]
    torch.testing.assert_close(sparse @ nodes, dense @ nodes)
    torch.testing.assert_close(*slopes)


def test_the_gnn_is_pygs_graphsage_without_a_root_weight(graph):
    nodes, sparse, dense = graph
    ours, theirs = Sage(12, 5), SAGEConv(12, 5, root_weight=False)
    theirs.lin_l.load_state_dict(ours.linear.state_dict())
    expected = ours.finish(theirs(nodes, add_self_loops(dense_to_sparse(dense)[0])[0]))
    torch.testing.assert_close(ours(nodes, sparse), expected)
    torch.testing.assert_close(ours(nodes, Dense(dense)), expected)


def test_the_graph_convolution_is_pygs(graph):
    nodes, sparse, dense = graph
    ours, theirs = GraphConvolution(12, 5), GCNConv(12, 5)
    theirs.load_state_dict({"lin.weight": ours.weight, "bias": ours.bias})
    torch.testing.assert_close(ours(nodes, sparse), theirs(nodes, dense_to_sparse(dense)[0]))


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
        links = [
            link_loss(b.adjacency, a.levels[0].assignment) for a, b in zip(alone, bags, strict=True)
        ]
        found = link_loss(batch.adjacency, together.levels[0].assignment)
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
    own = network(network.standardise(features[61]), Dense(torch.zeros(100, 100))).logits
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
    torch.testing.assert_close(link_loss(sparse, pooling.assignment), link)
    torch.testing.assert_close(entropy_loss(pooling.assignment), entropy)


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
@pytest.mark.parametrize("count", [1, 30])
def test_evidence_averages_to_the_centred_logits(graph, kind, count):
    nodes, _, dense = graph
    network = network_of(kind, nodes)
    with torch.no_grad():
        output = network(
            nodes[:count], Sparse.from_pairs(dense[:count, :count].triu(1).nonzero(), count)
        )
        evidence = patch_evidence(network, output.levels[0])
    torch.testing.assert_close(evidence.mean(dim=0), output.logits - output.logits.mean())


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
