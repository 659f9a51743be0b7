"""Slides as bags of patch features, held for training in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from napari_histograph.features.scaling import signed_root
from napari_histograph.files.cache import Spill
from napari_histograph.methods.pooling.adjacency import Sparse
from napari_histograph.progress import Progress
from napari_histograph.results.result import Result
from napari_histograph.settings import NetworkSettings

_MEMORY_BYTES = 2 * 2**30
# Small bags share a step, whose cost would otherwise be all overhead.
PATCHES_A_STEP = 4096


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

    def drawn(self, probabilities: Tensor, count: int, random: torch.Generator) -> "Bag":
        """A few patches that stand for the slide, drawn by their (N,) probabilities.

        Each stands for the more patches the less likely it was, so a pooling of them estimates that
        of the slide. Their neighbours come too, for the GNN, but stand for none.
        """
        picks, times = probabilities.multinomial(count, True, generator=random).unique(
            return_counts=True
        )
        kept, adjacency = self.adjacency.around(picks, times / (count * probabilities[picks]))
        return Bag(self.features[kept], adjacency)


class BagStore:
    """A list of bags. Those past the memory budget wait in files."""

    def __init__(self, spill: Spill, device: torch.device, budget: int = _MEMORY_BYTES) -> None:
        self._spill, self.device, self._budget = spill, device, budget
        self._bags: list[Bag | Path] = []
        self.sizes: list[int] = []
        self.width = 0

    def append(self, bag: Bag) -> None:
        size = bag.features.nbytes + bag.adjacency.columns.nbytes + bag.adjacency.starts.nbytes
        self._budget -= size
        self._bags.append(bag.to(self.device) if self._budget >= 0 else self._saved(bag, size))
        self.sizes.append(len(bag.features))
        self.width = bag.features.shape[1]

    def _saved(self, bag: Bag, size: int) -> Path:
        path = self._spill.claim(size) / f"{len(self._bags)}.safetensors"
        graph = {"columns": bag.adjacency.columns, "starts": bag.adjacency.starts}
        path.write_bytes(save({"features": bag.features, **graph}))
        return path

    def __getitem__(self, index: int) -> Bag:
        return self.in_place(index).to(self.device)

    def in_place(self, index: int) -> Bag:
        """On whichever device it waits. Of one in a file, only the rows that get used are read."""
        bag = self._bags[index]
        if isinstance(bag, Bag):
            return bag
        saved = load_file(bag)
        return Bag(saved.pop("features"), Sparse(**saved))

    def features(self, index: int) -> Tensor:
        return self.in_place(index).features

    def batches(self, slides: Sequence[int], progress: Progress) -> Iterator[Bag]:
        length = max(PATCHES_A_STEP // max(self.sizes), 1)
        for start in range(0, len(slides), length):
            progress.check()
            yield Bag.batch([self[index] for index in slides[start : start + length]])

    def sample(self, index: int, count: int) -> Tensor:
        """Up to `count` of a bag's features, on the CPU, in a random order that is fixed."""
        order = torch.randperm(self.sizes[index], generator=torch.Generator().manual_seed(0))
        return self.features(index)[order[:count]].cpu()
