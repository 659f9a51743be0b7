"""What turns squares of pixels into features, and on what device."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from napari_histograph.features.encoders import texture
from napari_histograph.features.encoders.catalogue import TEXTURE, EncoderSpec
from napari_histograph.features.encoders.device import pick_device, pick_precision
from napari_histograph.features.encoders.pretrained import Pretrained, look_up
from napari_histograph.results.result import Provenance
from napari_histograph.settings import Extraction, GlassHandling, Runtime, Stain

_QUARTER_PIXELS = 112**2
# Quarters in a batch.
_GPU_BATCH = {"mps": 128, "cuda": 512}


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
    glass: GlassHandling

    @property
    def name(self) -> str:
        return self.network.name if self.network else TEXTURE

    @property
    def spec(self) -> EncoderSpec:
        return self.network.spec if self.network else EncoderSpec()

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
            glass=self.glass,
        )

    def with_mean_token(self) -> "Encoder":
        """As version 1 ran H0-mini, and as the models that it trained still need it."""
        if self.network is None:
            return self
        network = replace(self.network, spec=replace(self.spec, class_token=False))
        return replace(self, network=network, weights_checksum=network.checksum)

    def batches(self, count: int, side: int) -> list[slice]:
        """Cut `count` squares into batches. A photograph is shared evenly among a CPU's cores."""
        if quarters := _GPU_BATCH.get(self.device.type):
            length = max(quarters * _QUARTER_PIXELS // side**2, 1)
            return [slice(first, min(first + length, count)) for first in range(0, count, length)]
        # A transformer's tokens already make one patch a large batch.
        quarters = 0 if self.input_size else self.spec.cpu_batch
        length, cores = max(quarters * _QUARTER_PIXELS // side**2, 1), torch.get_num_threads()
        number = min(-(-count // (length * cores)) * cores, count)
        return [slice(*ends) for ends in pairwise(n * count // number for n in range(number + 1))]

    def empty_batch(self, length: int, side: int) -> Tensor:
        """(length, side, side, 3) bytes; pinned for a GPU, so that the copy does not wait."""
        pinned = self.device.type == "cuda"
        return torch.empty((length, side, side, 3), dtype=torch.uint8, pin_memory=pinned)


def make_encoder(extraction: Extraction, runtime: Runtime) -> Encoder:
    device, quarters = pick_device(runtime.device), extraction.encoding == "quarters"
    pixels = extraction.stain, extraction.glass
    if extraction.encoder == TEXTURE:
        return Encoder(None, texture.VERSION, quarters, device, torch.float32, *pixels)
    network = look_up(extraction.encoder, runtime.weights)
    dtype = pick_precision(runtime.precision, device, extraction.encoder)
    quarters = quarters and network.input_size is None
    return Encoder(network, network.checksum, quarters, device, dtype, *pixels)
