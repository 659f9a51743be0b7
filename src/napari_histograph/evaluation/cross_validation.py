"""Train and test each method on the same divisions of a cohort. Finished folds are kept."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from napari_histograph.cohort.checks import CheckedCohort
from napari_histograph.cohort.split import deal_folds, hold_out
from napari_histograph.errors import Cancelled, CohortError
from napari_histograph.evaluation.comparison import Run, Trial
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.cache import CHECKPOINTS, cache_folder, spill
from napari_histograph.files.discovery import unique_names
from napari_histograph.files.identity import digest
from napari_histograph.methods.experiment import EARLIER_MODEL, Experiment
from napari_histograph.models.outliers import fit_detectors, is_outlier
from napari_histograph.progress import Progress
from napari_histograph.settings import EvaluateSettings, Settings
from napari_histograph.training.metrics import Cost, Indices, at_prevalence
from napari_histograph.training.split import Split

Outcome = dict[str, NDArray[Any]]
TRAINING, VALIDATION, TEST = "training", "validation", "test"


@dataclass(frozen=True)
class Tested:
    """
    Attributes:
        found: the slides that every method could use.
        names: of those slides.
        parts: for each repeat, the part that each slide was in.
        notes: caveats that come of the way of testing.
        normal: the class that means nothing was found.
    """

    found: CheckedCohort
    names: list[str]
    protocol: str
    parts: list[list[str]]
    trials: dict[str, Trial]
    notes: list[str]
    normal: str | None = None


def held_out_sets(experiment: Experiment, design: EvaluateSettings, repeat: int) -> list[Indices]:
    order, task, seed = experiment.order, experiment.task, design.seed + repeat
    labels, groups = ([each[index] for index in order] for each in (task.strata, task.groups))
    if design.shares:
        held = [hold_out(labels, groups, design.shares[2] / sum(design.shares), seed)]
    else:
        held = deal_folds(labels, groups, design.folds, seed)
    if not (held and held[0].any()):
        raise CohortError(
            f"{experiment.found.cohort.source}: has too few patients to test on. Two classes must "
            "each have one to train on and another to hold out."
        )
    return [np.array(order)[fold] for fold in held]


def cross_validate(
    found: CheckedCohort, methods: dict[str, Settings], design: EvaluateSettings, progress: Progress
) -> Tested:
    trials: dict[str, Trial] = {}
    experiment: Experiment | None = None
    with spill() as room:
        for settings in methods.values():  # Refuse what cannot be done before the long work.
            planned = Experiment(found.under(settings), room)
            if planned.seen.intersection(found.marks):
                raise CohortError(
                    f"{settings.start_from}: learnt from slides of this cohort, so they cannot "
                    "test what starts from it. Start from another model, or from none."
                )
            held_out_sets(planned, design, 0)
        while waiting := [name for name in methods if name not in trials]:
            earlier, experiment = experiment, Experiment(found.under(methods[waiting[0]]), room)
            experiment.gather(progress, earlier)
            if len(experiment.found.labels) < len(found.labels) and trials:
                trials = {}  # This method lost a slide, so the others must do without it too.
            found = experiment.found
            stage = f"Evaluating {waiting[0]}"
            if len(methods) > 1:
                stage += f" ({len(trials) + 1} of {len(methods)})"
            folds = [list(_folds(experiment, design, repeat)) for repeat in range(design.repeats)]
            if not trials:
                parts = [_parts(repeat, len(found.labels), design) for repeat in folds]
                # It only says which class is positive, so it may rest on all the slides.
                whole = experiment.start(Split(experiment.order), progress.silent())
                normal = experiment.method.normal_class(whole).label
            trials[waiting[0]] = _trial(experiment, folds, stage, progress)
    names = unique_names([record.slide for record in found.cohort.records])
    protocol = (
        f"A {design.split} split" if design.split else f"{len(folds[0])}-fold cross-validation"
    )
    protocol += f", run {design.repeats} times" * (design.repeats > 1)
    notes = [EARLIER_MODEL] * bool(design.start_from)
    trials = {name: trials[name] for name in methods}
    return Tested(found, names, protocol, parts, trials, notes, normal)


def _folds(
    experiment: Experiment, design: EvaluateSettings, repeat: int
) -> Iterator[tuple[Split, Indices]]:
    for test in held_out_sets(experiment, design, repeat):
        yield experiment.split(experiment.method.config.seed + repeat, set(test.tolist())), test


def _parts(
    folds: Sequence[tuple[Split, Indices]], count: int, design: EvaluateSettings
) -> list[str]:
    parts = np.full(count, TRAINING, object)
    for number, (split, test) in enumerate(folds, 1):
        parts[test] = TEST if design.shares else f"fold {number}"
        parts[split.validation if design.shares else []] = VALIDATION
    return parts.tolist()


def _trial(
    experiment: Experiment,
    repeats: list[list[tuple[Split, Indices]]],
    stage: str,
    progress: Progress,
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


def _outcome(experiment: Experiment, split: Split, test: Indices, progress: Progress) -> Outcome:
    progress.report("Evaluating", 0)
    key = digest(experiment.key(split), test.tolist())
    path = cache_folder() / CHECKPOINTS / f"{key}.safetensors"
    with suppress(OSError, SafetensorError):  # Absent or damaged.
        return load(path.read_bytes())
    model, fit = experiment.fit(experiment.start(split, progress.preliminary()), progress)
    if fit.stopped:
        raise Cancelled
    task, predictions = experiment.task, model.predict(test.tolist(), progress.silent())
    known = fit_detectors(experiment.appearances, task, split.slides)
    balanced = predictions.log_probabilities.exp().numpy()
    outcome: Outcome = {
        "probabilities": at_prevalence(balanced, fit.calibration.thresholds),
        "calls": predictions.calls.numpy(),
        "unfamiliar": np.array([is_outlier(known, experiment.appearances[n]) for n in test]),
        "cost": np.array(astuple(model.cost())),
    }
    with whole_file(path) as temporary:
        temporary.write_bytes(save(outcome))
    experiment.checkpoint(split).unlink(missing_ok=True)
    return outcome
