"""DiffPool: the paper's network, and the weighted one that also finds a small tumour."""

import torch
from torch import Tensor, nn

from napari_histograph.nn.adjacency import Adjacency, Dense
from napari_histograph.nn.attention import Attention, classifier_head, patch_embedding
from napari_histograph.nn.bag import BagNetwork, Output, Pooling
from napari_histograph.nn.neighbours import k_means
from napari_histograph.settings import NetworkSettings

_TINY = 1e-12


def neighbourhood_mean(values: Tensor, adjacency: Adjacency) -> Tensor:
    """Over a node and its neighbours. It commutes with a linear map, which so can go first."""
    return (adjacency @ values + values) / (adjacency.degrees + 1)


class Sage(nn.Module):
    """h' = LeakyReLU(LayerNorm(W mean(h over a node and its neighbours))).

    The paper has batch norm, which with one slide a step learns on each slide's own statistics and
    then fails in evaluation.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.finish = nn.Sequential(nn.LayerNorm(outputs), nn.LeakyReLU())

    def forward(self, nodes: Tensor, adjacency: Adjacency) -> Tensor:
        return self.finish(neighbourhood_mean(self.linear(nodes), adjacency))


def cluster_counts(settings: NetworkSettings) -> list[int]:
    """At each level: four times as many as at the next."""
    return [settings.clusters * 4**level for level in reversed(range(settings.depth))]


def _coarsen(adjacency: Adjacency, assignment: Tensor) -> Dense:
    """A' = S^T A S."""
    return Dense(assignment.mT @ (adjacency @ assignment))


class PaperUnit(nn.Module):
    """Z = GNN(A, H), S = softmax(GNN'(A, H)), H' = S^T Z."""

    def __init__(self, inputs: int, width: int, clusters: int) -> None:
        super().__init__()
        self.embed = Sage(inputs, width)
        self.assign = Sage(inputs, clusters)

    def forward(self, nodes: Tensor, adjacency: Adjacency) -> Pooling:
        assignment = self.assign(nodes, adjacency).softmax(dim=-1)
        return Pooling(
            embeddings=self.embed(nodes, adjacency),
            weights=assignment,
            mass=assignment.mean(dim=-2)[..., None],
            assignment=assignment,
            adjacency=_coarsen(adjacency, assignment),
        )


class PaperDiffPool(BagNetwork):
    """`depth` units, one more GNN, a mean over clusters and two linear layers."""

    def __init__(self, features: int, classes: int, settings: NetworkSettings) -> None:
        super().__init__(features)
        width = settings.width
        self.units = nn.ModuleList(
            PaperUnit(width if level else features, width, count)
            for level, count in enumerate(cluster_counts(settings))
        )
        self.last = Sage(width, width)
        self.head = classifier_head(width, classes)

    def pool(self, features: Tensor, adjacency: Adjacency) -> Pooling:
        return self.units[0](features, adjacency)

    def classify(self, values: Tensor, pooling: Pooling) -> Output:
        levels = [pooling]
        for unit in list(self.units)[1:]:
            levels.append(unit(values, levels[-1].adjacency))
            values = levels[-1].values
        return Output(self.head(self.last(values, levels[-1].adjacency).mean(dim=-2)), levels)


class WeightedUnit(nn.Module):
    """Z = H + GNN(A, H), and H' = (S w)^T Z / S^T w for node weights w that sum to one.

    A cluster is then the mean of what matters in it, not of its bulk, and its mass S^T w is its
    weight at the next level.

    S is a softmax over learnt prototypes, of minus the squared distance to a node's features, which
    are smoothed over the graph. Assigned from H, as in the paper, nodes all fall in one cluster:
    the label alone gives no reason to tell tissues apart.
    """

    def __init__(self, features: int, width: int, clusters: int) -> None:
        super().__init__()
        self.embed = Sage(width, width)
        self.prototypes = nn.Parameter(torch.zeros(clusters, features))

    def forward(
        self, nodes: Tensor, features: Tensor, adjacency: Adjacency, mass: Tensor
    ) -> Pooling:
        nearness = features @ self.prototypes.T - self.prototypes.square().sum(dim=1) / 2
        smoothed = (nearness + neighbourhood_mean(nearness, adjacency)) / 2
        assignment = (smoothed * features.shape[1] ** -0.5).softmax(dim=1)
        shares = assignment * mass
        pooled_mass = shares.sum(dim=0)
        return Pooling(
            embeddings=nodes + self.embed(nodes, adjacency),
            weights=shares / (pooled_mass + _TINY),
            mass=pooled_mass[:, None],
            assignment=assignment,
            adjacency=_coarsen(adjacency, assignment),
            features=assignment.T @ features / (assignment.sum(dim=0)[:, None] + _TINY),
        )


class WeightedDiffPool(BagNetwork):
    """A patch embedding, attention for w, `depth` units, one more GNN and a readout by mass."""

    def __init__(self, features: int, classes: int, settings: NetworkSettings) -> None:
        super().__init__(features)
        width = settings.width
        self.embed = patch_embedding(features, width)
        self.attention = Attention(width)
        self.units = nn.ModuleList(
            WeightedUnit(features, width, count) for count in cluster_counts(settings)
        )
        self.last = Sage(width, width)
        self.head = classifier_head(width, classes)

    def initialise(self, sample: Tensor, generator: torch.Generator) -> None:
        """Each level's prototypes start as k-means centres of the level below."""
        super().initialise(sample, generator)
        points = self.standardise(sample)
        for level in range(len(self.units)):
            prototypes = self.get_parameter(f"units.{level}.prototypes")
            points = k_means(points, len(prototypes), generator, rounds=10)
            prototypes.data.copy_(points)

    def pool(self, features: Tensor, adjacency: Adjacency) -> Pooling:
        nodes = self.embed(features)
        return self.units[0](nodes, features, adjacency, self.attention(nodes))

    def classify(self, values: Tensor, pooling: Pooling) -> Output:
        levels = [pooling]
        for unit in list(self.units)[1:]:
            below = levels[-1]
            levels.append(unit(values, below.features, below.adjacency, below.mass))
            values = levels[-1].values
        values = values + self.last(values, levels[-1].adjacency)
        return Output(self.head((levels[-1].mass * values).sum(dim=-2)), levels)


def link_loss(adjacency: Adjacency, assignment: Tensor) -> Tensor:
    """|A - S S^T| / N^2, from |A|^2 - 2 sum(S * AS) + |S^T S|^2, which needs no N x N matrix."""
    squared = (
        adjacency.squared_norm()
        - 2 * (assignment * (adjacency @ assignment)).sum()
        + (assignment.T @ assignment).square().sum()
    )
    return squared.clamp(min=_TINY).sqrt() / len(assignment) ** 2


def entropy_loss(assignment: Tensor) -> Tensor:
    return -(assignment * torch.log(assignment + _TINY)).sum(dim=-1).mean()
