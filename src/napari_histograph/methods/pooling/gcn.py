"""The comparisons that have the graph, but no clusters."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import leaky_relu
from torch_geometric.nn.conv.gcn_conv import GCNConv, gcn_norm

from napari_histograph.methods.pooling.adjacency import Sparse
from napari_histograph.methods.pooling.comparisons import MaxPooling, MeanPooling

_LAYERS = 3


class GCNMeanPooling(MeanPooling):
    def _make_embedding(self, features: int, width: int) -> None:
        widths = pairwise([features] + [width] * _LAYERS)
        self.convolutions = nn.ModuleList(GCNConv(*pair, normalize=False) for pair in widths)

    def _embedded(self, features: Tensor, adjacency: Sparse) -> Tensor:
        rows = features.flatten(end_dim=-2)
        matrix, _ = gcn_norm(adjacency.matrix, add_self_loops=False)
        for convolution in self.convolutions:
            rows = leaky_relu(convolution(rows, matrix))
        return rows.unflatten(0, features.shape[:-1])


class GCNMaxPooling(GCNMeanPooling, MaxPooling):
    pass
