"""The networks that DiffPool has to beat. Each pools a slide's patches in one step."""

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from napari_histograph.methods.layers import Attention, classifier_head, patch_embedding
from napari_histograph.methods.pooling.adjacency import Adjacency, even_shares, shares, unpadded
from napari_histograph.methods.pooling.network import BagNetwork, Output, Pooling

_GCN_LAYERS = 3
_RMDL_WIDTHS = (128, 64, 64)


class _Weighted(BagNetwork):
    """A weighted mean of the patches, and two linear layers."""

    @abstractmethod
    def weigh(self, features: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        """The (N, d) values to average, and their (N, 1) weights."""

    def pool(self, features: Tensor, adjacency: Adjacency) -> Pooling:
        return Pooling(*self.weigh(features, adjacency), features.new_ones(1, 1))

    def classify(self, values: Tensor, pooling: Pooling) -> Output:
        return Output(self.head(values[..., 0, :]), [pooling])


class AttentionPooling(_Weighted):
    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__(features)
        self.embed = patch_embedding(features, width)
        self.attention = Attention(width)
        self.head = classifier_head(width, classes)

    def weigh(self, features: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        embeddings = self.embed(features)
        return embeddings, self.attention(embeddings, adjacency)


class RMDL(_Weighted):
    """Each layer's max over patches joins a patch's last local feature, to weigh its features."""

    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__(features)
        widths = pairwise((features, *_RMDL_WIDTHS))
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in widths)
        self.dropout = nn.Dropout(0.5)
        self.score = nn.Sequential(
            patch_embedding(sum(_RMDL_WIDTHS) + _RMDL_WIDTHS[-1], width), nn.Linear(width, 1)
        )
        self.head = nn.Sequential(patch_embedding(features, width), nn.Linear(width, classes))

    def weigh(self, features: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        local, even, peaks = features, even_shares(features, adjacency).mT, []
        for layer in self.layers:
            local = layer(local)
            local = local - even @ local  # Instance norm, over this slide's patches.
            local = local * (even @ local.square() + 1e-5).rsqrt()
            local = self.dropout(leaky_relu(local, 0.2))
            peak = unpadded(local, adjacency, -torch.inf).amax(dim=-2, keepdim=True)
            peaks.append(peak.expand_as(local))
        return features, shares(self.score(torch.cat([local, *peaks], dim=-1)), adjacency)


class GraphConvolution(nn.Linear):
    """Kipf and Welling's D^-1/2 (A + I) D^-1/2 H W + b."""

    def forward(self, nodes: Tensor, adjacency: Adjacency) -> Tensor:  # type: ignore[override]
        scale = (adjacency.degrees + 1).rsqrt()
        values = nodes @ self.weight.T * scale
        return (adjacency @ values + values) * scale + self.bias


class FixedPooling(BagNetwork):
    """The mean or the max over patches, after a patch embedding or three graph convolutions."""

    def __init__(self, features: int, classes: int, width: int, graph: bool, peak: bool) -> None:
        super().__init__(features)
        widths = pairwise([features] + [width] * _GCN_LAYERS * graph)
        self.convolutions = nn.ModuleList(GraphConvolution(*pair) for pair in widths)
        self.embed = nn.Identity() if graph else patch_embedding(features, width)
        self.head, self._peak = classifier_head(width, classes), peak

    def pool(self, features: Tensor, adjacency: Adjacency) -> Pooling:
        nodes = self.embed(features)
        for convolution in self.convolutions:
            nodes = leaky_relu(convolution(nodes, adjacency))
        if not self._peak:
            return Pooling(nodes, even_shares(nodes, adjacency), nodes.new_ones(1, 1))
        # A cluster for each unit, holding the patch that excites it most. Evidence needs a sum.
        best = unpadded(nodes, adjacency, -torch.inf).argmax(dim=-2, keepdim=True)
        width = nodes.shape[-1]
        weights = torch.zeros_like(nodes).scatter_(-2, best, 1.0)
        return Pooling(nodes, weights, nodes.new_full((width, 1), 1 / width))

    def classify(self, values: Tensor, pooling: Pooling) -> Output:
        pooled = values.diagonal(dim1=-2, dim2=-1) if self._peak else values[..., 0, :]
        return Output(self.head(pooled), [pooling])
