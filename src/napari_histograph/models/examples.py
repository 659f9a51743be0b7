"""A sample of a model's training patches, to show beside a patch that looks like them.

It names slides, so it stays in the cache of the machine that trained, and out of the model.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_histograph.cohort.checked import CheckedRecord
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


def examples_of(records: Iterable[CheckedRecord]) -> Examples | None:
    """None if the method has no features to compare patches by."""
    slides: list[tuple[str, str, str]] = []
    places, features = [], []
    for record in records:
        if record.sample is None:
            return None
        places += [(len(slides), *xy, record.sample.size) for xy in record.sample.coords.tolist()]
        slides.append((str(record.header.path), record.header.fingerprint, record.label))
        features.append(record.sample.features)
    return Examples(slides, np.array(places), np.concatenate(features))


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
