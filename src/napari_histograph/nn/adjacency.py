"""A graph as the networks use it: sparse over patches, dense over clusters."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch_geometric.index import index2ptr
from torch_geometric.utils import to_undirected


class Adjacency(Protocol):
    """A symmetric matrix A without self loops."""

    @property
    def degrees(self) -> Tensor:
        """(N, 1) row sums."""

    def __matmul__(self, values: Tensor) -> Tensor: ...

    def squared_norm(self) -> Tensor: ...


@dataclass(frozen=True)
class Dense:
    matrix: Tensor

    @property
    def degrees(self) -> Tensor:
        return self.matrix.sum(dim=-1, keepdim=True)

    def __matmul__(self, values: Tensor) -> Tensor:
        return self.matrix @ values

    def squared_norm(self) -> Tensor:
        return self.matrix.square().sum()


@dataclass(frozen=True)
class Sparse:
    """Compressed rows: node i's neighbours are `columns[starts[i]:starts[i + 1]]`."""

    columns: Tensor
    starts: Tensor

    @classmethod
    def from_pairs(cls, pairs: Tensor, count: int) -> "Sparse":
        """From (E, 2) pairs that name each edge once."""
        rows, columns = to_undirected(pairs.T.long(), num_nodes=count)
        return cls(columns.int(), index2ptr(rows, count).int())

    @property
    def degrees(self) -> Tensor:
        return self.starts.diff()[:, None]

    def __matmul__(self, values: Tensor) -> Tensor:
        return _SymmetricProduct.apply(values, self)

    def squared_norm(self) -> Tensor:
        return self.starts[-1].float()


class _SymmetricProduct(torch.autograd.Function):
    """A X, whose gradient is A G.

    Scattering messages takes E x D memory and, on a GPU, sums in an order that changes from run to
    run. Gathering rows does neither.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, adjacency: Sparse) -> Tensor:
        context.adjacency = adjacency
        return embedding_bag(
            adjacency.columns,
            values.detach().contiguous(),
            adjacency.starts,
            mode="sum",
            include_last_offset=True,
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.adjacency @ gradient, None
