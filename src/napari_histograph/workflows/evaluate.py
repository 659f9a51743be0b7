"""Does it work on these patients, and is the graph worth it?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from napari_histograph import __version__
from napari_histograph.errors import Cancelled, CohortError, SettingsError
from napari_histograph.exports.evaluation import require_room, write_evaluation
from napari_histograph.files.discovery import unique_names
from napari_histograph.files.identity import digest
from napari_histograph.metrics.evaluation import Evaluation, Subject, Trial, scored
from napari_histograph.progress import Progress
from napari_histograph.result import UNFAMILIAR
from napari_histograph.settings import CohortSettings, EvaluateSettings, Runtime, resolve
from napari_histograph.storage.cache import sweep_cache
from napari_histograph.storage.card import read_card
from napari_histograph.workflows.cross_validation import TEST, cross_validate
from napari_histograph.workflows.family import normal_index
from napari_histograph.workflows.inspection import (
    PATIENTS_UNKNOWN,
    Inspection,
    inspect,
)
from napari_histograph.workflows.outside import try_model
from napari_histograph.workflows.variants import variants

_WITH_A_MODEL = {"config", *Runtime.model_fields, *CohortSettings.model_fields} - {"start_from"}
_FEW_PATIENTS = 10


def evaluate(
    cohort: str | Path,
    out: str | Path,
    *,
    method: str | Sequence[str] | None = None,
    model: str | Path | None = None,
    slides: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Cross-validate one or more methods by patient, or test a saved `model`, and write a report.

    A run that was stopped or killed resumes when it is started again.
    """
    folder, progress = Path(out), progress or Progress()
    design = resolve(EvaluateSettings, **options)
    given = {
        name for name, value in {**options, "method": method or None}.items() if value is not None
    }
    if model and (extra := given - _WITH_A_MODEL):
        raise SettingsError(f"A saved model is tested as it is, so {min(extra)} cannot be given.")
    if {"folds", "split"} <= given:
        raise SettingsError("Give either folds or a split, not both.")
    card, methods = (read_card(Path(model)), {}) if model else (None, variants(method, options))
    sweep_cache()
    found = inspect(Path(cohort), slides, design, progress)
    recipes = [(name, settings.recipe().model_dump()) for name, settings in methods.items()]
    cases = [(case.label, case.patient) for case in found.cohort.cases]
    asked = card.identity if card else (recipes, design.folds, design.repeats, design.split)
    key = digest(asked, found.contents, cases)
    require_room(folder, key, overwrite)
    trials: dict[str, Trial]
    try:
        if model and card:
            if not found.cohort.cases:
                raise CohortError(next(found.obstacles()))
            outside = try_model(found, Path(model), card, folder / "results", overwrite, progress)
            found, trials = outside.found, {card.settings.method: outside.trial}
            results: Sequence[Path | None] = outside.results
            parts, protocol = [[TEST] * len(results)], f"The saved model {Path(model).name}"
            notes = list(_about_a_model(outside.seen))
        else:
            done = cross_validate(found, methods, design, progress)
            found, trials, parts = done.found, done.trials, done.parts
            results, protocol = [None] * len(found.labels), _protocol(design, parts)
            notes = list(_about_training(design, len(trials)))
        subjects = _subjects(found, results)
        normal = normal_index(found.classes, (card.settings if card else design).normal_class)
        evaluation = Evaluation(
            folder=folder,
            version=__version__,
            classes=found.classes,
            normal=normal,
            subjects=subjects,
            protocol=f"{protocol}, on {_counted(found)}. Brackets hold 95% intervals.",
            parts=parts,
            methods=scored(trials, subjects, normal, progress),
            caveats=[*_about_the_cohort(found, trials), *notes],
            failures=found.cohort.left_out,
        )
    except Cancelled:
        raise Cancelled("Stopped. What was finished is kept: start again to go on.") from None
    write_evaluation(evaluation, key, overwrite)
    return evaluation


def _subjects(found: Inspection, results: Sequence[Path | None]) -> list[Subject]:
    cases = found.cohort.cases
    names = unique_names([case.slide for case in cases])
    return [
        Subject(case.slide, name, label, case.patient, group, result)
        for case, name, label, group, result in zip(
            cases, names, found.labels, found.groups, results, strict=True
        )
    ]


def _protocol(design: EvaluateSettings, parts: Sequence[Sequence[str]]) -> str:
    folds = len({part for part in parts[0] if part.startswith("fold")})
    what = f"A {design.split} split" if design.split else f"{folds}-fold cross-validation"
    return what + (f", run {design.repeats} times" if design.repeats > 1 else "")


def _counted(found: Inspection) -> str:
    patients = found.cohort.patients()
    return f"{len(found.labels)} slides" + (f" grouped by patient ({patients})" if patients else "")


def _about_the_cohort(found: Inspection, trials: dict[str, Trial]) -> Iterator[str]:
    if not found.cohort.patients_known:
        yield PATIENTS_UNKNOWN
    tested = next(iter(trials.values())).pooled
    groups = {(found.labels[index], found.groups[index]) for index in tested.subjects.tolist()}
    counts = {name: sum(n == own for own, _ in groups) for n, name in enumerate(found.classes)}
    if unscored := [name for name, count in counts.items() if not count]:
        yield f"Not scored, for want of a patient to test on: {', '.join(unscored)}."
    if few := [f"{name} ({count})" for name, count in counts.items() if 0 < count < _FEW_PATIENTS]:
        yield f"Few patients were tested, so even the intervals are rough: {', '.join(few)}."
    if tested.unfamiliar.any():
        yield f"{tested.unfamiliar.mean():.0%} of calls were flagged as {UNFAMILIAR}."
    for label, what, _ in found.confounds():
        yield f"The class {label} coincides with a {what}, which may have been learnt instead."
    if left_out := found.cohort.left_out:
        yield f"Slides left out: {len(left_out)}."


def _about_a_model(seen: int) -> Iterator[str]:
    if seen:
        yield f"Slides not tested, because the model learnt from their patients: {seen}."
    yield "A model knows its training files, not their patients. Make sure that these are others."


def _about_training(design: EvaluateSettings, methods: int) -> Iterator[str]:
    if design.start_from:
        yield "It started from an earlier model. If that saw these patients, scores are too high."
    if methods > 2:
        yield "The best of several methods looks better than it is. Confirm it on other patients."
