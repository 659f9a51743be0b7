"""A saved model's call on one slide or on many."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_histograph.errors import SlideError
from napari_histograph.files.atomic import require_writable
from napari_histograph.files.discovery import find_slides, unique_names
from napari_histograph.files.identity import digest
from napari_histograph.fusion import RULES
from napari_histograph.imaging.readers import open_slide
from napari_histograph.imaging.slide import Slide
from napari_histograph.imaging.tissue import Tissue
from napari_histograph.progress import Progress
from napari_histograph.result import Call, Result
from napari_histograph.settings import Runtime, resolve
from napari_histograph.storage.card import TileFacts, read_card
from napari_histograph.storage.results import (
    holds_result,
    intact_record,
    require_own_folder,
    save_result,
    update_predictions,
)
from napari_histograph.workflows.family import Caller
from napari_histograph.workflows.graph_family import GraphCaller
from napari_histograph.workflows.survey import Surveyor, require_patches
from napari_histograph.workflows.tile_family import TileCaller

_CLOSE_CALL = 0.2


@dataclass(frozen=True)
class Predicted:
    """`calls` are by the slides' names in the output folder."""

    calls: dict[str, Call]
    failures: list[SlideError]


class _Classifier:
    """A saved model, at the scale that it learnt at."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.card = card = read_card(folder)
        self.identity = card.identity
        self._caller: Caller = (
            TileCaller(folder, card, card.facts, runtime)
            if isinstance(card.facts, TileFacts)
            else GraphCaller(folder, card, card.facts, runtime)
        )
        mpp = card.settings.mpp or runtime.model_mpp
        self.surveyor = Surveyor(card.settings.model_copy(update={"mpp": mpp}))

    def key(self, result: Result) -> str:
        return digest(self.identity, self._caller.key(result))

    def classify(self, slide: Slide, result: Result, progress: Progress, later: Progress) -> Result:
        result, verdict = self._caller.call(slide, result, progress, later)
        classes, (second, first) = self.card.classes, sorted(verdict.probabilities)[-2:]
        flags = {
            "close call": first - second < _CLOSE_CALL,
            "rules disagree": len(set(verdict.rules)) > 1,
            "tissue repainted": result.tissue.repainted,
        }
        call = Call(
            classes=classes,
            probabilities=tuple(verdict.probabilities),
            prediction=classes[verdict.winner],
            rules={rule: classes[named] for rule, named in zip(RULES, verdict.rules, strict=False)},
            flags=tuple(flag for flag, raised in flags.items() if raised),
            model=self.identity,
            method=self.card.settings.method,
            key=self.key(result),
        )
        return replace(result, call=call)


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
    classifier = _Classifier(Path(model), runtime)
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
    classifier, names = _Classifier(Path(model), runtime), unique_names(paths)
    identity, classes = classifier.identity, classifier.card.classes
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
