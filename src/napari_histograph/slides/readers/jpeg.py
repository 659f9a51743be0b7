"""The colours that a JPEG or JPEG 2000 stream is coded in, which the tags around it misstate."""

import io
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

_J2K_MARK = b"\xff\x4f"
_J2K_CHROMA_STEP = 46  # Where a codestream gives its second component's subsampling.
_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])


def coded_as(stream: bytes) -> Literal["rgb", "ycbcr"] | None:
    """A JPEG's colours. None where its header does not tell, as in Aperio's RGB tiles."""
    try:
        header = JpegImageFile(io.BytesIO(stream))
    except (SyntaxError, OSError):  # Pillow reads only 8 bits. Decoding reports a damaged stream.
        return None
    if len(header.layer) != 3:
        return None
    transform = header.info.get("adobe_transform")
    if transform == 0 or bytes(component[0] for component in header.layer) == b"RGB":
        return "rgb"
    subsampled = len({component[1:3] for component in header.layer}) > 1
    return "ycbcr" if subsampled or transform == 1 or "jfif" in header.info else None


def decodes_as_stored(j2k: bytes) -> bool:
    """The codec converts a stream that names its colours in a box, or has subsampled chroma."""
    return j2k.startswith(_J2K_MARK) and j2k[_J2K_CHROMA_STEP:].startswith(b"\x01")


def could_be_ycbcr(samples: NDArray[Any]) -> bool:
    """Taken for YCbCr, a third or more of RGB tissue's pixels would be no colour at all."""
    rgb = (samples[::2, ::2] - np.array([0, 128, 128])) @ _TO_RGB
    return bool(((rgb < -12) | (rgb > 267)).any(axis=-1).mean() < 0.02)


def from_ycbcr(samples: NDArray[Any]) -> NDArray[Any]:
    return cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
