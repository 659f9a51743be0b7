"""The networks that DiffPool has to beat. Each pools a slide's patches in one step."""

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from napari_histograph.methods.pooling import network
from napari_histograph.methods.pooling.adjacency import Sparse, even_shares, shares, unpadded
from napari_histograph.settings import NetworkSettings

_RMDL_WIDTHS = (128, 64, 64)


class _Weighted(network.BagNetwork):
    """A weighted mean of the patches, and two linear layers."""

    @abstractmethod
    def weigh(self, features: Tensor, adjacency: Sparse) -> tuple[Tensor, Tensor]:
        """The (N, d) values to average, and their (N, 1) weights."""

    def pool(self, features: Tensor, adjacency: Sparse) -> network.Pooling:
        return network.Pooling(*self.weigh(features, adjacency), features.new_ones(1, 1))

    def classify(self, values: Tensor, pooling: network.Pooling) -> network.Output:
        return network.Output(self.head(values[..., 0, :]), [pooling])


class AttentionPooling(_Weighted):
    def __init__(self, features: int, outputs: int, settings: NetworkSettings) -> None:
        super().__init__(features)
        width = settings.width
        self.embed = network.patch_embedding(features, width)
        self.attention = network.Attention(width)
        self.head = network.classifier_head(width, outputs)

    def weigh(self, features: Tensor, adjacency: Sparse) -> tuple[Tensor, Tensor]:
        embeddings = self.embed(features)
        return embeddings, self.attention(embeddings, adjacency)


class RMDL(_Weighted):
    """Each layer's max over patches joins a patch's last local feature, to weigh its features."""

    def __init__(self, features: int, outputs: int, settings: NetworkSettings) -> None:
        super().__init__(features)
        width = settings.width
        widths = pairwise((features, *_RMDL_WIDTHS))
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in widths)
        self.dropout = nn.Dropout(0.5)
        self.score = nn.Sequential(
            network.patch_embedding(sum(_RMDL_WIDTHS) + _RMDL_WIDTHS[-1], width),
            nn.Linear(width, 1),
        )
        self.head = nn.Sequential(
            network.patch_embedding(features, width), nn.Linear(width, outputs)
        )

    def weigh(self, features: Tensor, adjacency: Sparse) -> tuple[Tensor, Tensor]:
        local, even, peaks = features, even_shares(features, adjacency).mT, []
        for layer in self.layers:
            local = layer(local)
            local = local - even @ local  # Instance norm, over this slide's patches.
            local = local * (even @ local.square() + 1e-5).rsqrt()
            local = self.dropout(leaky_relu(local, 0.2))
            peak = unpadded(local, adjacency, -torch.inf).amax(dim=-2, keepdim=True)
            peaks.append(peak.expand_as(local))
        return features, shares(self.score(torch.cat([local, *peaks], dim=-1)), adjacency)


class MeanPooling(_Weighted):
    def __init__(self, features: int, outputs: int, settings: NetworkSettings) -> None:
        super().__init__(features)
        self._make_embedding(features, settings.width)
        self.head = network.classifier_head(settings.width, outputs)

    def _make_embedding(self, features: int, width: int) -> None:
        self.embed = network.patch_embedding(features, width)

    def _embedded(self, features: Tensor, adjacency: Sparse) -> Tensor:
        return self.embed(features)

    def weigh(self, features: Tensor, adjacency: Sparse) -> tuple[Tensor, Tensor]:
        return self._embedded(features, adjacency), even_shares(features, adjacency)


class MaxPooling(MeanPooling):
    """A cluster for each unit, holding the patch that excites it most: evidence needs a sum."""

    def pool(self, features: Tensor, adjacency: Sparse) -> network.Pooling:
        nodes = self._embedded(features, adjacency)
        best = unpadded(nodes, adjacency, -torch.inf).argmax(dim=-2, keepdim=True)
        weights, width = torch.zeros_like(nodes).scatter_(-2, best, 1.0), nodes.shape[-1]
        return network.Pooling(nodes, weights, nodes.new_full((width, 1), 1 / width))

    def classify(self, values: Tensor, pooling: network.Pooling) -> network.Output:
        return network.Output(self.head(values.diagonal(dim1=-2, dim2=-1)), [pooling])
