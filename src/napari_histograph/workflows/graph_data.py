"""A slide's graph, for other graph networks."""

import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from napari_histograph.errors import StorageError
from napari_histograph.results.result import Result


def graph_data(result: Result) -> Data:
    """`x` is the features, `pos` the patches' centres, and `edge_index` each edge both ways."""
    if result.features is None or result.graph is None:
        raise StorageError(
            f"{result.slide.path.name} has no features here. Use patch_graph or classify."
        )
    edges = torch.from_numpy(result.graph.edges().T).long()
    return Data(
        x=torch.from_numpy(result.features.values),
        edge_index=to_undirected(edges, num_nodes=len(result.grid)),
        pos=torch.from_numpy(result.grid.centres).float() if result.slide.positioned else None,
    )
