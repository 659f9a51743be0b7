"""From a labelled cohort to a model folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_histograph import __version__
from napari_histograph.cohort.cohort import Cohort
from napari_histograph.cohort.split import hold_out, linked_groups
from napari_histograph.errors import SlideError
from napari_histograph.features.encoder import Encoder, make_encoder
from napari_histograph.files.atomic import scratch
from napari_histograph.imaging.slide import Slide
from napari_histograph.methods.bags import Bag, BagStore
from napari_histograph.methods.pooling import PoolingLesson, network_device
from napari_histograph.progress import Progress
from napari_histograph.result import Result
from napari_histograph.settings import Recipe, Settings, resolve
from napari_histograph.storage.cache import cache_folder
from napari_histograph.storage.card import ModelCard
from napari_histograph.storage.model import require_room, save_model
from napari_histograph.training.loop import Fit, fit
from napari_histograph.workflows.check import (
    PATIENTS_UNKNOWN,
    Inspection,
    inspect,
    require_trainable,
)
from napari_histograph.workflows.extract import with_features, with_graph
from napari_histograph.workflows.survey import Surveyor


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
    """
    settings, folder, progress = resolve(Settings, **options), Path(out), progress or Progress()
    require_room(folder, overwrite)
    found = require_trainable(inspect(Path(cohort), slides, settings, progress))
    encoder = make_encoder(settings, settings)
    recipe = Recipe(
        **found.settings.model_dump(include=set(Recipe.model_fields))
        | {"encoding": encoder.provenance.encoding}
    )
    with scratch(cache_folder()) as spill:
        bags = BagStore(spill, network_device(encoder.device))
        found = require_trainable(found.without(_fill(bags, found, encoder, progress)))
        cases, classes = found.cohort.cases, list(found.cohort.classes)
        labels = np.array([classes.index(case.label) for case in cases])
        groups = linked_groups(
            [case.patient for case in cases],
            [found.headers[case.slide].fingerprint for case in cases],
        )
        held = hold_out(labels.tolist(), groups, recipe.validation_share, recipe.seed)
        training, validation = np.flatnonzero(~held).tolist(), np.flatnonzero(held).tolist()
        lesson = PoolingLesson(bags, labels.tolist(), training, validation, recipe)
        outcome = fit(lesson, labels[~held].tolist(), labels[held].tolist(), recipe, progress)
        card = ModelCard(
            histograph_version=__version__,
            classes=tuple(classes),
            settings=recipe,
            features=encoder.provenance,
            feature_count=len(lesson.network.mean),
            evidence_scale=tuple(lesson.evidence_scale()),
            training_slides=len(training),
            scores=outcome.scores,
            caveats=tuple(_caveats(found.cohort, outcome)),
            best_epoch=outcome.best_epoch,
            history=tuple(outcome.history),
        )
    require_room(folder, overwrite)  # Another run may have saved here in the meantime.
    return Trained(
        folder,
        save_model(card, lesson.network, folder),
        [cases[index].slide for index in validation],
        list(found.cohort.left_out),
        list(found.weaknesses()),
    )


def _fill(
    bags: BagStore, found: Inspection, encoder: Encoder, progress: Progress
) -> list[SlideError]:
    """Add a bag for each slide that can have one, and return the others."""
    settings = found.settings

    def work(_: int, slide: Slide, result: Result, part: Progress) -> None:
        result = with_features(slide, result, encoder, part)
        bags.append(Bag.of(with_graph(result, settings, encoder.device, part.silent())))

    paths = [case.slide for case in found.cohort.cases]
    return Surveyor(settings).each(paths, settings.slide_mpp, work, "Extracting features", progress)


def _caveats(cohort: Cohort, outcome: Fit) -> Iterator[str]:
    if outcome.stopped:
        yield "Training was stopped early."
    if outcome.scores is None:
        yield "No slides were held out, so there are no scores and the last epoch was kept."
        return
    yield "Those slides also chose the epoch, so expect lower scores on new patients."
    if not cohort.patients_known:
        yield PATIENTS_UNKNOWN
    rows = zip(cohort.classes, outcome.scores.confusion, strict=True)
    if unscored := [label for label, row in rows if not sum(row)]:
        yield f"Not scored, for want of a patient to hold out: {', '.join(unscored)}."
