"""Tiles in, probabilities out, as quickly as the machine allows."""

import copy

import torch
from torch import Tensor, nn

from napari_histograph.methods.tiles.hcgcn import Cell
from napari_histograph.results.fusion import Probabilities

# Pixels in a batch that is only looked at. On a CPU, small ones stay in the cache.
_BATCH_PIXELS = {"cpu": 64 * 64**2, "mps": 256 * 64**2, "cuda": 2048 * 64**2}


def batch_length(device: torch.device, tile_size: int) -> int:
    return max(_BATCH_PIXELS[device.type] // tile_size**2, 1)


class Voter:
    """A frozen copy of a network, made quick: from (B, S, S, 3) bytes to probabilities."""

    def __init__(self, network: nn.Module, dtype: torch.dtype, tile_size: int) -> None:
        self._device, self._dtype = next(network.parameters()).device, dtype
        self.batch_length = batch_length(self._device, tile_size)
        self._network = copy.deepcopy(network).eval()
        for part in self._network.modules():
            if isinstance(part, Cell):
                part.fuse_batch_norm()
        # Weights are cast once. Batch norms keep float32 statistics, at no cost in time.
        for part in self._network.modules():
            if isinstance(part, nn.Conv2d | nn.Linear):
                part.to(dtype)

    @torch.inference_mode()
    def __call__(self, tiles: Tensor) -> Probabilities:
        logits = self._network(tiles.to(self._device).permute(0, 3, 1, 2), self._dtype)
        return logits.cpu().double().softmax(dim=1).numpy()
