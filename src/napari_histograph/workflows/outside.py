"""Test saved models on a cohort that they did not learn from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_histograph.cohort.names import spelling_key
from napari_histograph.errors import CohortError, OccupiedError
from napari_histograph.files.discovery import fold, unique_names
from napari_histograph.imaging.slide import Slide
from napari_histograph.metrics.evaluation import Run, Trial
from napari_histograph.progress import Progress
from napari_histograph.result import UNFAMILIAR, Call, Result
from napari_histograph.storage.card import ModelCard
from napari_histograph.storage.results_folder import (
    holds_another_study,
    note_patients,
    possible_names,
    require_own_folder,
    set_aside,
    update_predictions,
)
from napari_histograph.workflows.correct import require_same_classes
from napari_histograph.workflows.cross_validation import TEST, Tested
from napari_histograph.workflows.inspection import Inspection
from napari_histograph.workflows.predict import Prediction


def try_models(
    found: Inspection,
    cards: Mapping[Path, ModelCard],
    folder: Path,
    overwrite: bool,
    progress: Progress,
) -> Tested:
    """Each one's results go in `folder` as from `predict`, so they can be reviewed and resumed."""
    first, *others = cards.values()
    for card in others:
        require_same_classes(first.classes, card.classes)
    unseen = _unseen(
        _in_the_models_words(found, first), {m for c in cards.values() for m in c.seen}
    )
    paths = [case.slide for case in unseen.cohort.cases]
    names = {
        path: next(possible_names(name, path))
        for path, name in zip(paths, unique_names(paths), strict=True)
    }
    titles = dict(zip(cards, unique_names([model.resolve() for model in cards]), strict=True))
    called, said = unseen, {}
    for model, card in cards.items():
        results = folder / f"results-{titles[model]}"
        if not overwrite:
            require_own_folder(results, card.identity, card.classes)
        if holds_another_study(results, {names[path]: found.headers[path] for path in paths}):
            if not overwrite:
                raise OccupiedError(results, "holds the results of other slides")
            set_aside(results)
        prediction = Prediction(model, results, overwrite, found.settings)
        called, calls = _call(called, prediction, names, progress)
        update_predictions(results, [names[path] for path in calls])
        note_patients(results, {names[case.slide]: case.patient for case in called.cohort.cases})
        said[titles[model]] = card, calls, results
    trials = {
        title: Trial(card.settings, [_run(called, calls)], results=results)
        for title, (card, calls, results) in said.items()
    }
    notes = [
        "A model knows its training files, not their patients. Make sure that these are others."
    ]
    if seen := len(found.cohort.cases) - len(paths):
        notes.append(f"Slides not tested, because a model learnt from their patients: {seen}.")
    kept = [names[case.slide] for case in called.cohort.cases]
    protocol = f"Saved model{'s' * bool(others)} {', '.join(trials)}"
    return Tested(called, kept, protocol, [[TEST] * len(kept)], trials, notes)


def _call(
    found: Inspection, prediction: Prediction, names: Mapping[Path, str], progress: Progress
) -> tuple[Inspection, dict[Path, Call]]:
    calls = {}

    def call(slide: Slide, result: Result, part: Progress) -> None:
        calls[slide.path] = prediction(names[slide.path], slide, result, part)[1]

    called = found.visit(call, "Classifying", progress, prediction.surveyor)
    if not calls:
        raise CohortError(f"No slide could be called. For example, {called.cohort.left_out[-1]}")
    return called, calls


def _run(found: Inspection, calls: Mapping[Path, Call]) -> Run:
    """Models may spell and order one set of classes differently."""
    made, keys = [calls[case.slide] for case in found.cohort.cases], list(map(fold, found.classes))
    by_class = [{fold(name): chance for name, chance in call.by_class.items()} for call in made]
    chances = [[own[key] for key in keys] for own in by_class]
    winners = [keys.index(fold(call.prediction)) for call in made]
    flagged = np.array([UNFAMILIAR in call.flags for call in made])
    return Run(np.arange(len(made)), found.calls(range(len(made)), chances, winners), flagged)


def _in_the_models_words(found: Inspection, card: ModelCard) -> Inspection:
    known = {spelling_key(name): name for name in card.classes}
    if unknown := [name for name in found.cohort.classes if spelling_key(name) not in known]:
        raise CohortError(
            f"{found.cohort.source}: has the class {unknown[0]}, but the model knows only "
            f"{', '.join(card.classes)}. Rename the class, or leave its slides out."
        )
    cases = [replace(case, label=known[spelling_key(case.label)]) for case in found.cohort.cases]
    return replace(found, cohort=replace(found.cohort, cases=cases), order=card.classes)


def _unseen(found: Inspection, marks: set[str]) -> Inspection:
    """Without the slides that a model learnt from, or any others of their patients."""
    seen = {group for mark, group in zip(found.marks, found.groups, strict=True) if mark in marks}
    cases = [
        case
        for case, group in zip(found.cohort.cases, found.groups, strict=True)
        if group not in seen
    ]
    if not cases:
        raise CohortError(
            f"{found.cohort.source}: the model learnt from all of these patients, so they cannot "
            "test it. Give other patients' slides, or cross-validate without a model."
        )
    return replace(found, cohort=replace(found.cohort, cases=cases))
