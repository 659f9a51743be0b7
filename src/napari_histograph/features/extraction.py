"""The steps that add features, and then a graph, to a slide's result."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import torch

from napari_histograph.errors import SlideError
from napari_histograph.features.cache import Entry
from napari_histograph.features.encoders.device import network_device
from napari_histograph.features.encoders.encoder import Encoder
from napari_histograph.features.files.feature_file import FeatureFile
from napari_histograph.features.files.layouts import FeatureSpec
from napari_histograph.features.graph import build_graph
from napari_histograph.features.pipeline import encode_patches, steadied
from napari_histograph.progress import Progress
from napari_histograph.results.result import FeatureSet, PartialFeatures, Provenance, Result
from napari_histograph.settings import GraphSettings
from napari_histograph.slides.slide import Slide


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
    saved = FeatureSet(file.features(result.grid), provenance_of(file.feature_spec))
    return replace(result, features=saved)


def provenance_of(feature_spec: FeatureSpec) -> Provenance:
    return Provenance.model_validate(feature_spec.model_dump() | {"encoder": feature_spec.name})


def with_graph(
    result: Result, settings: GraphSettings, device: torch.device, progress: Progress
) -> Result:
    assert result.features is not None
    if not result.slide.positioned:
        settings = settings.model_copy(update={"graph": "feature"})
    values = torch.from_numpy(result.features.values).to(network_device(device))
    graph = build_graph(values, result.grid.origins, result.grid.stride, settings, progress)
    return replace(result, graph=graph)
