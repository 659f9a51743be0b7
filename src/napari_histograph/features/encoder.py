"""What turns squares of pixels into features, and on what device."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from napari_histograph.features import texture
from napari_histograph.features.catalogue import CONVOLUTIONAL as CONVOLUTIONAL
from napari_histograph.features.catalogue import TEXTURE, Pretrained, look_up
from napari_histograph.features.device import pick_device, pick_precision
from napari_histograph.result import Provenance
from napari_histograph.settings import Extraction, Runtime, Stain

# Quarters in a batch. On a CPU, each core has its own, and a stop waits for it.
_QUARTER_PIXELS = 112**2
_BATCH = {"cpu": 16, "mps": 128, "cuda": 512}
_CPU_BATCH = {CONVOLUTIONAL["resnet18"]: 64, CONVOLUTIONAL["vgg16"]: 24}


@dataclass(frozen=True)
class Encoder:
    """Cheap to make: the network itself is loaded when first needed, so cached work never waits.

    Attributes:
        network: None for the texture features, which are computed on the CPU whatever the device.
        quarters: a patch is the mean of its four quarters, which overlapping patches share.
    """

    network: Pretrained | None
    weights_checksum: str
    quarters: bool
    device: torch.device
    dtype: torch.dtype
    stain: Stain

    @property
    def name(self) -> str:
        return self.network.name if self.network else TEXTURE

    @property
    def weights(self) -> Path | None:
        return self.network.weights if self.network else None

    @property
    def input_size(self) -> int | None:
        """The side that the network insists on, if it does."""
        return self.network.input_size if self.network else None

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            encoder=self.name,
            weights_checksum=self.weights_checksum,
            encoding="quarters" if self.quarters else "whole",
            precision=str(self.dtype).removeprefix("torch."),
            stain=self.stain,
        )

    def batches(self, count: int, side: int) -> list[slice]:
        """Cut `count` squares into batches. A photograph is shared evenly among a CPU's cores."""
        quarters = _BATCH[self.device.type]
        if self.device.type != "cpu":
            length = max(quarters * _QUARTER_PIXELS // side**2, 1)
            return [slice(first, min(first + length, count)) for first in range(0, count, length)]
        # A transformer's tokens already make one patch a large batch.
        quarters = 0 if self.input_size else _CPU_BATCH.get(self.name, quarters)
        length, cores = max(quarters * _QUARTER_PIXELS // side**2, 1), torch.get_num_threads()
        number = min(-(-count // (length * cores)) * cores, count)
        return [slice(*ends) for ends in pairwise(n * count // number for n in range(number + 1))]

    def empty_batch(self, length: int, side: int) -> Tensor:
        """(length, side, side, 3) bytes; pinned for a GPU, so that the copy does not wait."""
        pinned = self.device.type == "cuda"
        return torch.empty((length, side, side, 3), dtype=torch.uint8, pin_memory=pinned)


def make_encoder(extraction: Extraction, runtime: Runtime) -> Encoder:
    device, quarters = pick_device(runtime.device), extraction.encoding == "quarters"
    if extraction.encoder == TEXTURE:
        return Encoder(None, texture.VERSION, quarters, device, torch.float32, extraction.stain)
    network = look_up(extraction.encoder, runtime.weights)
    dtype = pick_precision(runtime.precision, device, extraction.encoder)
    quarters = quarters and network.input_size is None
    return Encoder(network, network.checksum, quarters, device, dtype, extraction.stain)
