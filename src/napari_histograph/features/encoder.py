"""A pretrained network that turns squares of pixels into features."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from napari_histograph.errors import ModelError, SettingsError
from napari_histograph.features.device import pick_device, pick_precision
from napari_histograph.features.weights import find_weights
from napari_histograph.files.identity import checksum
from napari_histograph.result import Provenance
from napari_histograph.settings import Extraction, Runtime

Features = NDArray[np.float32]

CONVOLUTIONAL = {
    "resnet18": "resnet18.tv_in1k",
    "densenet121": "densenet121.tv_in1k",
    "vgg16": "vgg16.tv_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
}
# Pixels in a batch: 32 quarters stay in a CPU's cache, and 512 fill a GPU.
_BATCH_PIXELS = {"cpu": 32 * 112**2, "mps": 128 * 112**2, "cuda": 512 * 112**2}
# cuDNN plans anew for each batch length, so lengths are rounded up to a few.
_CUDA_LENGTH_STEP = 64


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

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            encoder=self.name,
            weights_checksum=self.weights_checksum,
            encoding="quarters" if self.quarters else "whole",
            precision=str(self.dtype).removeprefix("torch."),
        )

    def batch_length(self, side: int) -> int:
        return max(_BATCH_PIXELS[self.device.type] // side**2, 1)

    def empty_batch(self, length: int, side: int) -> Tensor:
        """(length, side, side, 3) bytes; pinned for a GPU, so that the copy does not wait."""
        pinned = self.device.type == "cuda"
        return torch.empty((length, side, side, 3), dtype=torch.uint8, pin_memory=pinned)

    def encode(self, batches: Iterable[Tensor]) -> Iterator[Features]:
        """Features of each batch in turn. A GPU works on one while the last is handed over."""
        network = _load(self)
        waiting: list[tuple[Tensor, torch.cuda.Event]] = []
        for batch in batches:
            features = network(batch)
            if self.device.type != "cuda":
                yield features.cpu().numpy()
                continue
            copy = features.to("cpu", non_blocking=True)
            waiting.append((copy, torch.cuda.current_stream(self.device).record_event()))
            if len(waiting) > 1:
                yield _arrived(*waiting.pop(0))
        yield from (_arrived(*last) for last in waiting)


def _arrived(features: Tensor, copied: torch.cuda.Event) -> Features:
    copied.synchronize()
    return features.numpy()


def make_encoder(extraction: Extraction, runtime: Runtime) -> Encoder:
    device = pick_device(runtime.device)
    name = CONVOLUTIONAL.get(extraction.encoder, extraction.encoder)
    repository, input_size = (
        (f"timm/{name}", None) if extraction.encoder in CONVOLUTIONAL else _look_up(name)
    )
    weights = find_weights(repository, runtime.weights)
    quarters = extraction.encoding == "quarters" and input_size is None
    dtype = pick_precision(runtime.precision, device)
    return Encoder(name, weights, checksum(weights), quarters, input_size, device, dtype)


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


class _Network:
    """Bytes in, float32 features out, on the encoder's device."""

    def __init__(self, model: Any, encoder: Encoder) -> None:
        config = model.pretrained_cfg
        self.device, self.dtype = encoder.device, encoder.dtype
        self.mean, self.deviation = (
            255 * torch.tensor(config[key], device=self.device).view(3, 1, 1)
            for key in ("mean", "std")
        )
        self.model = model.to(self.device, self.dtype, memory_format=torch.channels_last)
        self.copies = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None
        self.most = 2**31

    @torch.inference_mode()
    def __call__(self, batch: Tensor) -> Tensor:
        while True:
            try:
                return torch.cat([self._forward(part) for part in batch.split(self.most)])
            except torch.OutOfMemoryError as error:
                if min(self.most, len(batch)) == 1:
                    raise ModelError(
                        "The GPU has no memory left for even one patch. Free it, or use the CPU."
                    ) from error
                self.most = min(self.most, len(batch)) // 2

    def _forward(self, batch: Tensor) -> Tensor:
        pixels = self._to_gpu(batch, self.copies) if self.copies else batch.to(self.device)
        # Bytes in (N, H, W, C) order already are channels-last.
        images = ((pixels.permute(0, 3, 1, 2) - self.mean) / self.deviation).to(self.dtype)
        return self.model(images)[: len(batch)].float()

    def _to_gpu(self, batch: Tensor, copies: torch.cuda.Stream) -> Tensor:
        length = min(len(batch) + -len(batch) % _CUDA_LENGTH_STEP, self.most)
        compute = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(copies):
            pixels = torch.zeros((length, *batch.shape[1:]), dtype=batch.dtype, device=self.device)
            pixels[: len(batch)].copy_(batch, non_blocking=True)
        compute.wait_stream(copies)
        pixels.record_stream(compute)
        return pixels


@lru_cache(maxsize=1)
def _load(encoder: Encoder) -> _Network:
    import timm

    model = timm.create_model(encoder.name).eval()
    try:
        # timm's own loader would pass over missing keys, and leave those weights random.
        model.load_state_dict(load_file(encoder.weights), strict=True)
    except (RuntimeError, SafetensorError) as error:
        raise ModelError(
            f"{encoder.weights}: is damaged, or does not hold the weights of {encoder.name}."
        ) from error
    model.reset_classifier(0)
    if isinstance(model, timm.models.ResNet):
        _fold_batch_norm(model)
    return _Network(model, encoder)


def _fold_batch_norm(model: nn.Module) -> None:
    """In a ResNet, each batch norm is declared straight after the convolution that feeds it."""
    for parent in list(model.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
