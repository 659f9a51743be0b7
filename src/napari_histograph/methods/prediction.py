"""Classify one slide of many into a folder of results, unless its result is there already."""

from pathlib import Path

from napari_histograph.errors import SlideError
from napari_histograph.features.sources import Source
from napari_histograph.files.cache import locked
from napari_histograph.files.identity import same_slide
from napari_histograph.methods.classifier import Classifier
from napari_histograph.progress import Progress
from napari_histograph.results.result import Call, Result
from napari_histograph.results.storage import result_folder
from napari_histograph.results.storage.study import holds_another_slide, possible_names
from napari_histograph.settings import Runtime


class PredictionJob:
    """Writes one slide's folder, and returns its name and its call."""

    def __init__(self, model: Path, folder: Path, overwrite: bool, runtime: Runtime) -> None:
        self._classifier = Classifier(model, runtime)
        self._folder, self._overwrite = folder, overwrite
        self.preprocessor = self._classifier.preprocessor

    def __call__(
        self, name: str, source: Source, result: Result, progress: Progress
    ) -> tuple[str, Call]:
        self._classifier.require_fit(source, result)  # Whatever call an earlier release stored.
        place, finished = self._look(name, result)
        if finished:
            return place.name, finished
        called = self._classifier.classify(source, result, progress)
        thumbnail = source.image.thumbnail()
        with locked(self._folder):  # Another run may have taken the place meanwhile.
            place, finished = self._look(name, result)
            if not finished:
                result_folder.save_result(called, place, thumbnail)
        return place.name, finished or called.require_call()

    def _look(self, name: str, result: Result) -> tuple[Path, Call | None]:
        """Where the result goes, and its call if it is already there."""
        slide = result.slide
        for place in map(self._folder.joinpath, possible_names(name, slide.path)):
            held = result_folder.holds_result(place)  # First, since another run may be saving here.
            if not holds_another_slide(place, slide):
                break
        if (record := result_folder.intact_record(place)) and (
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
        old, slide = result_folder.load_result(place), result.slide
        saved = max(path.stat().st_mtime for path in place.iterdir())
        return (
            not (old.region or old.tissue.repainted)
            and (old.grid.scale, old.slide.mpp) == (result.grid.scale, slide.mpp)
            and old.require_call().model == self._classifier.identity
            and same_slide(old.slide.fingerprint, slide.fingerprint)
            and slide.path.stat().st_mtime <= saved  # Its fingerprint only sampled the file.
        )
