"""Test saved models on a cohort that they did not learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_histograph.cohort.checked import CheckedCohort, CheckedRecord
from napari_histograph.cohort.names import spelling_key
from napari_histograph.errors import CohortError, OccupiedError
from napari_histograph.evaluation.comparison import Run, Trial
from napari_histograph.evaluation.cross_validation import TEST, Tested
from napari_histograph.features.sources import Source
from napari_histograph.files.discovery import fold_case, unique_names
from napari_histograph.methods.prediction import PredictionJob
from napari_histograph.models.card import ModelCard
from napari_histograph.progress import Progress
from napari_histograph.results.result import UNFAMILIAR, Call, Result, require_same_classes
from napari_histograph.results.storage import study
from napari_histograph.training.task import Classification


def validate_externally(
    cohort: CheckedCohort,
    cards: Mapping[Path, ModelCard],
    folder: Path,
    overwrite: bool,
    progress: Progress,
) -> Tested:
    """Each one's results go in `folder` as from `predict`, so they can be reviewed and resumed."""
    first, *others = cards.values()
    for card in others:
        require_same_classes(first.classes, card.classes)
    marks = {mark for card in cards.values() for mark in card.seen}
    unseen = _unseen(_in_the_models_words(cohort, first), marks)
    paths = [record.slide for record in unseen.records]
    unseen = unseen.named(map(next, map(study.possible_names, unique_names(paths), paths)))
    titles = dict(zip(cards, unique_names([model.resolve() for model in cards]), strict=True))
    called, said = unseen, {}
    for model, card in cards.items():
        results = folder / f"results-{titles[model]}"
        if not overwrite:
            study.require_own_folder(results, card.identity, card.classes)
        if study.holds_another_study(
            results, {record.name: record.header for record in unseen.records}
        ):
            if not overwrite:
                raise OccupiedError(results, "holds the results of other slides")
            study.set_aside(results)
        prediction = PredictionJob(model, results, overwrite, cohort.settings)
        called, calls = _call(called, prediction, progress)
        study.update_predictions(results, list(calls))
        study.note_patients(results, {record.name: record.patient for record in called.records})
        said[titles[model]] = card, calls, results
    task = Classification.of(called, first.classes)
    trials = {
        title: Trial(
            card.settings, [_run(task, [calls[r.name] for r in called.records])], results=results
        )
        for title, (card, calls, results) in said.items()
    }
    notes = [
        "A model knows its training files, not their patients. Make sure that these are others."
    ]
    if seen := len(cohort.records) - len(paths):
        notes.append(f"Slides not tested, because a model learnt from their patients: {seen}.")
    protocol = f"Saved model{'s' * bool(others)} {', '.join(trials)}"
    return Tested(
        called, task, protocol, [[TEST] * len(called.records)], trials, notes, first.normal
    )


def _call(
    cohort: CheckedCohort, prediction: PredictionJob, progress: Progress
) -> tuple[CheckedCohort, dict[str, Call]]:
    calls = {}

    def call(
        record: CheckedRecord, source: Source, result: Result, part: Progress
    ) -> CheckedRecord:
        calls[record.name] = prediction(record.name, source, result, part)[1]
        return record

    called = cohort.visit(call, "Classifying", progress, prediction.preprocessor)
    if not calls:
        raise CohortError(f"No slide could be called. For example, {called.left_out[-1]}")
    return called, calls


def _run(task: Classification, made: Sequence[Call]) -> Run:
    """Models may spell and order one set of classes differently."""
    keys = list(map(fold_case, task.classes))
    by_class = [{fold_case(name): p for name, p in call.by_class.items()} for call in made]
    probabilities = [[own[key] for key in keys] for own in by_class]
    winners = [keys.index(fold_case(call.prediction)) for call in made]
    flagged = np.array([UNFAMILIAR in call.flags for call in made])
    return Run(np.arange(len(made)), task.calls(range(len(made)), probabilities, winners), flagged)


def _in_the_models_words(cohort: CheckedCohort, card: ModelCard) -> CheckedCohort:
    known = {spelling_key(name): name for name in card.classes}
    if unknown := [name for name in cohort.classes if spelling_key(name) not in known]:
        raise CohortError(
            f"{cohort.source}: has the class {unknown[0]}, but the model knows only "
            f"{', '.join(card.classes)}. Rename the class, or leave its slides out."
        )
    records = [
        replace(record, label=known[spelling_key(record.label)]) for record in cohort.records
    ]
    return replace(cohort, records=records)


def _unseen(cohort: CheckedCohort, marks: set[str]) -> CheckedCohort:
    """Without the slides that a model learnt from, or any others of their patients."""
    grouped = list(zip(cohort.records, cohort.groups, strict=True))
    seen = {group for record, group in grouped if record.header.mark in marks}
    records = [record for record, group in grouped if group not in seen]
    if not records:
        raise CohortError(
            f"{cohort.source}: the model learnt from all of these patients, so they cannot "
            "test it. Give other patients' slides, or cross-validate without a model."
        )
    return replace(cohort, records=records)
