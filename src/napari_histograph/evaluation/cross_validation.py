"""Train and test each method on the same divisions of a cohort. Finished folds are kept."""

from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from napari_histograph.cohort.checked import CheckedCohort
from napari_histograph.errors import Cancelled, CohortError
from napari_histograph.evaluation.comparison import Run, Trial
from napari_histograph.evaluation.variants import split_settings
from napari_histograph.features.appearance import decisive
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.cache import CHECKPOINTS, cache_folder, spill
from napari_histograph.files.discovery import unique_names
from napari_histograph.files.identity import digest
from napari_histograph.methods.experiment import EARLIER_MODEL, Experiment
from napari_histograph.models.outliers import fit_detectors, is_outlier
from napari_histograph.progress import Progress
from napari_histograph.settings import Design, EvaluateSettings, Settings
from napari_histograph.training.metrics import Cost, at_prevalence
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification

# What is learnt from, and the slides that test it.
Fold = tuple[Split, list[int]]
Outcome = dict[str, NDArray[Any]]
TRAINING, VALIDATION, TEST = "training", "validation", "test"


@dataclass(frozen=True)
class Tested:
    """
    Attributes:
        cohort: the slides that every method could use, with their names.
        parts: for each repeat, the part that each slide was in.
        notes: caveats that come of the way of testing.
        normal: the class that means nothing was found.
    """

    cohort: CheckedCohort
    task: Classification
    protocol: str
    parts: list[list[str]]
    trials: dict[str, Trial]
    notes: list[str]
    normal: str | None = None


def held_out_sets(experiment: Experiment, design: Design, seed: int) -> list[list[int]]:
    order, task = experiment.order, experiment.task
    if design.shares:
        held = [task.hold_out(order, design.shares[2] / sum(design.shares), seed)]
    else:
        held = task.folds(order, design.folds, seed)
    if not (held and held[0]):
        raise CohortError(
            f"{experiment.cohort.source}: has too few patients to test on. Two classes must "
            "each have one to train on and another to hold out."
        )
    return held


def cross_validate(
    cohort: CheckedCohort,
    methods: dict[str, Settings],
    design: EvaluateSettings,
    progress: Progress,
) -> Tested:
    trials: dict[str, Trial] = {}
    experiment: Experiment | None = None
    with spill() as room:
        for settings in methods.values():  # Refuse what cannot be done before the long work.
            planned = Experiment(cohort.under(settings), room)
            if planned.seen & cohort.marks:
                raise CohortError(
                    f"{settings.start_from}: learnt from slides of this cohort, so they cannot "
                    "test what starts from it. Start from another model, or from none."
                )
            held_out_sets(planned, design, design.seed)
        while waiting := [name for name in methods if name not in trials]:
            earlier, experiment = experiment, Experiment(cohort.under(methods[waiting[0]]), room)
            experiment.gather(progress, earlier)
            records = experiment.cohort.records
            if earlier and len(records) < len(earlier.cohort.records):
                trials = {}  # This method lost a slide, so the others must do without it too.
            stage = f"Evaluating {waiting[0]}"
            if len(methods) > 1:
                stage += f" ({len(trials) + 1} of {len(methods)})"
            folds = [_folds(experiment, design, repeat) for repeat in range(design.repeats)]
            if not trials:
                parts = [_parts(repeat, len(records), design) for repeat in folds]
                # It only says which class is positive, so it may rest on all the slides.
                whole = experiment.start(Split(experiment.order), progress.silent())
                normal = experiment.normal_class(whole).label
            trials[waiting[0]] = _trial(experiment, folds, stage, progress)
    assert experiment is not None
    light = [replace(record, appearance={}, sample=None, tiling=None) for record in records]
    cohort = replace(experiment.cohort, records=light).named(unique_names([r.slide for r in light]))
    protocol = (
        f"A {design.split} split" if design.split else f"{len(folds[0])}-fold cross-validation"
    )
    protocol += f", run {design.repeats} times" * (design.repeats > 1)
    notes = [EARLIER_MODEL] * bool(design.start_from)
    imposed = split_settings(design)
    notes += dict.fromkeys(note for own in methods.values() for note in own.warnings(imposed))
    trials = {name: trials[name] for name in methods}
    return Tested(cohort, experiment.task, protocol, parts, trials, notes, normal)


def _folds(experiment: Experiment, design: EvaluateSettings, repeat: int) -> list[Fold]:
    seed, tests = (
        experiment.method.config.seed,
        held_out_sets(experiment, design, design.seed + repeat),
    )
    return [(experiment.split(seed + repeat, set(test)), test) for test in tests]


def _parts(folds: list[Fold], count: int, design: Design) -> list[str]:
    parts = np.full(count, TRAINING, object)
    for number, (split, test) in enumerate(folds, 1):
        parts[test] = TEST if design.shares else f"fold {number}"
        parts[split.validation if design.shares else []] = VALIDATION
    return parts.tolist()


def _trial(
    experiment: Experiment, repeats: list[list[Fold]], stage: str, progress: Progress
) -> Trial:
    task, runs = experiment.task, []
    for number, folds in enumerate(repeats):
        part = progress.without_epochs().part(stage, number, len(repeats))
        outcomes = [
            _outcome(experiment, *fold, part.part(stage, index, len(folds)))
            for index, fold in enumerate(folds)
        ]
        tested = np.concatenate([test for _, test in folds])
        probabilities, calls, unfamiliar = (
            np.concatenate([outcome[name] for outcome in outcomes])
            for name in ("probabilities", "calls", "unfamiliar")
        )
        runs.append(Run(tested, task.calls(tested.tolist(), probabilities, calls), unfamiliar))
    return Trial(experiment.method.config, runs, Cost(*outcomes[0]["cost"].tolist()))


def _outcome(experiment: Experiment, split: Split, test: list[int], progress: Progress) -> Outcome:
    progress.report("Evaluating", 0)
    key = digest(experiment.key(split), test)
    path = cache_folder() / CHECKPOINTS / f"{key}.safetensors"
    with suppress(OSError, SafetensorError):  # Absent or damaged.
        return load(path.read_bytes())
    model, fit = experiment.fit(experiment.start(split, progress.preliminary()), progress)
    if fit.stopped:
        raise Cancelled
    task, predictions = experiment.task, model.predict(test, progress.silent())
    appearances = [decisive(record.appearance) for record in experiment.cohort.records]
    known = fit_detectors(appearances, task, split.slides)
    balanced = predictions.log_probabilities.exp().numpy()
    outcome: Outcome = {
        "probabilities": at_prevalence(balanced, fit.calibration.thresholds),
        "calls": predictions.calls.numpy(),
        "unfamiliar": np.array([is_outlier(known, appearances[n]) for n in test]),
        "cost": np.array(astuple(model.cost())),
    }
    with whole_file(path) as temporary:
        temporary.write_bytes(save(outcome))
    experiment.checkpoint(split).unlink(missing_ok=True)
    return outcome
