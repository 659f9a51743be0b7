"""Slides as bags of patch features, held for training in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from napari_histograph.nn.adjacency import Sparse
from napari_histograph.nn.scaling import signed_root
from napari_histograph.result import Result
from napari_histograph.settings import NetworkSettings

_MEMORY_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Bag:
    features: Tensor
    adjacency: Sparse

    @classmethod
    def of(cls, result: Result, settings: NetworkSettings) -> "Bag":
        assert result.features is not None
        assert result.graph is not None
        adjacency = Sparse.from_pairs(torch.from_numpy(result.graph.edges()), len(result.grid))
        features = torch.from_numpy(result.features.values)
        return cls(signed_root(features) if settings.root_features else features, adjacency)

    @classmethod
    def batch(cls, bags: Sequence["Bag"]) -> "Bag":
        """(B, N, D), padded to the largest."""
        features = pad_sequence([bag.features for bag in bags], batch_first=True)
        return cls(features, Sparse.batch([bag.adjacency for bag in bags]))

    def to(self, device: torch.device) -> "Bag":
        return Bag(self.features.to(device), self.adjacency.to(device))

    def drawn(self, chances: Tensor, count: int, random: torch.Generator) -> "Bag":
        """A few patches that stand for the slide, drawn by their (N,) chances.

        Each stands for the more patches the less likely it was, so a pooling of them estimates that
        of the slide. Their neighbours come too, for the GNN, but stand for none.
        """
        picks, times = chances.multinomial(count, True, generator=random).unique(return_counts=True)
        kept, adjacency = self.adjacency.around(picks, times / (count * chances[picks]))
        return Bag(self.features[kept], adjacency)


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
        return self.in_place(index).to(self.device)

    def in_place(self, index: int) -> Bag:
        """On whichever device it waits. Of one in a file, only the rows that get used are read."""
        bag = self._bags[index]
        if isinstance(bag, Bag):
            return bag
        saved = load_file(bag)
        return Bag(saved.pop("features"), Sparse(**saved))

    def sample(self, index: int, count: int) -> Tensor:
        """Up to `count` of a bag's features, on the CPU, in a random order that is fixed."""
        order = torch.randperm(self.sizes[index], generator=torch.Generator().manual_seed(0))
        return self.in_place(index).features[order[:count]].cpu()
