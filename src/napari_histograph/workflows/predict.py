"""A saved model's call on one slide or on many."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_histograph.cohort.roster import read_roster
from napari_histograph.errors import SlideError, UnfitError
from napari_histograph.features.appearance import FILTERS, appearance, feature_appearance
from napari_histograph.files.atomic import require_writable
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.files.identity import digest, same_slide
from napari_histograph.fusion import RULES
from napari_histograph.imaging.readers import open_slide
from napari_histograph.imaging.slide import Slide
from napari_histograph.imaging.tissue import Tissue
from napari_histograph.methods.familiarity import is_strange
from napari_histograph.metrics.scores import at_prevalence
from napari_histograph.progress import Progress
from napari_histograph.result import CLOSE_CALL, RULES_DISAGREE, UNFAMILIAR, Call, Region, Result
from napari_histograph.settings import CohortSettings, Recipe, Runtime, resolve
from napari_histograph.storage.cache import locked
from napari_histograph.storage.card import TileFacts, read_card
from napari_histograph.storage.model import verify_weights
from napari_histograph.storage.results import (
    holds_result,
    intact_record,
    load_result,
    read_record,
    save_result,
)
from napari_histograph.storage.results_folder import (
    holds_another_slide,
    is_outdated,
    name_results,
    note_patients,
    possible_names,
    require_own_folder,
    spare_reviewed,
    update_predictions,
)
from napari_histograph.storage.tables import PREDICTIONS
from napari_histograph.workflows.family import Called, Caller, Verdict
from napari_histograph.workflows.graph_family import GraphCaller
from napari_histograph.workflows.preview import Preview
from napari_histograph.workflows.review import fingerprint_of
from napari_histograph.workflows.spread import Batch, spread
from napari_histograph.workflows.survey import Surveyor, require_fit, require_patches, within
from napari_histograph.workflows.tile_family import TileCaller

_CLOSE_CALL = 0.2


@dataclass(frozen=True)
class Predicted:
    """`calls` are by the slides' names in the output folder."""

    calls: dict[str, Call]
    failures: list[SlideError]
    warnings: list[str]


class _Classifier:
    """A saved model, at the scale that it learnt at."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.card = card = read_card(folder)
        self.identity, self._folder = card.identity, folder.absolute()
        self._caller: Caller = (
            TileCaller(folder, card, card.facts, runtime)
            if isinstance(card.facts, TileFacts)
            else GraphCaller(folder, card, card.facts, runtime)
        )
        mpp = card.settings.mpp or runtime.model_mpp
        self.surveyor = Surveyor(card.settings.model_copy(update={"mpp": mpp}))

    def key(self, result: Result) -> str:
        return digest(self.identity, self._caller.key(result))

    def require_fit(self, slide: Slide, result: Result) -> None:
        def familiar() -> bool:
            known = self._caller.familiarity
            judged = FILTERS in known and bool(known[FILTERS].limit.isfinite())
            return judged and not is_strange(known, appearance(slide, result))

        require_fit(slide, result, familiar)

    def classify(
        self,
        slide: Slide,
        result: Result,
        progress: Progress,
        later: Progress,
        preview: Callable[[Result], None] | None = None,
        earlier: Result | None = None,
        region: Region | None = None,
    ) -> Result:
        known = self._caller.familiarity
        pixels = FILTERS in known and not is_feature_file(slide.path)
        # Of the whole slide: any small part of one is unlike the mean of whole training slides.
        looks, result = appearance(slide, result) if pixels else {}, within(result, region)
        new = result.slide.mark not in self.card.seen

        def named(called: Called, unfinished: bool = False) -> Result:
            strange = is_strange(known, looks or feature_appearance(called[0]))
            return self._named(*called, strange and new, unfinished)

        def show(called: Called) -> None:
            assert preview is not None
            preview(named(called, unfinished=True))

        paced = Preview(show if preview else None)
        if earlier and earlier.call:
            same = earlier.call.key == self.key(replace(earlier, slide=result.slide))
            earlier = earlier if same else None
        return named(self._caller.call(slide, result, progress, later, paced, earlier))

    def _named(self, result: Result, verdict: Verdict, strange: bool, unfinished: bool) -> Result:
        card, classes = self.card, self.card.classes
        call = Call(
            classes=classes,
            normal=card.normal,
            probabilities=tuple(at_prevalence(verdict.probabilities, card.thresholds).tolist()),
            thresholds=card.thresholds,
            prediction=classes[verdict.winner],
            rules={rule: classes[named] for rule, named in zip(RULES, verdict.rules, strict=False)},
            flags=(),
            model=self.identity,
            method=card.settings.method,
            key=self.key(result),
            about=(*card.summary(), f"Trained by Histograph {card.histograph_version}."),
            features=result.features and result.features.provenance,
        )
        flags = {
            UNFAMILIAR: strange,
            CLOSE_CALL: call.lead < _CLOSE_CALL,
            RULES_DISAGREE: len(set(verdict.rules)) > 1,
            "tissue repainted": result.tissue.repainted,
            "no positions": not result.slide.positioned and _joins_by_place(card.settings),
            "region only": result.region is not None,
            "unfinished": unfinished,
        }
        call = call.model_copy(update={"flags": tuple(filter(flags.get, flags))})
        return replace(result, call=call, model=self._folder)


def _joins_by_place(recipe: Recipe) -> bool:
    return recipe.graph != "feature" and recipe.method in ("diffpool", "gcn-mean", "gcn-max")


class Prediction:
    """Writes one slide's folder, and returns its name and its call."""

    def __init__(self, model: Path, folder: Path, overwrite: bool, runtime: Runtime) -> None:
        self._classifier, self._folder, self._overwrite = (
            _Classifier(model, runtime),
            folder,
            overwrite,
        )
        self.surveyor = self._classifier.surveyor

    def __call__(
        self, name: str, slide: Slide, result: Result, progress: Progress
    ) -> tuple[str, Call]:
        self._classifier.require_fit(slide, result)  # Whatever call an earlier release stored.
        place, finished = self._look(name, result)
        if finished:
            return place.name, finished
        called = self._classifier.classify(slide, result, progress, progress.silent())
        thumbnail = slide.thumbnail()
        with locked(self._folder):  # Another run may have taken the place meanwhile.
            place, finished = self._look(name, result)
            if not finished:
                save_result(called, place, thumbnail)
        return place.name, finished or called.require_call()

    def _look(self, name: str, result: Result) -> tuple[Path, Call | None]:
        """Where the result goes, and its call if it is already there."""
        slide = result.slide
        for place in map(self._folder.joinpath, possible_names(name, slide.path)):
            held = holds_result(place)  # First, since another run may be saving here.
            if not holds_another_slide(place, slide):
                break
        if (record := intact_record(place)) and (
            not self._overwrite and self._stands(place, result)
            if record.format_version == 1
            else record.call.key == self._classifier.key(result)
        ):
            return place, record.call
        if held and not self._overwrite:
            raise SlideError(
                slide.path, f"{place} holds a different result. Use another folder, or --overwrite."
            )
        return place, None

    def _stands(self, place: Path, result: Result) -> bool:
        """Whether a result of version 1 differs only by how its release found tissue."""
        old, slide = load_result(place), result.slide
        saved = max(path.stat().st_mtime for path in place.iterdir())
        return (
            not (old.region or old.tissue.repainted)
            and (old.grid.scale, old.slide.mpp) == (result.grid.scale, slide.mpp)
            and old.require_call().model == self._classifier.identity
            and same_slide(old.slide.fingerprint, slide.fingerprint)
            and slide.path.stat().st_mtime <= saved  # Its fingerprint only sampled the file.
        )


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
    classifier = _Classifier(Path(model), runtime)
    with open_slide(slide, runtime.slide_mpp) as opened:
        result = require_patches(classifier.surveyor.survey(opened, tissue))
        classifier.require_fit(opened, within(result, region))
        return classifier.classify(opened, result, progress, progress, preview, earlier, region)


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
    whose = {name: options.pop(name, None) for name in CohortSettings.model_fields}
    runtime, folder = resolve(Runtime, **options), Path(out)
    patients = read_roster(slides, resolve(CohortSettings, options.get("config"), **whose))
    paths = list(patients)
    card = read_card(Path(model))
    verify_weights(Path(model), card)
    require_writable(folder)
    if not overwrite:
        require_own_folder(folder, card.identity, card.classes)
    names = name_results(folder, paths, fingerprint_of)
    for path, name in names.items() if overwrite else ():
        spare_reviewed(folder / name, path, fingerprint_of)
    make = partial(Prediction, Path(model).absolute(), folder.absolute(), overwrite)
    encoder = None if card.settings.votes else card.settings.encoder
    batch = Batch(make, runtime, names, folder.absolute(), "Classifying", encoder)
    done: dict[Path, tuple[str, Call]] = {}
    failures: list[SlideError] = []
    try:
        failures = spread(batch, done.__setitem__, progress or Progress())
    finally:
        calls = dict(done[path] for path in paths if path in done)
        failed = {failure.path: names[failure.path] for failure in failures}
        gone = [n for path, n in failed.items() if is_outdated(folder / n, path, fingerprint_of)]
        unfit = {names[f.path]: f.reason for f in failures if isinstance(f, UnfitError)}
        update = partial(update_predictions, folder, calls, [*gone, *unfit], card.classes, unfit)
        models = update() if calls or failures else 0
        note_patients(folder, {name: patients[path] for path, (name, _) in done.items()})
    return Predicted(calls, failures, list(_warnings(folder, calls, models)))


def _warnings(folder: Path, names: Iterable[str], models: int) -> Iterator[str]:
    if models > 1:
        yield f"{folder} holds the calls of {models} models. {PREDICTIONS} says which made each."
    if old := sum(read_record(folder / name).format_version == 1 for name in names):
        yield f"Calls kept from an earlier Histograph: {old}. --overwrite brings them up to date."
