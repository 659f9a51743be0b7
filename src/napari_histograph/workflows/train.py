"""From a labelled cohort to a model folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_histograph import __version__
from napari_histograph.errors import SlideError, StorageError
from napari_histograph.files.atomic import scratch
from napari_histograph.methods.familiarity import familiar_with
from napari_histograph.metrics.scores import Scores, score
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.storage.cache import cache_folder, sweep_cache
from napari_histograph.storage.card import ModelCard
from napari_histograph.storage.examples import save_examples
from napari_histograph.storage.model import require_room, save_model
from napari_histograph.training.lesson import Split
from napari_histograph.training.loop import Fit
from napari_histograph.workflows.course import EARLIER_MODEL, Course
from napari_histograph.workflows.inspection import (
    PATIENTS_UNKNOWN,
    Inspection,
    inspect,
)


@dataclass(frozen=True)
class Trained:
    """`validation` were each held out from one of its networks. `failures` could not be used."""

    folder: Path
    card: ModelCard
    validation: list[Path]
    failures: list[SlideError]
    warnings: list[str]


def train(
    cohort: str | Path,
    out: str | Path,
    *,
    slides: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Trained:
    """Train on a folder of class subfolders, or on a label sheet, and save the model in `out`.

    Setting `progress.stop` after the first epoch ends training and saves the best model so far.
    A run that was killed resumes from its last epoch when it is started again.
    """
    settings, folder, progress = resolve(Settings, **options), Path(out), progress or Progress()
    require_room(folder, overwrite)
    sweep_cache()
    found = inspect(Path(cohort), slides, settings, progress)
    with scratch(cache_folder()) as spill:
        course = Course(found, spill)
        course.gather(progress)
        found, trainer = course.found, course.trainer
        split = course.split(list(range(len(found.labels))), settings.seed)
        learnt = course.learn(split, progress)
        outcome = learnt.fit
        scores = _scores(found, split, outcome)
        familiarity = familiar_with(course.looks, split) | familiar_with(course.spare_looks, split)
        watchful = all(each.limit.isfinite() for each in familiarity.values())
        card = ModelCard(
            histograph_version=__version__,
            classes=tuple(split.classes),
            settings=trainer.recipe,
            facts=trainer.facts(),
            training_slides=len(split.training),
            scores=scores,
            caveats=tuple(_caveats(found, outcome, scores, watchful)),
            temperature=outcome.temperature,
            seen=tuple(sorted(course.seen.union(found.marks))),
            best_epoch=outcome.best_epoch,
            history=tuple(outcome.history),
        )
        examples = trainer.examples(split)
    require_room(folder, overwrite)  # Another run may have saved here in the meantime.
    card = save_model(card, learnt.lesson.network, familiarity, folder)
    if examples:
        with suppress(StorageError):  # The model is saved, and works without them.
            save_examples(examples, card.identity)
    learnt.checkpoint.unlink(missing_ok=True)
    validation = [found.cohort.cases[index].slide for index in split.validation]
    return Trained(folder, card, validation, list(found.cohort.left_out), list(found.weaknesses()))


def _scores(found: Inspection, split: Split, outcome: Fit) -> Scores | None:
    if outcome.verdicts is None:
        return None
    chances, calls = outcome.verdicts.log_probabilities.exp(), outcome.verdicts.calls
    return score(found.calls(split.validation, chances.numpy(), calls.numpy()))


def _caveats(
    found: Inspection, outcome: Fit, scores: Scores | None, watchful: bool
) -> Iterator[str]:
    if outcome.stopped:
        yield "Training was stopped early."
    if not watchful:
        yield "With so few patients, it cannot tell when a slide is unlike its training slides."
    for label, what, _ in found.confounds():
        yield f"The class {label} coincided with a {what}, which the model may have learnt instead."
    if scores is None:
        yield "No slides were held out, so it has no scores or calibration, and is the last epoch."
        return
    yield "Those slides also chose the epoch, so expect lower scores on new patients."
    if found.settings.start_from:
        yield EARLIER_MODEL
    if not found.cohort.patients_known:
        yield PATIENTS_UNKNOWN
    rows = zip(found.cohort.classes, scores.confusion, strict=True)
    if unscored := [label for label, row in rows if not sum(row)]:
        yield f"Not scored, for want of a patient to hold out: {', '.join(unscored)}."
