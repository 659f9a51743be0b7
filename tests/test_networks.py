import pytest
import torch
from torch_geometric.nn import SAGEConv, dense_diff_pool
from torch_geometric.utils import add_self_loops, dense_to_sparse

from napari_histograph.methods.pooling import make_network
from napari_histograph.nn.adjacency import Dense, Sparse
from napari_histograph.nn.diffpool import PaperUnit, Sage, entropy_loss, link_loss
from napari_histograph.nn.evidence import patch_evidence
from napari_histograph.settings import NetworkSettings

KINDS = [{}, {"depth": 1}, {"depth": 3}, {"network": "paper"}, {"method": "attention"}]


@pytest.fixture
def graph():
    torch.manual_seed(0)
    upper = (torch.rand(30, 30) < 0.15).triu(1)
    upper[7] = upper[:, 7] = False
    return torch.randn(30, 12), Sparse.from_pairs(upper.nonzero(), 30), (upper | upper.T).float()


def network_of(kind, sample):
    network = make_network(NetworkSettings(width=16, **kind), 12, 3)
    network.initialise(sample, torch.Generator().manual_seed(0))
    return network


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
    expected = 30 * network.attention(embeddings) * (votes - votes.mean(dim=1, keepdim=True))
    torch.testing.assert_close(patch_evidence(network, network.pool(nodes, sparse)), expected)
