"""An encoder's network, loaded and kept busy: on every core of a CPU, or ahead of a GPU."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import cache, lru_cache
from threading import Barrier, Lock
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_histograph.errors import ModelError
from napari_histograph.features.encoders.encoder import Encoder
from napari_histograph.features.encoders.texture import texture_features
from napari_histograph.threads import ahead, cores

Features = NDArray[np.float32]
T = TypeVar("T")

# Feeding a GPU, more threads than this were slower.
_MOST_READERS = 4
# cuDNN plans anew for each batch length, so lengths are rounded up to a few.
_CUDA_LENGTH_STEP = 64
_LOADING = Lock()


def encode(
    encoder: Encoder, read: Callable[[T], Tensor], items: Iterable[T]
) -> Generator[Features, None, None]:
    """The features of `read(item)`, a batch of (B, S, S, 3) bytes, for each item in turn."""
    if encoder.network.weights is None:
        yield from ahead(lambda item: texture_features(read(item).numpy()), items, cores())
        return
    with _LOADING:
        network = _load(encoder)
    if encoder.device.type != "cpu":
        with closing(ahead(read, items, min(cores(), _MOST_READERS))) as batches:
            yield from _one_behind(map(network, batches), encoder.device)
        return
    # Each core reads and encodes batches of its own. Cores that share a batch wait for each other
    # at every layer, and all stand still whenever one is needed for reading or for the window.
    count = torch.get_num_threads()
    pool = _lone_threads(count, os.getpid()) if count > 1 else None
    yield from ahead(lambda item: network(read(item)).numpy(), items, count, pool)


@cache
def _lone_threads(count: int, process: int) -> ThreadPoolExecutor:
    """Threads in which torch uses one core. A forked process cannot use its parent's."""
    pool, together = ThreadPoolExecutor(count, "encoder"), Barrier(count)

    def narrow(_: int) -> None:
        torch.get_num_threads()  # A thread's first use of torch would undo the setting.
        torch.set_num_threads(1)
        together.wait()

    list(pool.map(narrow, range(count)))
    torch.set_num_threads(count)  # The last call also sets what later threads start with.
    return pool


def _one_behind(batches: Iterable[Tensor], device: torch.device) -> Iterator[Features]:
    """A CUDA device works on one batch while the last is handed over."""
    if device.type != "cuda":
        yield from (features.cpu().numpy() for features in batches)
        return
    waiting: list[tuple[Tensor, torch.cuda.Event]] = []
    for features in batches:
        copy = features.to("cpu", non_blocking=True)
        waiting.append((copy, torch.cuda.current_stream(device).record_event()))
        if len(waiting) > 1:
            yield _arrived(*waiting.pop(0))
    yield from (_arrived(*last) for last in waiting)


def _arrived(features: Tensor, copied: torch.cuda.Event) -> Features:
    copied.synchronize()
    return features.numpy()


class _Network:
    """Bytes in, float32 features out, on the encoder's device."""

    def __init__(self, encoder: Encoder) -> None:
        # timm takes seconds to import, which work on cached features never needs.
        from napari_histograph.features.encoders.building import TRIAL_SIDE, build
        from napari_histograph.features.encoders.tuning import tune

        model, mean, deviation = build(encoder.network)
        side = encoder.network.input_size or TRIAL_SIDE
        self.device, self.dtype = encoder.device, encoder.dtype
        self.stored = torch.float32 if encoder.network.spec.autocast else self.dtype
        self.model = tune(model, side, self.device, self.dtype).to(self.stored)
        self.mean, self.deviation = (
            255 * torch.tensor(values, device=self.device) for values in (mean, deviation)
        )
        self.copies = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None
        self.most = 2**31

    @torch.inference_mode()
    def __call__(self, batch: Tensor) -> Tensor:
        while True:
            tried = min(self.most, len(batch))  # Another thread may lower `most` meanwhile.
            try:
                return torch.cat([self._forward(part) for part in batch.split(tried)])
            except torch.OutOfMemoryError as error:
                if tried == 1:
                    raise ModelError(
                        "The GPU has no memory left for even one patch. Free it, or use the CPU."
                    ) from error
                self.most = min(self.most, tried // 2)

    def _forward(self, batch: Tensor) -> Tensor:
        pixels = self._to_gpu(batch, self.copies) if self.copies else batch.to(self.device)
        # A row at a time: arithmetic along an axis of three values is not vectorised.
        mean, deviation = (part.repeat(batch.shape[2]) for part in (self.mean, self.deviation))
        rows = pixels.flatten(2).float().sub_(mean).div_(deviation).to(self.stored)
        mixed = self.stored != self.dtype
        with torch.autocast(self.device.type, self.dtype) if mixed else nullcontext():
            # (N, H, W, C) in memory already is channels-last.
            return self.model(rows.view(pixels.shape).permute(0, 3, 1, 2))[: len(batch)].float()

    def _to_gpu(self, batch: Tensor, copies: torch.cuda.Stream) -> Tensor:
        length = max(min(len(batch) + -len(batch) % _CUDA_LENGTH_STEP, self.most), len(batch))
        compute = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(copies):
            pixels = torch.zeros((length, *batch.shape[1:]), dtype=batch.dtype, device=self.device)
            pixels[: len(batch)].copy_(batch, non_blocking=True)
        compute.wait_stream(copies)
        pixels.record_stream(compute)
        return pixels


_load = lru_cache(maxsize=1)(_Network)
