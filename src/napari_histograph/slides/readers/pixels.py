"""Samples of any depth and channel count, as 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_histograph.slides.slide import GLASS, Pixels

_WHITES = (255, 1023, 4095, 16383, 65535)


def white_level(samples: NDArray[Any]) -> float:
    """The value that means white. Cameras save 10, 12 or 14 bits in 16, and do not say so."""
    if samples.dtype == np.uint8:
        return 255.0
    peak = float(np.nanmax(samples))
    if samples.dtype.kind in "fb" and peak < 2:
        return 1.0
    return float(next((white for white in _WHITES if peak <= white), peak))


def to_bytes(samples: NDArray[Any], white: float) -> Pixels:
    if samples.dtype == np.uint8 and white == 255:
        return samples
    scaled = np.nan_to_num(samples.astype(np.float32) * (255 / white))
    return scaled.round().clip(0, 255).astype(np.uint8)


def to_rgb(samples: Pixels, alpha: bool) -> Pixels:
    """(H, W, C) to (H, W, 3). What is transparent is glass.

    Two channels are an SRS pair, shown in the usual way: the first green and the second blue.
    """
    if alpha:
        opacity = samples[..., -1:] / np.float32(255)
        samples = (samples[..., :-1] * opacity + GLASS * (1 - opacity)).round().astype(np.uint8)
    if samples.shape[2] == 1:
        return samples.repeat(3, axis=2)
    if samples.shape[2] == 2:
        return np.pad(samples, ((0, 0), (0, 0), (1, 0)))
    return samples[..., :3]
