"""From a labelled cohort to a model folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_histograph import __version__
from napari_histograph.cohort.checked import CheckedCohort, check_cohort
from napari_histograph.cohort.checks import confounds, weaknesses
from napari_histograph.errors import SlideError
from napari_histograph.files.cache import spill, sweep_cache
from napari_histograph.keywords import takes
from napari_histograph.methods.experiment import EARLIER_MODEL, Experiment
from napari_histograph.models.card import ModelCard, RecordedConfig
from napari_histograph.models.outliers import fit_detectors
from napari_histograph.models.similar import save_examples
from napari_histograph.models.weights import require_room, save_model
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.training.loop import Fit


@dataclass(frozen=True)
class Trained:
    """`validation` were each held out from one of its networks. `failures` could not be used."""

    folder: Path
    card: ModelCard
    validation: list[Path]
    failures: list[SlideError]
    warnings: list[str]


@takes(Settings)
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
    checked = check_cohort(Path(cohort), slides, settings, progress)
    with spill() as room:
        experiment = Experiment(checked, room)
        experiment.gather(progress)
        checked, task, split = experiment.cohort, experiment.task, experiment.split(settings.seed)
        start = experiment.start(split, progress.preliminary())
        normal = experiment.normal_class(start)
        model, fit = experiment.fit(start, progress)
        detectors = fit_detectors([r.appearance for r in checked.records], task, split.slides)
        watchful = all(each.limit.isfinite() for each in detectors.values())
        card = ModelCard(
            histograph_version=__version__,
            classes=tuple(task.classes),
            settings=RecordedConfig(**experiment.method.config.model_dump()),
            facts=model.metadata(),
            training_slides=len(split.training),
            scores=fit.scores,
            caveats=tuple(_caveats(checked, fit, watchful)),
            temperature=fit.calibration.temperature,
            normal=normal.label,
            normal_source=normal.source,
            thresholds=tuple(fit.calibration.thresholds),
            at_chance=fit.at_chance,
            seen=tuple(sorted(experiment.seen | checked.marks)),
            best_epoch=fit.best_epoch,
            history=tuple(fit.history),
        )
    require_room(folder, overwrite)  # Another run may have saved here in the meantime.
    card = save_model(card, model.network, detectors, folder)
    save_examples((checked.records[index] for index in sorted(split.training)), card.identity)
    experiment.checkpoint(split).unlink(missing_ok=True)
    validation = [checked.records[index].slide for index in sorted(split.validation)]
    warnings = [*weaknesses(checked), *settings.warnings()]
    return Trained(folder, card, validation, list(checked.left_out), warnings)


def _caveats(cohort: CheckedCohort, fit: Fit, watchful: bool) -> Iterator[str]:
    if fit.stopped:
        yield "Training was stopped early."
    if fit.at_chance:
        yield (
            "On those slides it is no better than chance, so do not rely on its calls. Check the "
            "labels, train for longer, or add patients."
        )
    if not watchful:
        yield "With so few patients, it cannot tell when a slide is unlike its training slides."
    for label, what, _ in confounds(cohort):
        yield f"The class {label} coincided with a {what}, which the model may have learnt instead."
    if fit.scores is None:
        yield "No slides were held out, so it has no scores or calibration, and is the last epoch."
        return
    yield "Those slides also chose the epoch, so expect lower scores on new patients."
    if cohort.settings.start_from:
        yield EARLIER_MODEL
    if not cohort.patients_known:
        yield cohort.patient_caveat
    rows = zip(cohort.classes, fit.scores.confusion, strict=True)
    if unscored := [label for label, row in rows if not sum(row)]:
        yield f"Not scored, for want of a patient to hold out: {', '.join(unscored)}."
