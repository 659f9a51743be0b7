"""Score what was tested, and say what a reader of the scores must know."""

from collections.abc import Iterator
from pathlib import Path

from napari_histograph import __version__
from napari_histograph.cohort.checks import confounds
from napari_histograph.evaluation.comparison import Evaluation, Scored, scored
from napari_histograph.evaluation.cross_validation import Tested
from napari_histograph.progress import Progress
from napari_histograph.results.result import UNFAMILIAR

_FEW_PATIENTS = 10


def summarise(tested: Tested, folder: Path, progress: Progress) -> Evaluation:
    cohort, classes = tested.cohort, tested.task.classes
    # Of two subtypes the second is the positive one: means over both would only repeat accuracy.
    normal = classes.index(tested.normal) if tested.normal else 0 if len(classes) == 2 else None
    methods = scored(tested.trials, cohort.groups, normal, progress)
    grouped = f" grouped by patient ({cohort.patients()})" * cohort.patients_known
    slides = f"{len(cohort.records)} slides{grouped}"
    return Evaluation(
        folder=folder,
        version=__version__,
        classes=classes,
        normal=normal,
        records=cohort.records,
        protocol=f"{tested.protocol}, on {slides}. Brackets hold 95% intervals.",
        parts=tested.parts,
        methods=methods,
        caveats=[*_at_chance(methods), *_caveats(tested), *tested.notes],
        failures=cohort.left_out,
    )


def _at_chance(methods: dict[str, Scored]) -> Iterator[str]:
    for name, method in methods.items():
        accuracy, labels = method.scores["class_accuracy"], method.trial.pooled.calls.labels
        if (classes := len(set(labels.tolist()))) > 1 and (accuracy.low or 0) <= 1 / classes:
            yield f"As far as these patients show, {name} is no better than chance."


def _caveats(tested: Tested) -> Iterator[str]:
    cohort, task, trials = tested.cohort, tested.task, tested.trials
    if not cohort.patients_known:
        yield cohort.patient_caveat
    run = next(iter(trials.values())).pooled
    groups = {(task.labels[index], task.groups[index]) for index in run.slides.tolist()}
    counts = {name: sum(n == own for own, _ in groups) for n, name in enumerate(task.classes)}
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
    if run.unfamiliar.any():
        yield f"{run.unfamiliar.mean():.0%} of calls were flagged as {UNFAMILIAR}."
    for label, what, _ in confounds(cohort):
        yield f"The class {label} coincides with a {what}, which may have been learnt instead."
    if left_out := cohort.left_out:
        yield f"Slides left out: {len(left_out)}."
    if len(trials) > 2:
        yield "The best of several methods looks better than it is. Confirm it on other patients."
