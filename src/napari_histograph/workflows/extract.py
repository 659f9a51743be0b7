"""Patch features, for one slide or for many."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from napari_histograph.errors import SlideError
from napari_histograph.features.encoders.device import pick_device
from napari_histograph.features.extractor import FeatureExtractor, with_graph
from napari_histograph.features.files.hdf5 import saved_key, write_features
from napari_histograph.features.parallel import Workload, map_slides
from napari_histograph.features.preprocessing import Preprocessor, require_patches
from napari_histograph.features.sources import Source, open_source
from napari_histograph.files.atomic import require_writable
from napari_histograph.files.discovery import find_slides, unique_names
from napari_histograph.preview import Preview
from napari_histograph.progress import Progress
from napari_histograph.results.result import PartialFeatures, Result
from napari_histograph.settings import ExtractSettings, Settings, resolve
from napari_histograph.slides.tissue.detection import Tissue


@dataclass(frozen=True)
class Extracted:
    """`files` and `patches` cover the slides that succeeded."""

    files: list[Path]
    patches: int
    seconds: float
    failures: list[SlideError]


class _ExtractionJob:
    """Writes one slide's file, and returns its number of patches."""

    def __init__(self, folder: Path, overwrite: bool, settings: ExtractSettings) -> None:
        self._folder, self._overwrite = folder, overwrite
        self._extractor = FeatureExtractor(settings, settings)
        _ = self._extractor.encoder  # So that missing weights fail at once.
        self.preprocessor = Preprocessor(settings, any_scale=True)

    def __call__(self, name: str, source: Source, result: Result, progress: Progress) -> int:
        path, key = self._folder / f"{name}.h5", self._extractor.key(result)
        if saved_key(path) != key:
            if path.exists() and not self._overwrite:
                raise SlideError(
                    source.path, f"{path} holds other features. Use another folder, or --overwrite."
                )
            source.require_pixels("holds features already. Give the slide itself.")
            write_features(self._extractor.extract(source, result, progress), path, key)
        return len(result.grid)


def extract(
    slides: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Extracted:
    """Write `out/<slide>.h5` for each slide. A file that is already right is left as it is."""
    settings, paths, folder = resolve(ExtractSettings, **options), find_slides(slides), Path(out)
    require_writable(folder)
    names, start = dict(zip(paths, unique_names(paths), strict=True)), time.perf_counter()
    make, place = partial(_ExtractionJob, folder.absolute(), overwrite), folder.absolute()
    counts: dict[Path, int] = {}
    failures = map_slides(
        Workload(make, settings, names, place, "Extracting features", settings.encoder),
        counts.__setitem__,
        progress or Progress(),
    )
    files = [folder / f"{names[path]}.h5" for path in paths if path in counts]
    return Extracted(files, sum(counts.values()), time.perf_counter() - start, failures)


def patch_graph(
    slide: str | Path,
    *,
    tissue: Tissue | None = None,
    preview: Callable[[Result], None] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """One slide's tissue, patches, features and graph, with no model.

    `preview` is called now and then with the patches that are done.
    """
    settings, progress = resolve(Settings, **options), progress or Progress()
    with closing(open_source(slide, settings.slide_mpp)) as source:
        result = require_patches(
            Preprocessor(settings, any_scale=True).find_patches(source, tissue)
        )
        paced = Preview(preview)

        def arrived(features: PartialFeatures) -> None:
            paced.offer(lambda: result.of_patches(features.done))

        described = FeatureExtractor(settings, settings).extract(source, result, progress, arrived)
    return with_graph(described, settings, pick_device(settings.device), progress)
