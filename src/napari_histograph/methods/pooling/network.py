"""What every classifier of a bag of patch features has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_histograph.features.scaling import deviations
from napari_histograph.methods.pooling.adjacency import Adjacency, Dense, Sparse, shares
from napari_histograph.training.module import last_linear

_TINY = 1e-12


@dataclass(frozen=True)
class Pooling:
    """N nodes pooled into K clusters, whose values are `weights.T @ embeddings`.

    In training, every shape has the slides of a batch as its first axis.

    Attributes:
        embeddings: (N, d) Z.
        weights: (N, K) how much of each node goes into each cluster's value.
        mass: (K, 1) each cluster's share of the slide's attention; it sums to one.
        assignment: (N, K) S, whose rows sum to one; None if the network has no clusters.
        adjacency: of the clusters.
        features: (K, D) each cluster's plain mean features, if the next level clusters by them.
    """

    embeddings: Tensor
    weights: Tensor
    mass: Tensor
    assignment: Tensor | None = None
    adjacency: Dense | None = None
    features: Tensor | None = None

    @property
    def values(self) -> Tensor:
        return self.weights.mT @ self.embeddings

    def link_loss(self, before: Adjacency) -> Tensor:
        """|A - S S^T| / N^2, from |A|^2 - 2 trace(A') + |S^T S|^2, which needs no N x N matrix."""
        assert self.assignment is not None
        assert self.adjacency is not None
        squared = (
            before.squared_norm()
            - 2 * self.adjacency.matrix.diagonal(dim1=-2, dim2=-1).sum(dim=-1)
            + (self.assignment.mT @ self.assignment).square().sum(dim=(-2, -1))
        )
        nodes = self.assignment.detach().sum(dim=(-2, -1))
        return (squared.clamp(min=_TINY).sqrt() / nodes**2).mean()

    def entropy_loss(self) -> Tensor:
        assert self.assignment is not None
        entropy = -(self.assignment * torch.log(self.assignment + _TINY)).sum(dim=(-2, -1))
        return (entropy / self.assignment.detach().sum(dim=(-2, -1))).mean()


@dataclass(frozen=True)
class Output:
    """The (classes,) logits, and the pooling of each level, the patches' first."""

    logits: Tensor
    levels: list[Pooling]


class BagNetwork(nn.Module, ABC):
    """Split in two at the first pooling, which is linear in the patches: see `evidence`.

    A subclass takes the number of features, the number of outputs, and the `NetworkSettings`.
    """

    mean: Tensor
    deviation: Tensor
    head: nn.Module
    starts_linear = False

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))

    def standardise(self, features: Tensor) -> Tensor:
        """By the training set's statistics."""
        return (features - self.mean).div_(self.deviation)

    def output_layers(self) -> list[nn.Linear]:
        return [last_linear(self.head)]

    @abstractmethod
    def pool(self, features: Tensor, adjacency: Sparse) -> Pooling:
        """Pool (N, D) standardised features."""

    @abstractmethod
    def classify(self, values: Tensor, pooling: Pooling) -> Output:
        """Finish from the (..., K, d) values of the first level's clusters."""

    def forward(self, features: Tensor, adjacency: Sparse) -> Output:
        pooling = self.pool(features, adjacency)
        return self.classify(pooling.values, pooling)

    def initialise(self, sample: Tensor, generator: torch.Generator) -> None:
        """Prepare to learn from (N, D) features of training patches."""
        self.mean.copy_(sample.mean(dim=0))
        self.deviation.copy_(deviations(sample))


class Attention(nn.Module):
    """a = softmax over patches of w^T (tanh(V h) * sigmoid(U h)), from (N, d) to (N, 1)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(width, 2 * (width // 2))
        self.score = nn.Linear(width // 2, 1, bias=False)

    def forward(
        self, embeddings: Tensor, adjacency: Adjacency, prior: Tensor | float = 0.0
    ) -> Tensor:
        """`prior` is added to the scores."""
        value, gate = self.gates(embeddings).chunk(2, dim=-1)
        return shares(self.score(value.tanh() * gate.sigmoid()) + prior, adjacency)


def patch_embedding(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, width), nn.LeakyReLU())


def classifier_head(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.LeakyReLU(), nn.Linear(width, classes))
