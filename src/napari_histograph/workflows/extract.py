"""Patch features, for one slide or for many."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from napari_histograph.errors import SlideError
from napari_histograph.exports.hdf5 import saved_key, write_features
from napari_histograph.features.device import pick_device
from napari_histograph.features.encoder import Encoder, make_encoder
from napari_histograph.features.pipeline import encode_patches, steadied
from napari_histograph.files.atomic import require_writable
from napari_histograph.files.discovery import find_slides, unique_names
from napari_histograph.imaging.feature_file import FeatureFile
from napari_histograph.imaging.feature_layouts import Making
from napari_histograph.imaging.readers import open_slide
from napari_histograph.imaging.slide import Slide
from napari_histograph.imaging.tissue import Tissue
from napari_histograph.methods.graph import build_graph
from napari_histograph.methods.pooling import network_device
from napari_histograph.progress import Progress
from napari_histograph.result import FeatureSet, PartialFeatures, Provenance, Result
from napari_histograph.settings import ExtractSettings, GraphSettings, Settings, resolve
from napari_histograph.storage.feature_cache import Entry, features_key
from napari_histograph.workflows.preview import Preview
from napari_histograph.workflows.spread import Batch, spread
from napari_histograph.workflows.survey import Surveyor, require_patches


@dataclass(frozen=True)
class Extracted:
    """`files` and `patches` cover the slides that succeeded."""

    files: list[Path]
    patches: int
    seconds: float
    failures: list[SlideError]


class _Extraction:
    """Writes one slide's file, and returns its number of patches."""

    def __init__(self, folder: Path, overwrite: bool, settings: ExtractSettings) -> None:
        self._folder, self._overwrite = folder, overwrite
        self._encoder = make_encoder(settings, settings)
        self.surveyor = Surveyor(settings, any_scale=True)

    def __call__(self, name: str, slide: Slide, result: Result, progress: Progress) -> int:
        path, key = self._folder / f"{name}.h5", features_key(result, self._encoder.provenance)
        if saved_key(path) != key:
            if path.exists() and not self._overwrite:
                raise SlideError(
                    slide.path, f"{path} holds other features. Use another folder, or --overwrite."
                )
            write_features(with_features(slide, result, self._encoder, progress), path, key)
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
    make, place = partial(_Extraction, folder.absolute(), overwrite), folder.absolute()
    counts: dict[Path, int] = {}
    failures = spread(
        Batch(make, settings, names, place, "Extracting features", settings.encoder),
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
    with open_slide(slide, settings.slide_mpp) as opened:
        result = require_patches(Surveyor(settings, any_scale=True).survey(opened, tissue))
        paced = Preview(preview)

        def arrived(features: PartialFeatures) -> None:
            paced.offer(lambda: result.of_patches(features.done))

        if isinstance(opened, FeatureFile):
            described = with_saved_features(opened, result)
        else:
            encoder = make_encoder(settings, settings)
            described = with_features(opened, result, encoder, progress, arrived)
    return with_graph(described, settings, pick_device(settings.device), progress)


def with_features(
    slide: Slide,
    result: Result,
    encoder: Encoder,
    progress: Progress,
    arrived: Callable[[PartialFeatures], None] = lambda _: None,
) -> Result:
    """From the cache, which also keeps what is done if the work is stopped or fails."""
    if isinstance(slide, FeatureFile):
        raise SlideError(slide.path, "holds features already. Give the slide itself.")
    entry = Entry(result, encoder.provenance)
    if not entry.features.done.all():
        try:
            with closing(encode_patches(slide, result, encoder, entry.features)) as steps:
                for share in steps:
                    progress.report("Extracting features", share)
                    entry.save_if_due()
                    if share < 1 and entry.features.done.any():
                        arrived(entry.features)
        finally:
            entry.save()
    values = entry.features.values
    values = steadied(result, values) if encoder.glass == "covered" else values
    return replace(result, features=FeatureSet(values, encoder.provenance))


def with_saved_features(file: FeatureFile, result: Result) -> Result:
    saved = FeatureSet(file.features(result.grid), provenance_of(file.making))
    return replace(result, features=saved)


def provenance_of(making: Making) -> Provenance:
    return Provenance.model_validate(making.model_dump() | {"encoder": making.name})


def with_graph(
    result: Result, settings: GraphSettings, device: torch.device, progress: Progress
) -> Result:
    assert result.features is not None
    if not result.slide.positioned:
        settings = settings.model_copy(update={"graph": "feature"})
    values = torch.from_numpy(result.features.values).to(network_device(device))
    graph = build_graph(values, result.grid.origins, result.grid.stride, settings, progress)
    return replace(result, graph=graph)
