"""Slides as bags of patch features, held for training in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from napari_histograph.nn.adjacency import Sparse
from napari_histograph.result import Result

_MEMORY_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Bag:
    features: Tensor
    adjacency: Sparse

    @classmethod
    def of(cls, result: Result) -> "Bag":
        assert result.features is not None
        assert result.graph is not None
        adjacency = Sparse.from_pairs(torch.from_numpy(result.graph.edges()), len(result.grid))
        return cls(torch.from_numpy(result.features.values), adjacency)

    @classmethod
    def batch(cls, bags: Sequence["Bag"]) -> "Bag":
        """(B, N, D), padded to the largest."""
        features = pad_sequence([bag.features for bag in bags], batch_first=True)
        return cls(features, Sparse.batch([bag.adjacency for bag in bags]))

    def to(self, device: torch.device) -> "Bag":
        adjacency = Sparse(self.adjacency.columns.to(device), self.adjacency.starts.to(device))
        return Bag(self.features.to(device), adjacency)


class BagStore:
    """A list of bags. Those past the memory budget wait in files in `folder`."""

    def __init__(self, folder: Path, device: torch.device, budget: int = _MEMORY_BYTES) -> None:
        self._folder, self.device, self._budget = folder, device, budget
        self._bags: list[Bag | Path] = []
        self.sizes: list[int] = []

    def append(self, bag: Bag) -> None:
        self.sizes.append(len(bag.features))
        self._budget -= bag.features.nbytes + bag.adjacency.columns.nbytes
        if self._budget >= 0:
            self._bags.append(bag.to(self.device))
            return
        path = self._folder / f"{len(self._bags)}.safetensors"
        graph = {"columns": bag.adjacency.columns, "starts": bag.adjacency.starts}
        path.write_bytes(save({"features": bag.features, **graph}))
        self._bags.append(path)

    def __getitem__(self, index: int) -> Bag:
        bag = self._bags[index]
        if isinstance(bag, Bag):
            return bag
        saved = load_file(bag)
        return Bag(saved.pop("features"), Sparse(**saved)).to(self.device)

    def sample(self, index: int, count: int) -> Tensor:
        """Up to `count` of a bag's features, on the CPU, in a random order that is fixed."""
        order = torch.randperm(self.sizes[index], generator=torch.Generator().manual_seed(0))
        return self[index].features[order[:count]].cpu()
