"""A saved model's call on one slide or on many."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_histograph.errors import ModelError, SlideError
from napari_histograph.features.device import pick_device
from napari_histograph.features.encoder import make_encoder
from napari_histograph.files.atomic import require_writable
from napari_histograph.files.discovery import find_slides, unique_names
from napari_histograph.files.identity import digest
from napari_histograph.imaging.readers import open_slide
from napari_histograph.imaging.slide import Slide
from napari_histograph.imaging.tissue import Tissue
from napari_histograph.methods.bags import Bag
from napari_histograph.methods.pooling import explain, network_device
from napari_histograph.progress import Progress
from napari_histograph.result import Call, Result, doubts
from napari_histograph.settings import Runtime, resolve
from napari_histograph.storage.cache import features_key
from napari_histograph.storage.model import load_model
from napari_histograph.storage.results import (
    holds_result,
    intact_record,
    require_own_folder,
    save_result,
    update_predictions,
)
from napari_histograph.workflows.extract import with_features, with_graph
from napari_histograph.workflows.survey import Surveyor, require_patches


@dataclass(frozen=True)
class Predicted:
    """`calls` are by the slides' names in the output folder."""

    calls: dict[str, Call]
    failures: list[SlideError]


class _Classifier:
    """A model with its encoder, at the scale that it learnt at."""

    def __init__(self, folder: str | Path, runtime: Runtime) -> None:
        self.model = load_model(Path(folder), network_device(pick_device(runtime.device)))
        self.card = card = self.model.card
        self.encoder = make_encoder(card.settings, runtime)
        if self.encoder.weights_checksum != card.features.weights_checksum:
            raise ModelError(
                f"{folder}: was trained with other encoder weights than {self.encoder.weights}. "
                'Choose the file that it was trained with ("Encoder weights", or --weights).'
            )
        mpp = card.settings.mpp or runtime.model_mpp
        self.surveyor = Surveyor(card.settings.model_copy(update={"mpp": mpp}))

    def key(self, result: Result) -> str:
        return digest(self.model.identity, features_key(result, self.encoder.provenance))

    def classify(self, slide: Slide, result: Result, progress: Progress, later: Progress) -> Result:
        """Extraction reports to `progress`, and the quicker steps after it to `later`."""
        result = with_features(slide, result, self.encoder, progress)
        result = with_graph(result, self.card.settings, self.encoder.device, later)
        later.report("Classifying", 0)
        chances, explanation = explain(self.model.network, Bag.of(result), self.card.evidence_scale)
        call = Call(
            classes=self.card.classes,
            probabilities=tuple(chances.tolist()),
            prediction=self.card.classes[np.argmax(chances)],
            flags=doubts(chances) + ("tissue repainted",) * result.tissue.repainted,
            model=self.model.identity,
            method=self.card.settings.method,
            key=self.key(result),
        )
        return replace(result, call=call, explanation=explanation)


def classify(
    model: str | Path,
    slide: str | Path,
    *,
    tissue: Tissue | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """One slide's whole result, with nothing written but the cache. `tissue` replaces the mask."""
    runtime, progress = resolve(Runtime, **options), progress or Progress()
    classifier = _Classifier(model, runtime)
    with open_slide(slide, runtime.slide_mpp) as opened:
        result = require_patches(classifier.surveyor.survey(opened, tissue))
        return classifier.classify(opened, result, progress, progress)


def predict(
    model: str | Path,
    slides: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Predicted:
    """Write `out/predictions.csv` and a folder for each slide. Finished slides are skipped."""
    runtime, paths, folder = resolve(Runtime, **options), find_slides(slides), Path(out)
    classifier, names = _Classifier(model, runtime), unique_names(paths)
    identity, classes = classifier.model.identity, classifier.card.classes
    require_writable(folder)
    if not overwrite:
        require_own_folder(folder, identity, classes)
    calls: dict[str, Call] = {}
    failures: list[SlideError] = []

    def work(index: int, slide: Slide, result: Result, part: Progress) -> None:
        place = folder / names[index]
        if (record := intact_record(place)) and record.call.key == classifier.key(result):
            calls[place.name] = record.call
            return
        if holds_result(place) and not overwrite:
            raise SlideError(
                slide.path, f"{place} holds a different result. Use another folder, or --overwrite."
            )
        result = classifier.classify(slide, result, part, part.silent())
        save_result(result, place)
        calls[place.name] = result.require_call()

    try:
        failures = classifier.surveyor.each(
            paths, runtime.slide_mpp, work, "Classifying", progress or Progress()
        )
    finally:
        update_predictions(folder, identity, classes, calls, {failure.path for failure in failures})
    return Predicted(calls, failures)
