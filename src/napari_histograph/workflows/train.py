"""From a labelled cohort to a model folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_histograph import __version__
from napari_histograph.cohort.split import hold_out
from napari_histograph.errors import SlideError, StorageError
from napari_histograph.files.atomic import scratch
from napari_histograph.files.identity import digest
from napari_histograph.metrics import Scores, score
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.storage.cache import CHECKPOINTS, cache_folder, sweep_cache
from napari_histograph.storage.card import ModelCard
from napari_histograph.storage.examples import save_examples
from napari_histograph.storage.model import require_room, save_model
from napari_histograph.training.lesson import Split
from napari_histograph.training.loop import Fit, fit
from napari_histograph.workflows.graph_family import GraphTrainer
from napari_histograph.workflows.inspection import (
    PATIENTS_UNKNOWN,
    Inspection,
    inspect,
    require_trainable,
)
from napari_histograph.workflows.tile_family import TileTrainer


@dataclass(frozen=True)
class Trained:
    """`validation` are the slides held out, and `failures` those that could not be used."""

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
    found = require_trainable(inspect(Path(cohort), slides, settings, progress))
    with scratch(cache_folder()) as spill:
        trainer = TileTrainer(found, spill) if settings.votes else GraphTrainer(found, spill)
        found = require_trainable(found.visit(trainer.add, trainer.stage, progress))
        split = _split(found)
        contents = [
            found.headers[case.slide].model_dump(exclude={"path"}) for case in found.cohort.cases
        ]
        key = digest(
            __version__, trainer.recipe.model_dump(), trainer.inputs, contents, vars(split)
        )
        checkpoint = cache_folder() / CHECKPOINTS / f"{key}.pt"
        lesson = trainer.lesson(split)
        outcome = fit(lesson, split, trainer.recipe, progress, checkpoint)
        scores = _scores(found, split, outcome)
        card = ModelCard(
            histograph_version=__version__,
            classes=tuple(split.classes),
            settings=trainer.recipe,
            facts=trainer.facts(),
            training_slides=len(split.training),
            scores=scores,
            caveats=tuple(_caveats(found, outcome, scores)),
            best_epoch=outcome.best_epoch,
            history=tuple(outcome.history),
        )
        examples = trainer.examples(split)
    require_room(folder, overwrite)  # Another run may have saved here in the meantime.
    card = save_model(card, lesson.network, folder)
    if examples:
        with suppress(StorageError):  # The model is saved, and works without them.
            save_examples(examples, card.identity)
    checkpoint.unlink(missing_ok=True)
    validation = [found.cohort.cases[index].slide for index in split.validation]
    return Trained(folder, card, validation, list(found.cohort.left_out), list(found.weaknesses()))


def _split(found: Inspection) -> Split:
    cases, classes = found.cohort.cases, list(found.cohort.classes)
    labels = [classes.index(case.label) for case in cases]
    held = hold_out(labels, found.groups, found.settings.validation_share, found.settings.seed)
    return Split(classes, labels, np.flatnonzero(~held).tolist(), np.flatnonzero(held).tolist())


def _scores(found: Inspection, split: Split, outcome: Fit) -> Scores | None:
    if outcome.verdicts is None:
        return None
    patients = [found.cohort.cases[index].patient for index in split.validation]
    return score(
        [split.labels[index] for index in split.validation],
        outcome.verdicts.log_probabilities.exp().numpy(),
        outcome.verdicts.calls.numpy(),
        patients if found.cohort.patients_known else None,
    )


def _caveats(found: Inspection, outcome: Fit, scores: Scores | None) -> Iterator[str]:
    if outcome.stopped:
        yield "Training was stopped early."
    for label, what, _ in found.confounds():
        yield f"The class {label} coincided with a {what}, which the model may have learnt instead."
    if scores is None:
        yield "No slides were held out, so there are no scores and the last epoch was kept."
        return
    yield "Those slides also chose the epoch, so expect lower scores on new patients."
    if found.settings.start_from:
        yield "It started from an earlier model. If that saw these patients, scores are too high."
    if not found.cohort.patients_known:
        yield PATIENTS_UNKNOWN
    rows = zip(found.cohort.classes, scores.confusion, strict=True)
    if unscored := [label for label, row in rows if not sum(row)]:
        yield f"Not scored, for want of a patient to hold out: {', '.join(unscored)}."
