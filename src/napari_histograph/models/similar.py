"""The patches that look like a given one, on its own slide and in the training set."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_histograph.errors import SlideError, StorageError
from napari_histograph.features.cache import Entry
from napari_histograph.features.files.feature_file import FeatureFile
from napari_histograph.features.sources import open_source
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.files.identity import same_slide
from napari_histograph.models.examples import load_examples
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
    found = Entry(result, result.call.features).features
    if not found.done.all():
        raise StorageError("This slide's features are not on this machine. Classify it to search.")
    return replace(result, features=FeatureSet(found.values, result.call.features))


def _nearest_first(features: NDArray[np.float32], query: NDArray[np.float32]) -> NDArray[np.intp]:
    return np.argsort(np.einsum("ij,ij->i", features, features) - 2 * (features @ query))


def like_it(result: Result, patch: int, count: int) -> NDArray[np.intp]:
    """The nearest in features, of those that share no pixel with it."""
    assert result.features is not None
    order = _nearest_first(result.features.values, result.features.values[patch])
    gaps = np.abs(result.grid.origins[order] - result.grid.origins[patch]).max(axis=1)
    return order[gaps >= result.grid.patch_size][:count]


def like_it_in_training(result: Result, patch: int, count: int, side: int) -> list[TrainingPatch]:
    """None if the model was trained on another machine, or its slides have gone."""
    examples = load_examples(result.call.model) if result.call else None
    if examples is None or result.features is None:
        return []
    found: list[TrainingPatch] = []
    taken = np.zeros(len(examples.slides), int)
    for index in _nearest_first(examples.features, result.features.values[patch]):
        number, x, y, size = examples.places[index].tolist()
        if taken[number] >= _MOST_OF_ONE_SLIDE:
            continue
        path, fingerprint, label = examples.slides[number]
        try:
            with open_source(path).image as slide:
                if not same_slide(slide.info().fingerprint, fingerprint):
                    raise SlideError(slide.path, "has changed.")
                found.append(
                    TrainingPatch(
                        slide.path, label, slide.picture(x, y, size, size, Level(side, side))
                    )
                )
            taken[number] += 1
        except SlideError:
            taken[number] = _MOST_OF_ONE_SLIDE
        if len(found) == count:
            break
    return found
