"""Which pretrained network turns squares of pixels into features, and on what device."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from napari_histograph.errors import SettingsError
from napari_histograph.features.device import pick_device, pick_precision
from napari_histograph.features.weights import find_weights
from napari_histograph.files.identity import remembered_checksum
from napari_histograph.result import Provenance
from napari_histograph.settings import Extraction, Runtime, Stain

CONVOLUTIONAL = {
    "resnet18": "resnet18.tv_in1k",
    "densenet121": "densenet121.tv_in1k",
    "vgg16": "vgg16.tv_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
}
# Quarters in a batch. On a CPU, each core has its own, and a stop waits for it.
_QUARTER_PIXELS = 112**2
_BATCH = {"cpu": 16, "mps": 128, "cuda": 512}
_CPU_BATCH = {CONVOLUTIONAL["resnet18"]: 64, CONVOLUTIONAL["vgg16"]: 24}


@dataclass(frozen=True)
class Encoder:
    """Cheap to make: the network itself is loaded when first needed, so cached work never waits.

    Attributes:
        quarters: a patch is the mean of its four quarters, which overlapping patches share.
        input_size: the side that the network insists on, if it does.
    """

    name: str
    weights: Path
    weights_checksum: str
    quarters: bool
    input_size: int | None
    device: torch.device
    dtype: torch.dtype
    stain: Stain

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
    device = pick_device(runtime.device)
    name = CONVOLUTIONAL.get(extraction.encoder, extraction.encoder)
    repository, input_size = (
        (f"timm/{name}", None) if extraction.encoder in CONVOLUTIONAL else _look_up(name)
    )
    weights = find_weights(repository, runtime.weights)
    quarters = extraction.encoding == "quarters" and input_size is None
    dtype = pick_precision(runtime.precision, device, extraction.encoder)
    return Encoder(
        name,
        weights,
        remembered_checksum(weights),
        quarters,
        input_size,
        device,
        dtype,
        extraction.stain,
    )


def _look_up(name: str) -> tuple[str, int | None]:
    import timm

    if name not in timm.list_pretrained() + timm.list_models():
        raise SettingsError(
            f"There is no encoder called {name!r}. Use {', '.join(CONVOLUTIONAL)} or a timm name."
        )
    config = timm.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise SettingsError(f"The encoder {name!r} has no pretrained weights.")
    return config.hf_hub_id, config.input_size[-1] if config.fixed_input_size else None
