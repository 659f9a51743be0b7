"""Test saved models on a cohort that they did not learn from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_histograph.cohort.checks import CheckedCohort
from napari_histograph.cohort.names import spelling_key
from napari_histograph.errors import CohortError, OccupiedError
from napari_histograph.evaluation.comparison import Run, Trial
from napari_histograph.evaluation.cross_validation import TEST, Tested
from napari_histograph.files.discovery import fold_case, unique_names
from napari_histograph.methods.prediction import PredictionJob
from napari_histograph.models.card import ModelCard
from napari_histograph.progress import Progress
from napari_histograph.results.result import UNFAMILIAR, Call, Result, require_same_classes
from napari_histograph.results.storage.study import (
    holds_another_study,
    note_patients,
    possible_names,
    require_own_folder,
    set_aside,
    update_predictions,
)
from napari_histograph.slides.slide import Slide
from napari_histograph.training.task import Classification


def validate_externally(
    found: CheckedCohort,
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
    paths = [record.slide for record in unseen.cohort.records]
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
        prediction = PredictionJob(model, results, overwrite, found.settings)
        called, calls = _call(called, prediction, names, progress)
        update_predictions(results, [names[path] for path in calls])
        note_patients(
            results, {names[record.slide]: record.patient for record in called.cohort.records}
        )
        said[titles[model]] = card, calls, results
    trials = {
        title: Trial(card.settings, [_run(called, calls)], results=results)
        for title, (card, calls, results) in said.items()
    }
    notes = [
        "A model knows its training files, not their patients. Make sure that these are others."
    ]
    if seen := len(found.cohort.records) - len(paths):
        notes.append(f"Slides not tested, because a model learnt from their patients: {seen}.")
    kept = [names[record.slide] for record in called.cohort.records]
    protocol = f"Saved model{'s' * bool(others)} {', '.join(trials)}"
    return Tested(called, kept, protocol, [[TEST] * len(kept)], trials, notes)


def _call(
    found: CheckedCohort, prediction: PredictionJob, names: Mapping[Path, str], progress: Progress
) -> tuple[CheckedCohort, dict[Path, Call]]:
    calls = {}

    def call(slide: Slide, result: Result, part: Progress) -> None:
        calls[slide.path] = prediction(names[slide.path], slide, result, part)[1]

    called = found.visit(call, "Classifying", progress, prediction.preprocessor)
    if not calls:
        raise CohortError(f"No slide could be called. For example, {called.cohort.left_out[-1]}")
    return called, calls


def _run(found: CheckedCohort, calls: Mapping[Path, Call]) -> Run:
    """Models may spell and order one set of classes differently."""
    made, keys = (
        [calls[record.slide] for record in found.cohort.records],
        list(map(fold_case, found.classes)),
    )
    by_class = [
        {fold_case(name): chance for name, chance in call.by_class.items()} for call in made
    ]
    probabilities = [[own[key] for key in keys] for own in by_class]
    winners = [keys.index(fold_case(call.prediction)) for call in made]
    flagged = np.array([UNFAMILIAR in call.flags for call in made])
    return Run(
        np.arange(len(made)),
        Classification.of(found).calls(range(len(made)), probabilities, winners),
        flagged,
    )


def _in_the_models_words(found: CheckedCohort, card: ModelCard) -> CheckedCohort:
    known = {spelling_key(name): name for name in card.classes}
    if unknown := [name for name in found.cohort.classes if spelling_key(name) not in known]:
        raise CohortError(
            f"{found.cohort.source}: has the class {unknown[0]}, but the model knows only "
            f"{', '.join(card.classes)}. Rename the class, or leave its slides out."
        )
    records = [
        replace(record, label=known[spelling_key(record.label)]) for record in found.cohort.records
    ]
    return replace(found, cohort=replace(found.cohort, records=records), order=card.classes)


def _unseen(found: CheckedCohort, marks: set[str]) -> CheckedCohort:
    """Without the slides that a model learnt from, or any others of their patients."""
    seen = {group for mark, group in zip(found.marks, found.groups, strict=True) if mark in marks}
    records = [
        record
        for record, group in zip(found.cohort.records, found.groups, strict=True)
        if group not in seen
    ]
    if not records:
        raise CohortError(
            f"{found.cohort.source}: the model learnt from all of these patients, so they cannot "
            "test it. Give other patients' slides, or cross-validate without a model."
        )
    return replace(found, cohort=replace(found.cohort, records=records))
