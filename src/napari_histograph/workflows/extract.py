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
from napari_histograph.features.extractor import ExtractionJob, FeatureExtractor, with_graph
from napari_histograph.features.parallel import Workload, map_slides
from napari_histograph.features.preprocessing import Preprocessor, require_patches
from napari_histograph.features.sources import open_source
from napari_histograph.files.atomic import require_writable
from napari_histograph.files.discovery import find_slides, unique_names
from napari_histograph.keywords import takes
from napari_histograph.progress import Preview, Progress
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


@takes(ExtractSettings)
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
    make, place = partial(ExtractionJob, folder.absolute(), overwrite), folder.absolute()
    counts: dict[Path, int] = {}
    failures = map_slides(
        Workload(make, settings, names, place, "Extracting features", settings.encoder),
        counts.__setitem__,
        progress or Progress(),
    )
    files = [folder / f"{names[path]}.h5" for path in paths if path in counts]
    return Extracted(files, sum(counts.values()), time.perf_counter() - start, failures)


@takes(Settings)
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
