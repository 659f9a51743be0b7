"""Train and test each method on the same divisions of a cohort. Finished folds are kept."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from napari_histograph.cohort.split import deal_folds, hold_out
from napari_histograph.errors import Cancelled, CohortError
from napari_histograph.files.atomic import scratch, whole_file
from napari_histograph.files.discovery import unique_names
from napari_histograph.files.identity import digest
from napari_histograph.methods.familiarity import familiar_with, is_strange
from napari_histograph.metrics.evaluation import Cost, Run, Trial
from napari_histograph.metrics.scores import Indices
from napari_histograph.progress import Progress
from napari_histograph.settings import EvaluateSettings, Settings
from napari_histograph.storage.cache import CHECKPOINTS, cache_folder
from napari_histograph.training.lesson import Split
from napari_histograph.workflows.course import EARLIER_MODEL, Course
from napari_histograph.workflows.inspection import Inspection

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
    """

    found: Inspection
    names: list[str]
    protocol: str
    parts: list[list[str]]
    trials: dict[str, Trial]
    notes: list[str]


def held_out_sets(found: Inspection, design: EvaluateSettings, repeat: int) -> list[Indices]:
    labels, groups, seed = found.labels, found.groups, design.seed + repeat
    if design.shares:
        held = [hold_out(labels, groups, design.shares[2] / sum(design.shares), seed)]
    else:
        held = deal_folds(labels, groups, design.folds, seed)
    if not (held and held[0].any()):
        raise CohortError(
            f"{found.cohort.source}: has too few patients to test on. Two classes must each have "
            "one to train on and another to hold out."
        )
    return [np.flatnonzero(fold) for fold in held]


def cross_validate(
    found: Inspection, methods: dict[str, Settings], design: EvaluateSettings, progress: Progress
) -> Tested:
    trials: dict[str, Trial] = {}
    course: Course | None = None
    with scratch(cache_folder()) as spill:
        for settings in methods.values():  # Refuse what cannot be done before the long work.
            if Course(found.under(settings), spill).seen.intersection(found.marks):
                raise CohortError(
                    f"{settings.start_from}: learnt from slides of this cohort, so they cannot "
                    "test what starts from it. Start from another model, or from none."
                )
        held_out_sets(found, design, 0)
        while waiting := [name for name in methods if name not in trials]:
            earlier = course
            course = Course(found.under(methods[waiting[0]]), Path(mkdtemp(dir=spill)))
            course.gather(progress, earlier)
            if earlier and earlier.scratch != course.scratch:
                shutil.rmtree(earlier.scratch, ignore_errors=True)
            if len(course.found.labels) < len(found.labels) and trials:
                trials = {}  # This method lost a slide, so the others must do without it too.
            found = course.found
            stage = f"Evaluating {waiting[0]}"
            if len(methods) > 1:
                stage += f" ({len(trials) + 1} of {len(methods)})"
            folds = [list(_folds(course, design, repeat)) for repeat in range(design.repeats)]
            if not trials:
                parts = [_parts(repeat, design) for repeat in folds]
            trials[waiting[0]] = _trial(course, folds, stage, progress)
    names = unique_names([case.slide for case in found.cohort.cases])
    protocol = (
        f"A {design.split} split" if design.split else f"{len(folds[0])}-fold cross-validation"
    )
    protocol += f", run {design.repeats} times" * (design.repeats > 1)
    notes = [EARLIER_MODEL] * bool(design.start_from)
    return Tested(found, names, protocol, parts, {name: trials[name] for name in methods}, notes)


def _folds(
    course: Course, design: EvaluateSettings, repeat: int
) -> Iterator[tuple[Split, Indices]]:
    everything, seed = np.arange(len(course.found.labels)), course.trainer.recipe.seed + repeat
    for test in held_out_sets(course.found, design, repeat):
        yield course.split(np.setdiff1d(everything, test).tolist(), seed), test


def _parts(folds: Sequence[tuple[Split, Indices]], design: EvaluateSettings) -> list[str]:
    parts = np.full(len(folds[0][0].labels), TRAINING, object)
    for number, (split, test) in enumerate(folds, 1):
        parts[test] = TEST if design.shares else f"fold {number}"
        parts[split.validation if design.shares else []] = VALIDATION
    return parts.tolist()


def _trial(
    course: Course, repeats: list[list[tuple[Split, Indices]]], stage: str, progress: Progress
) -> Trial:
    found, runs = course.found, []
    for number, folds in enumerate(repeats):
        part = progress.without_epochs().part(stage, number, len(repeats))
        outcomes = [
            _outcome(course, *fold, part.part(stage, index, len(folds)))
            for index, fold in enumerate(folds)
        ]
        tested = np.concatenate([test for _, test in folds])
        chances, calls, unfamiliar = (
            np.concatenate([outcome[name] for outcome in outcomes])
            for name in ("probabilities", "calls", "unfamiliar")
        )
        runs.append(Run(tested, found.calls(tested.tolist(), chances, calls), unfamiliar))
    return Trial(course.trainer.recipe, runs, Cost(*outcomes[0]["cost"].tolist()))


def _outcome(course: Course, split: Split, test: Indices, progress: Progress) -> Outcome:
    progress.report("Evaluating", 0)
    key = digest(course.key(split), test.tolist())
    path = cache_folder() / CHECKPOINTS / f"{key}.safetensors"
    with suppress(OSError, SafetensorError):  # Absent or damaged.
        return load(path.read_bytes())
    learnt = course.learn(split, progress)
    if learnt.fit.stopped:
        raise Cancelled
    verdicts = course.trainer.test(test.tolist(), progress.silent())
    known = familiar_with(course.looks, split)
    outcome: Outcome = {
        "probabilities": verdicts.log_probabilities.exp().numpy(),
        "calls": verdicts.calls.numpy(),
        "unfamiliar": np.array([is_strange(known, course.looks[n]) for n in test]),
        "cost": np.array(astuple(course.trainer.cost())),
    }
    with whole_file(path) as temporary:
        temporary.write_bytes(save(outcome))
    learnt.checkpoint.unlink(missing_ok=True)
    return outcome
