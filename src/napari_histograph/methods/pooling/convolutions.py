"""PyTorch Geometric's layers on our batches. Import it only where a graph network runs."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import SAGEConv, dense_diff_pool
from torch_geometric.utils import spmm

from napari_histograph.methods.pooling.adjacency import Adjacency, Dense, Sparse, unpadded


class _SymmetricProduct(torch.autograd.Function):
    """A X, whose gradient is A G. torch's own would transpose A at every step."""

    @staticmethod
    def forward(context: Any, values: Tensor, matrix: Tensor) -> Tensor:
        context.matrix = matrix
        return spmm(matrix, values.flatten(end_dim=-2)).view(values.shape)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _SymmetricProduct.apply(gradient, context.matrix), None


def neighbourhood_mean(values: Tensor, adjacency: Adjacency) -> Tensor:
    """Over a node and its neighbours."""
    if isinstance(adjacency, Sparse):
        return _SymmetricProduct.apply(values, adjacency.matrix) / adjacency.degrees.clamp(min=1)
    return (adjacency.matrix @ values + values) / (adjacency.matrix.sum(dim=-1, keepdim=True) + 1)


class Sage(nn.Module):
    """h' = LeakyReLU(LayerNorm(W mean(h over a node and its neighbours))).

    The paper has batch norm, which with one slide a step learns on each slide's own statistics and
    then fails in evaluation.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution = SAGEConv(inputs, outputs, root_weight=False)
        self.finish = nn.Sequential(nn.LayerNorm(outputs), nn.LeakyReLU())

    def forward(self, nodes: Tensor, adjacency: Adjacency) -> Tensor:
        if isinstance(adjacency, Dense):  # DenseSAGEConv has a root weight, which the paper lacks.
            return self.finish(self.convolution.lin_l(neighbourhood_mean(nodes, adjacency)))
        rows = self.convolution(nodes.flatten(end_dim=-2), adjacency.matrix)
        return self.finish(rows.unflatten(0, nodes.shape[:-1]))


def coarsen(scores: Tensor, adjacency: Adjacency) -> tuple[Tensor, Dense]:
    """S = softmax(scores), and A' = S^T A S.

    `dense_diff_pool` needs an N x N matrix, so the patches themselves take a sparse product.
    """
    assignment = unpadded(scores.softmax(dim=-1), adjacency)
    if isinstance(adjacency, Sparse):
        neighbours = _SymmetricProduct.apply(assignment, adjacency.matrix) - assignment
        return assignment, Dense(assignment.mT @ neighbours)
    pooled = dense_diff_pool(scores, adjacency.matrix, scores)[1]
    return assignment, Dense(pooled.view(scores.shape[:-2] + pooled.shape[1:]))
