"""DiffPool: the paper's network, and the weighted one that also finds a small tumour."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from napari_histograph.features.neighbours import k_means
from napari_histograph.methods.pooling import network
from napari_histograph.methods.pooling.adjacency import Adjacency, Sparse, even_shares
from napari_histograph.methods.pooling.convolutions import Sage, coarsen, neighbourhood_mean
from napari_histograph.settings import NetworkSettings
from napari_histograph.training.module import last_linear

_TINY = 1e-12


def diffpool(features: int, outputs: int, settings: NetworkSettings) -> network.BagNetwork:
    kind = PaperDiffPool if settings.network == "paper" else WeightedDiffPool
    return kind(features, outputs, settings)


def cluster_counts(settings: NetworkSettings) -> list[int]:
    """At each level: four times as many as at the next."""
    return [settings.clusters * 4**level for level in reversed(range(settings.depth))]


class PaperUnit(nn.Module):
    """Z = GNN(A, H), S = softmax(GNN'(A, H)), H' = S^T Z."""

    def __init__(self, inputs: int, width: int, clusters: int) -> None:
        super().__init__()
        self.embed = Sage(inputs, width)
        self.assign = Sage(inputs, clusters)

    def forward(self, nodes: Tensor, adjacency: Adjacency) -> network.Pooling:
        assignment, pooled = coarsen(self.assign(nodes, adjacency), adjacency)
        return network.Pooling(
            embeddings=self.embed(nodes, adjacency),
            weights=assignment,
            mass=assignment.mT @ even_shares(assignment, adjacency),
            assignment=assignment,
            adjacency=pooled,
        )


class PaperDiffPool(network.BagNetwork):
    """`depth` units, one more GNN, a mean over clusters and two linear"""

    def __init__(self, features: int, outputs: int, settings: NetworkSettings) -> None:
        super().__init__(features)
        width = settings.width
        self.units = nn.ModuleList(
            PaperUnit(width if level else features, width, count)
            for level, count in enumerate(cluster_counts(settings))
        )
        self.last = Sage(width, width)
        self.head = network.classifier_head(width, outputs)

    def pool(self, features: Tensor, adjacency: Sparse) -> network.Pooling:
        return self.units[0](features, adjacency)

    def classify(self, values: Tensor, pooling: network.Pooling) -> network.Output:
        levels = [pooling]
        for unit in list(self.units)[1:]:
            levels.append(unit(values, levels[-1].adjacency))
            values = levels[-1].values
        return network.Output(
            self.head(self.last(values, levels[-1].adjacency).mean(dim=-2)), levels
        )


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
    ) -> network.Pooling:
        nearness = features @ self.prototypes.T - self.prototypes.square().sum(dim=1) / 2
        smoothed = (nearness + neighbourhood_mean(nearness, adjacency)) / 2
        assignment, pooled = coarsen(smoothed * features.shape[-1] ** -0.5, adjacency)
        shares = assignment * mass
        pooled_mass = shares.sum(dim=-2, keepdim=True)
        return network.Pooling(
            embeddings=nodes + self.embed(nodes, adjacency),
            weights=shares / (pooled_mass + _TINY),
            mass=pooled_mass.mT,
            assignment=assignment,
            adjacency=pooled,
            features=(assignment / (assignment.sum(dim=-2, keepdim=True) + _TINY)).mT @ features,
        )


class WeightedDiffPool(network.BagNetwork):
    """A patch embedding, attention for w, `depth` units, one more GNN and a readout by mass.

    A fixed linear discriminant runs beside them. Its salience is added to attention's scores, and
    its logits for each patch are pooled as the embeddings are, in their last columns.
    """

    salience: Tensor
    starts_linear = True

    def __init__(self, features: int, outputs: int, settings: NetworkSettings) -> None:
        super().__init__(features)
        width = settings.width
        self.embed = network.patch_embedding(features, width)
        self.attention = network.Attention(width)
        self.units = nn.ModuleList(
            WeightedUnit(features, width, count) for count in cluster_counts(settings)
        )
        self.last = Sage(width, width)
        self.head = network.classifier_head(width, outputs)
        self.linear = nn.Linear(features, outputs).requires_grad_(False)
        self.register_buffer("salience", torch.zeros(features))

    @torch.no_grad()
    def start_from(self, salience: Tensor, weight: Tensor, bias: Tensor) -> None:
        """Call as a discriminant does, and leave the rest to learn what that gets wrong."""
        self.salience.copy_(salience * self.deviation)
        self.linear.weight.copy_(weight * self.deviation)
        self.linear.bias.copy_(bias + weight @ self.mean)
        for values in last_linear(self.head).parameters():
            values.zero_()

    def output_layers(self) -> list[nn.Linear]:
        return [*super().output_layers(), self.linear]

    def initialise(self, sample: Tensor, generator: torch.Generator) -> None:
        """Each level's prototypes start as k-means centres of the level below."""
        super().initialise(sample, generator)
        for values in self.linear.parameters():
            values.zero_()
        points = self.standardise(sample)
        for level in range(len(self.units)):
            prototypes = self.get_parameter(f"units.{level}.prototypes")
            points = k_means(points, len(prototypes), generator, rounds=10)
            prototypes.data.copy_(points)

    def pool(self, features: Tensor, adjacency: Sparse) -> network.Pooling:
        nodes = self.embed(features)
        mass = self.attention(nodes, adjacency, features @ self.salience[:, None])
        pooling = self.units[0](nodes, features, adjacency, mass)
        return replace(
            pooling, embeddings=torch.cat([pooling.embeddings, self.linear(features)], -1)
        )

    def classify(self, values: Tensor, pooling: network.Pooling) -> network.Output:
        levels, outputs = [pooling], self.linear.out_features
        values, linear = values[..., :-outputs], (pooling.mass * values[..., -outputs:]).sum(dim=-2)
        for unit in list(self.units)[1:]:
            below = levels[-1]
            levels.append(unit(values, below.features, below.adjacency, below.mass))
            values = levels[-1].values
        values = values + self.last(values, levels[-1].adjacency)
        return network.Output(self.head((levels[-1].mass * values).sum(dim=-2)) + linear, levels)
