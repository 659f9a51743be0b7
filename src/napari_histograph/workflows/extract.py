"""Patch features, for one slide or for many."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from napari_histograph.errors import SlideError
from napari_histograph.exports.hdf5 import saved_key, write_features
from napari_histograph.features.encoder import Encoder, make_encoder
from napari_histograph.features.pipeline import encode_patches
from napari_histograph.files.atomic import require_writable
from napari_histograph.files.discovery import find_slides, unique_names
from napari_histograph.imaging.readers import open_slide
from napari_histograph.imaging.slide import Slide
from napari_histograph.imaging.tissue import Tissue
from napari_histograph.methods.graph import build_graph
from napari_histograph.methods.pooling import network_device
from napari_histograph.progress import Progress
from napari_histograph.result import FeatureSet, Result
from napari_histograph.settings import ExtractSettings, GraphSettings, Settings, resolve
from napari_histograph.storage.cache import cached_features, features_key
from napari_histograph.workflows.survey import Surveyor, require_patches


@dataclass(frozen=True)
class Extracted:
    """`files` and `patches` cover the slides that succeeded."""

    files: list[Path]
    patches: int
    seconds: float
    failures: list[SlideError]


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
    encoder, names = make_encoder(settings, settings), unique_names(paths)
    counts: dict[Path, int] = {}

    def work(index: int, slide: Slide, result: Result, part: Progress) -> None:
        path, key = folder / f"{names[index]}.h5", features_key(result, encoder.provenance)
        if saved_key(path) != key:
            if path.exists() and not overwrite:
                raise SlideError(
                    slide.path, f"{path} holds other features. Use another folder, or --overwrite."
                )
            write_features(with_features(slide, result, encoder, part), path, key)
        counts[path] = len(result.grid)

    start = time.perf_counter()
    failures = Surveyor(settings, any_scale=True).each(
        paths, settings.slide_mpp, work, "Extracting features", progress or Progress()
    )
    return Extracted(list(counts), sum(counts.values()), time.perf_counter() - start, failures)


def patch_graph(
    slide: str | Path,
    *,
    tissue: Tissue | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """One slide's tissue, patches, features and graph, with no model."""
    settings, progress = resolve(Settings, **options), progress or Progress()
    with open_slide(slide, settings.slide_mpp) as opened:
        result = require_patches(Surveyor(settings, any_scale=True).survey(opened, tissue))
        encoder = make_encoder(settings, settings)
        result = with_features(opened, result, encoder, progress)
    return with_graph(result, settings, encoder.device, progress)


def with_features(slide: Slide, result: Result, encoder: Encoder, progress: Progress) -> Result:
    values = cached_features(
        result,
        encoder.provenance,
        lambda grid: encode_patches(slide, grid, result.tissue.background, encoder, progress),
    )
    return replace(result, features=FeatureSet(values, encoder.provenance))


def with_graph(
    result: Result, settings: GraphSettings, device: torch.device, progress: Progress
) -> Result:
    assert result.features is not None
    values = torch.from_numpy(result.features.values).to(network_device(device))
    graph = build_graph(values, result.grid.origins, result.grid.stride, settings, progress)
    return replace(result, graph=graph)
