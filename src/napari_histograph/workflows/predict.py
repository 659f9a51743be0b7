"""A saved model's call on one slide or on many."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from napari_histograph.cohort.roster import read_roster
from napari_histograph.errors import SlideError, UnfitError
from napari_histograph.features.moved_slides import fingerprint_of
from napari_histograph.features.parallel import Workload, map_slides
from napari_histograph.features.preprocessing import cropped, require_patches
from napari_histograph.features.sources import open_source
from napari_histograph.files.atomic import require_writable
from napari_histograph.keywords import takes
from napari_histograph.methods.classifier import Classifier
from napari_histograph.methods.prediction import PredictionJob
from napari_histograph.models.card import read_card
from napari_histograph.models.weights import verify_weights
from napari_histograph.progress import Progress
from napari_histograph.results.result import Call, Region, Result
from napari_histograph.results.storage import study
from napari_histograph.results.storage.result_folder import read_record
from napari_histograph.settings import PredictSettings, Runtime, resolve
from napari_histograph.slides.tissue.detection import Tissue


@dataclass(frozen=True)
class Predicted:
    """`calls` are by the slides' names in the output folder."""

    calls: dict[str, Call]
    failures: list[SlideError]
    warnings: list[str]


@takes(Runtime)
def classify(
    model: str | Path,
    slide: str | Path,
    *,
    tissue: Tissue | None = None,
    region: Region | None = None,
    preview: Callable[[Result], None] | None = None,
    earlier: Result | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """One slide's whole result, with nothing written but the cache.

    Args:
        tissue: replaces the mask.
        region: x, y, width and height in level-0 pixels. Only what lies there is looked at.
        preview: called now and then with the result for the part that is done.
        earlier: a result whose tiles need not vote again, if it is this model's on this slide.
    """
    runtime, progress = resolve(Runtime, **options), progress or Progress()
    classifier = Classifier(Path(model), runtime)
    with closing(open_source(slide, runtime.slide_mpp)) as source:
        result = require_patches(classifier.preprocessor.find_patches(source, tissue))
        classifier.require_fit(source, cropped(result, region))
        return classifier.classify(source, result, progress, preview, earlier, region)


@takes(PredictSettings)
def predict(
    model: str | Path,
    slides: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Predicted:
    """Write `out/predictions.csv` and a folder for each slide. Finished slides are skipped.

    Patients are noted for the sheet of labels. They come from a sheet among `slides`, from
    subfolders, or from a `patient_pattern`.
    """
    settings, folder = resolve(PredictSettings, **options), Path(out)
    patients = read_roster(slides, settings)
    paths = list(patients)
    card = read_card(Path(model))
    verify_weights(Path(model), card)
    require_writable(folder)
    if not overwrite:
        study.require_own_folder(folder, card.identity, card.classes)
    names = study.name_results(folder, paths, fingerprint_of)
    for path, name in names.items() if overwrite else ():
        study.spare_reviewed(folder / name, path, fingerprint_of)
    make = partial(PredictionJob, Path(model).absolute(), folder.absolute(), overwrite)
    encoder = None if card.settings.votes else card.settings.encoder
    workload = Workload(make, settings, names, folder.absolute(), "Classifying", encoder)
    done: dict[Path, tuple[str, Call]] = {}
    failures: list[SlideError] = []
    try:
        failures = map_slides(workload, done.__setitem__, progress or Progress())
    finally:
        calls = dict(done[path] for path in paths if path in done)
        failed = {failure.path: names[failure.path] for failure in failures}
        gone = [
            n for path, n in failed.items() if study.is_outdated(folder / n, path, fingerprint_of)
        ]
        unfit = {names[f.path]: f.reason for f in failures if isinstance(f, UnfitError)}
        update = partial(
            study.update_predictions, folder, calls, [*gone, *unfit], card.classes, unfit
        )
        models = update() if calls or failures else 0
        study.note_patients(folder, {name: patients[path] for path, (name, _) in done.items()})
    return Predicted(calls, failures, list(_warnings(folder, calls, models)))


def _warnings(folder: Path, names: Iterable[str], models: int) -> Iterator[str]:
    if models > 1:
        yield f"{folder} holds calls of {models} models. {study.PREDICTIONS} says which made each."
    if old := sum(read_record(folder / name).format_version == 1 for name in names):
        yield f"Calls kept from an earlier Histograph: {old}. --overwrite brings them up to date."
