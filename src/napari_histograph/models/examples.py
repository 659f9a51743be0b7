"""A sample of a model's training patches, to show beside a patch that looks like them.

It names slides, so it stays in the cache of the machine that trained, and out of the model.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_histograph.files.atomic import whole_file
from napari_histograph.files.cache import EXAMPLES, cache_folder


@dataclass(frozen=True, eq=False)
class Examples:
    """
    Attributes:
        slides: the path, fingerprint and label of each.
        places: (N, 4) each patch's slide, x, y and size.
    """

    slides: list[tuple[str, str, str]]
    places: NDArray[np.int64]
    features: NDArray[np.float32]


def _path(model: str) -> Path:
    return cache_folder() / EXAMPLES / f"{model}.safetensors"


def save_examples(examples: Examples, model: str) -> None:
    arrays: dict[str, NDArray[Any]] = {
        "places": examples.places,
        "features": examples.features.astype(np.float16),
    }
    with whole_file(_path(model)) as temporary:
        temporary.write_bytes(save(arrays, {"slides": json.dumps(examples.slides)}))


def load_examples(model: str) -> Examples | None:
    try:
        with safe_open(_path(model), "numpy") as file:
            features = file.get_tensor("features").astype(np.float32)
            return Examples(
                json.loads(file.metadata()["slides"]), file.get_tensor("places"), features
            )
    except (OSError, SafetensorError):
        return None
