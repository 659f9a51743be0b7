"""The patches that look like a given one, on its own slide and in the training set."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_histograph.cohort.checked import CheckedRecord
from napari_histograph.errors import SlideError, StorageError
from napari_histograph.features.cache import Entry
from napari_histograph.features.files.feature_file import FeatureFile
from napari_histograph.features.moved_slides import open_same
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.cache import EXAMPLES, cache_folder
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.results.result import FeatureSet, Result
from napari_histograph.slides.slide import Level, Pixels

_MOST_OF_ONE_SLIDE = 2


@dataclass(frozen=True)
class TrainingPatch:
    """`label` is its slide's. A patch of a tumour slide need not show tumour."""

    slide: Path
    label: str
    pixels: Pixels


def with_cached_features(result: Result) -> Result:
    """A result that was reopened has none of its own."""
    if result.features or not (result.call and result.call.features):
        return result
    if is_feature_file(result.slide.path):
        saved = FeatureFile(result.slide.path, result.slide.mpp).features(result.grid)
        return replace(result, features=FeatureSet(saved, result.call.features))
    entry = Entry(result, result.call.features)
    if not entry.features.done.all():
        raise StorageError("This slide's features are not on this machine. Classify it to search.")
    return replace(result, features=entry.finished())


def _nearest_first(features: NDArray[np.float32], query: NDArray[np.float32]) -> NDArray[np.intp]:
    return np.argsort(np.einsum("ij,ij->i", features, features) - 2 * (features @ query))


def like_it(result: Result, patch: int, count: int) -> NDArray[np.intp]:
    """The nearest in features, of those that share no pixel with it."""
    assert result.features is not None
    order = _nearest_first(result.features.values, result.features.values[patch])
    gaps = np.abs(result.grid.origins[order] - result.grid.origins[patch]).max(axis=1)
    return order[gaps >= result.grid.patch_size][:count]


def _examples_file(model: str) -> Path:
    """It names slides, so it stays in the cache of the machine that trained, out of the model."""
    return cache_folder() / EXAMPLES / f"{model}.safetensors"


def save_examples(records: Iterable[CheckedRecord], model: str) -> None:
    """A sample of a model's training patches, if its method has features to compare them by."""
    slides, places, features = [], [], []
    for number, record in enumerate(records):
        if record.sample is None:
            return
        slides.append((str(record.header.path), record.header.fingerprint, record.label))
        places += [(number, x, y, record.sample.size) for x, y in record.sample.coords.tolist()]
        features.append(record.sample.features)
    arrays = {"places": np.array(places), "features": np.concatenate(features).astype(np.float16)}
    # The model works without them.
    with suppress(StorageError), whole_file(_examples_file(model)) as temporary:
        temporary.write_bytes(save(arrays, {"slides": json.dumps(slides)}))


def like_it_in_training(result: Result, patch: int, count: int, side: int) -> list[TrainingPatch]:
    """None if the model was trained on another machine, or its slides have gone."""
    if result.call is None or result.features is None:
        return []
    try:
        with safe_open(_examples_file(result.call.model), "numpy") as file:
            slides, places = json.loads(file.metadata()["slides"]), file.get_tensor("places")
            features = file.get_tensor("features").astype(np.float32)
    except (OSError, SafetensorError):
        return []
    found: list[TrainingPatch] = []
    taken = np.zeros(len(slides), int)
    for index in _nearest_first(features, result.features.values[patch]):
        number, x, y, size = places[index].tolist()
        if taken[number] >= _MOST_OF_ONE_SLIDE:
            continue
        path, fingerprint, label = slides[number]
        try:
            with open_same(Path(path), fingerprint)[0] as slide:
                pixels = slide.picture(x, y, size, size, Level(side, side))
            found.append(TrainingPatch(slide.path, label, pixels))
            taken[number] += 1
        except SlideError:
            taken[number] = _MOST_OF_ONE_SLIDE
        if len(found) == count:
            break
    return found
