"""What turns squares of pixels into features, and on what device."""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from napari_histograph.features.encoders.device import pick_device, pick_precision
from napari_histograph.features.encoders.pretrained import Pretrained, look_up
from napari_histograph.results.result import Provenance
from napari_histograph.settings import Extraction, Runtime

_QUARTER_PIXELS = 112**2
# Quarters in a batch.
_GPU_BATCH = {"mps": 128, "cuda": 512}


@dataclass(frozen=True)
class Encoder:
    """Cheap to make: the network is loaded when first needed, so cached work never waits."""

    network: Pretrained
    provenance: Provenance
    device: torch.device
    dtype: torch.dtype

    def with_mean_token(self) -> "Encoder":
        """As version 1 ran H0-mini, and as the models that it trained still need it."""
        network = replace(self.network, spec=replace(self.network.spec, class_token=False))
        provenance = self.provenance.model_copy(update={"weights_checksum": network.checksum()})
        return replace(self, network=network, provenance=provenance)

    def batches(self, count: int, side: int) -> list[slice]:
        """Cut `count` squares into batches. A photograph is shared evenly among a CPU's cores."""
        if quarters := _GPU_BATCH.get(self.device.type):
            length = max(quarters * _QUARTER_PIXELS // side**2, 1)
            return [slice(first, min(first + length, count)) for first in range(0, count, length)]
        # A transformer's tokens already make one patch a large batch.
        quarters = 0 if self.network.input_size else self.network.spec.cpu_batch
        length, cores = max(quarters * _QUARTER_PIXELS // side**2, 1), torch.get_num_threads()
        number = min(-(-count // (length * cores)) * cores, count)
        return [slice(*ends) for ends in pairwise(n * count // number for n in range(number + 1))]

    def empty_batch(self, length: int, side: int) -> Tensor:
        """(length, side, side, 3) bytes; pinned for a GPU, so that the copy does not wait."""
        pinned = self.device.type == "cuda"
        return torch.empty((length, side, side, 3), dtype=torch.uint8, pin_memory=pinned)


def make_encoder(extraction: Extraction, runtime: Runtime) -> Encoder:
    device, network = pick_device(runtime.device), look_up(extraction.encoder, runtime.weights)
    precision = runtime.precision if network.weights else "float32"
    dtype = pick_precision(precision, device, extraction.encoder)
    provenance = Provenance(
        encoder=network.name,
        weights_checksum=network.checksum(),
        encoding="whole" if network.input_size else extraction.encoding,
        precision=str(dtype).removeprefix("torch."),
        stain=extraction.stain,
        glass=extraction.glass,
    )
    return Encoder(network, provenance, device, dtype)
