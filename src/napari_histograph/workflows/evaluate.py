"""Does it work on these patients, and is the graph worth it?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from napari_histograph import __version__
from napari_histograph.cohort.checks import CheckedCohort, check_cohort
from napari_histograph.errors import Cancelled, CohortError, SettingsError
from napari_histograph.evaluation.comparison import Evaluation, Scored, Subject, Trial, scored
from napari_histograph.evaluation.cross_validation import Tested, cross_validate
from napari_histograph.evaluation.external_validation import validate_externally
from napari_histograph.evaluation.variants import variants
from napari_histograph.exports.evaluation import require_room, write_evaluation
from napari_histograph.files.cache import sweep_cache
from napari_histograph.files.identity import digest
from napari_histograph.models.card import read_card
from napari_histograph.progress import Progress
from napari_histograph.results.result import UNFAMILIAR
from napari_histograph.settings import CohortSettings, EvaluateSettings, Runtime, resolve

_WITH_A_MODEL = {"config", *Runtime.model_fields, *CohortSettings.model_fields} - {"start_from"}
_FEW_PATIENTS = 10


def evaluate(
    cohort: str | Path,
    out: str | Path,
    *,
    method: str | Sequence[str] | None = None,
    model: str | Path | Sequence[str | Path] | None = None,
    slides: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Cross-validate one or more methods by patient, or test saved models, and write a report.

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
    models = [model] if isinstance(model, str | Path) else model or ()
    cards = {Path(each): read_card(Path(each)) for each in models}
    methods = {} if cards else variants(method, options)
    sweep_cache()
    found = check_cohort(Path(cohort), slides, design, progress)
    if not found.cohort.records:
        raise CohortError(next(found.obstacles()))
    key = digest(
        [card.identity for card in cards.values()],
        [(name, settings.config().model_dump()) for name, settings in methods.items()],
        (design.folds, design.repeats, design.split, found.contents),
        [(record.label, record.patient) for record in found.cohort.records],
    )
    require_room(folder, key, overwrite)
    try:
        tested = (
            validate_externally(found, cards, folder, overwrite, progress)
            if cards
            else cross_validate(found, methods, design, progress)
        )
        normal = next(iter(cards.values())).normal if cards else tested.normal
        evaluation = _evaluation(tested, normal, folder, progress)
    except Cancelled:
        raise Cancelled("Stopped. What was finished is kept: start again to go on.") from None
    write_evaluation(evaluation, key, overwrite)
    return evaluation


def _evaluation(tested: Tested, named: str | None, folder: Path, progress: Progress) -> Evaluation:
    found = tested.found
    subjects = [
        Subject(record.slide, name, label, record.patient, group)
        for record, name, label, group in zip(
            found.cohort.records, tested.names, found.labels, found.groups, strict=True
        )
    ]
    # Of two subtypes the second is the positive one: means over both would only repeat accuracy.
    normal = found.classes.index(named) if named else 0 if len(found.classes) == 2 else None
    methods = scored(tested.trials, subjects, normal, progress)
    return Evaluation(
        folder=folder,
        version=__version__,
        classes=found.classes,
        normal=normal,
        subjects=subjects,
        protocol=f"{tested.protocol}, on {_counted(found)}. Brackets hold 95% intervals.",
        parts=tested.parts,
        methods=methods,
        caveats=[*_at_chance(methods), *_caveats(found, tested.trials), *tested.notes],
        failures=found.cohort.left_out,
    )


def _counted(found: CheckedCohort) -> str:
    patients = found.cohort.patients()
    return f"{len(found.labels)} slides" + (f" grouped by patient ({patients})" if patients else "")


def _at_chance(methods: dict[str, Scored]) -> Iterator[str]:
    for name, method in methods.items():
        accuracy, labels = method.scores["class_accuracy"], method.trial.pooled.calls.labels
        if (classes := len(set(labels.tolist()))) > 1 and (accuracy.low or 0) <= 1 / classes:
            yield f"As far as these patients show, {name} is no better than chance."


def _caveats(found: CheckedCohort, trials: dict[str, Trial]) -> Iterator[str]:
    if not found.cohort.patients_known:
        yield found.cohort.patient_caveat
    tested = next(iter(trials.values())).pooled
    groups = {(found.labels[index], found.groups[index]) for index in tested.subjects.tolist()}
    counts = {name: sum(n == own for own, _ in groups) for n, name in enumerate(found.classes)}
    if unscored := [name for name, count in counts.items() if not count]:
        yield f"Not scored, for want of a patient to test on: {', '.join(unscored)}."
    if few := [f"{name} ({count})" for name, count in counts.items() if 0 < count < _FEW_PATIENTS]:
        yield f"Few patients were tested, so even the intervals are rough: {', '.join(few)}."
    if any((t.pooled.calls.calls == t.pooled.calls.labels).all() for t in trials.values()):
        patients = len({group for _, group in groups})
        yield (
            "Where every call was right, the intervals have no width. With this many patients, the "
            f"share that would be called wrongly could still be {1 - 0.05 ** (1 / patients):.0%}."
        )
    if tested.unfamiliar.any():
        yield f"{tested.unfamiliar.mean():.0%} of calls were flagged as {UNFAMILIAR}."
    for label, what, _ in found.confounds():
        yield f"The class {label} coincides with a {what}, which may have been learnt instead."
    if left_out := found.cohort.left_out:
        yield f"Slides left out: {len(left_out)}."
    if len(trials) > 2:
        yield "The best of several methods looks better than it is. Confirm it on other patients."
