"""A graph as the networks use it: sparse over patches, dense over clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Dense:
    """The clusters' (..., K, K) symmetric matrix A."""

    matrix: Tensor
    padding = counts = None

    def squared_norm(self) -> Tensor:
        return self.matrix.square().sum(dim=(-2, -1))


@dataclass(frozen=True)
class Sparse:
    """The patches' A + I, by rows: row i holds `columns[starts[i]:starts[i + 1]]`.

    Attributes:
        padding: (B, N, 1) the rows that only bring a batch's slides to one length.
        counts: (..., N, 1) how many patches each node stands for, if the nodes are only a sample.
    """

    columns: Tensor
    starts: Tensor
    padding: Tensor | None = None
    counts: Tensor | None = None

    @classmethod
    def from_pairs(cls, pairs: Tensor, count: int) -> "Sparse":
        """From (E, 2) pairs that name each edge once."""
        one_way = csr_array((np.ones(len(pairs), bool), pairs.T.numpy()), shape=(count, count))
        both = one_way + one_way.T + eye_array(count, dtype=bool, format="csr")
        return cls(torch.from_numpy(both.indices).int(), torch.from_numpy(both.indptr).int())

    @classmethod
    def batch(cls, graphs: Sequence["Sparse"]) -> "Sparse":
        """Side by side, each padded to the largest with nodes that have no edges."""
        degrees = pad_sequence([graph.starts.diff() for graph in graphs], True, -1)
        length = degrees.shape[1]
        columns = torch.cat([graph.columns + n * length for n, graph in enumerate(graphs)])
        starts = pad(degrees.clamp(min=0).flatten().cumsum(0, dtype=torch.int32), (1, 0))
        counts = None
        if any(graph.counts is not None for graph in graphs):
            each = [torch.ones_like(g.degrees) if g.counts is None else g.counts for g in graphs]
            counts = pad_sequence([own.float() for own in each], True)
        return cls(columns, starts, degrees[..., None] < 0, counts)

    def to(self, device: torch.device) -> "Sparse":
        parts = self.columns, self.starts, self.padding, self.counts
        return Sparse(*(part if part is None else part.to(device) for part in parts))  # type: ignore[arg-type]

    def around(self, nodes: Tensor, counts: Tensor) -> tuple[Tensor, "Sparse"]:
        """Some nodes with their neighbours, and the graph of those. Only the former have counts."""
        nodes, counts = nodes.to(self.starts.device), counts.to(self.starts.device)
        kept = self._edges_from(nodes)[1].unique()
        rows, neighbours = self._edges_from(kept)
        columns = torch.searchsorted(kept, neighbours, out_int32=True)
        inside = kept[columns.clamp(max=len(kept) - 1)] == neighbours
        starts = pad(rows[inside].bincount(minlength=len(kept)).cumsum(0).int(), (1, 0))
        own = counts.new_zeros(len(kept)).index_put_((torch.searchsorted(kept, nodes),), counts)
        return kept, Sparse(columns[inside], starts, counts=own[:, None])

    def _edges_from(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """For each edge that leaves one of `nodes`, that node's place among them, and its end."""
        degrees = (self.starts[nodes + 1] - self.starts[nodes]).long()
        rows = torch.repeat_interleave(degrees)
        skipped = self.starts[nodes + 1] - degrees.cumsum(0)
        return rows, self.columns[
            torch.arange(len(rows), device=rows.device) + skipped[rows]
        ].long()

    @property
    def degrees(self) -> Tensor:
        """(..., N, 1) row sums."""
        return self.starts.diff().view((-1, 1) if self.padding is None else self.padding.shape)

    @cached_property
    def matrix(self) -> Tensor:
        """With a batch's slides along its diagonal."""
        ones, side = torch.ones_like(self.columns, dtype=torch.float32), len(self.starts) - 1
        return torch.sparse_csr_tensor(self.starts, self.columns, ones, (side, side))

    def squared_norm(self) -> Tensor:
        """Of A alone."""
        return (self.degrees - 1).clamp(min=0).sum(dim=(-2, -1)).float()


Adjacency = Dense | Sparse


def unpadded(values: Tensor, adjacency: Adjacency, fill: float = 0.0) -> Tensor:
    """(..., N, d) values, with `fill` in the rows that are only padding."""
    return values if adjacency.padding is None else values.masked_fill(adjacency.padding, fill)


def shares(scores: Tensor, adjacency: Adjacency) -> Tensor:
    """A softmax of (..., N, 1) scores over each slide's nodes."""
    if adjacency.counts is not None:
        scores = scores + adjacency.counts.log()
    return unpadded(scores, adjacency, -torch.inf).softmax(dim=-2)


def even_shares(values: Tensor, adjacency: Adjacency) -> Tensor:
    """(..., N, 1) the weights of a mean over each slide's nodes."""
    return shares(torch.zeros_like(values[..., :1]), adjacency)
