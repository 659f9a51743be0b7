"""Test a saved model on a cohort that it did not learn from."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_histograph.cohort.cohort import spelling_key
from napari_histograph.errors import CohortError
from napari_histograph.files.discovery import unique_names
from napari_histograph.imaging.slide import Slide
from napari_histograph.metrics.evaluation import Run, Trial
from napari_histograph.progress import Progress
from napari_histograph.result import UNFAMILIAR, Call, Result
from napari_histograph.storage.card import ModelCard, mark_of
from napari_histograph.storage.results import require_own_folder, update_predictions
from napari_histograph.workflows.inspection import Inspection
from napari_histograph.workflows.predict import Prediction


@dataclass(frozen=True)
class Outside:
    """`found` has the slides that were called, and `seen` counts those that could not test it."""

    found: Inspection
    results: list[Path]
    trial: Trial
    seen: int


def try_model(
    found: Inspection,
    model: Path,
    card: ModelCard,
    folder: Path,
    overwrite: bool,
    progress: Progress,
) -> Outside:
    """The results go to `folder`, as from `predict`, so that they can be reviewed and resumed."""
    unseen = _unseen(_in_the_models_words(found, card), card)
    if not overwrite:
        require_own_folder(folder, card.identity, card.classes)
    prediction = Prediction(model, folder, overwrite, found.settings)
    paths = [case.slide for case in unseen.cohort.cases]
    names = dict(zip(paths, unique_names(paths), strict=True))
    calls: dict[str, Call] = {}

    def call(slide: Slide, result: Result, part: Progress) -> None:
        calls[names[slide.path]] = prediction(names[slide.path], slide, result, part)

    try:
        called = unseen.visit(call, "Classifying", progress, prediction.surveyor)
    finally:
        if calls:
            update_predictions(folder, card.identity, card.classes, calls, {})
    if not calls:
        raise CohortError(f"No slide could be called. For example, {called.cohort.left_out[-1]}")
    made, everything = list(calls.values()), np.arange(len(calls))
    winners = [card.classes.index(each.prediction) for each in made]
    scored = called.calls(everything.tolist(), [each.probabilities for each in made], winners)
    run = Run(everything, scored, np.array([UNFAMILIAR in each.flags for each in made]))
    seen = len(found.cohort.cases) - len(paths)
    return Outside(called, [folder / name for name in calls], Trial(card.settings, [run]), seen)


def _in_the_models_words(found: Inspection, card: ModelCard) -> Inspection:
    known = {spelling_key(name): name for name in card.classes}
    if unknown := [name for name in found.cohort.classes if spelling_key(name) not in known]:
        raise CohortError(
            f"{found.cohort.source}: has the class {unknown[0]}, but the model knows only "
            f"{', '.join(card.classes)}. Rename the class, or leave its slides out."
        )
    cases = [replace(case, label=known[spelling_key(case.label)]) for case in found.cohort.cases]
    return replace(found, cohort=replace(found.cohort, cases=cases), order=card.classes)


def _unseen(found: Inspection, card: ModelCard) -> Inspection:
    """Without the slides that the model learnt from, or any others of their patients."""
    pairs, marks = list(zip(found.cohort.cases, found.groups, strict=True)), set(card.seen)
    seen = {group for case, group in pairs if mark_of(found.headers[case.slide]) in marks}
    cases = [case for case, group in pairs if group not in seen]
    if not cases:
        raise CohortError(
            f"{found.cohort.source}: the model learnt from all of these patients, so they cannot "
            "test it. Give other patients' slides, or cross-validate without a model."
        )
    return replace(found, cohort=replace(found.cohort, cases=cases))
