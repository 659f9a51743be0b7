"""Add features to a result, from an encoder or from a file that holds them; and then a graph."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from napari_histograph.errors import ModelError, SlideError
from napari_histograph.features.cache import Entry, features_key
from napari_histograph.features.encoders.catalogue import CONVOLUTIONAL
from napari_histograph.features.encoders.device import network_device
from napari_histograph.features.encoders.encoder import Encoder, make_encoder
from napari_histograph.features.files.hdf5 import saved_key, write_features
from napari_histograph.features.files.layouts import IMPORTED, FeatureSpec
from napari_histograph.features.graph import build_graph
from napari_histograph.features.pipeline import encode_patches
from napari_histograph.features.preprocessing import Preprocessor
from napari_histograph.features.sources import Source
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.progress import Progress
from napari_histograph.results.result import FeatureSet, PartialFeatures, Provenance, Result
from napari_histograph.settings import Extraction, ExtractSettings, GraphSettings, Runtime
from napari_histograph.slides.tiling.grid import stride_of

_SHORT_NAMES = {full: short for short, full in CONVOLUTIONAL.items()}


@dataclass(frozen=True)
class FeatureExtractor:
    """`expected` and `count` are those of a model's features. Any others are then refused."""

    extraction: Extraction
    runtime: Runtime
    expected: Provenance | None = None
    count: int | None = None

    @cached_property
    def encoder(self) -> Encoder:
        """Made for the first real slide: feature files need no weights."""
        encoder = make_encoder(self.extraction, self.runtime)
        if self.expected is None:
            return encoder
        for form in (encoder, encoder.with_mean_token()):
            if form.provenance.weights_checksum == self.expected.weights_checksum:
                return form
        raise ModelError(
            "The model was trained with other encoder weights than "
            f"{encoder.network.weights or encoder.network.checksum()}. Choose the file that it was "
            'trained with ("Encoder weights", or --weights), or train it again.'
        )

    def key(self, result: Result) -> str:
        """Identifies the features that `extract` would give."""
        saved = is_feature_file(result.slide.path) and self.expected
        return features_key(result, saved or self.encoder.provenance)

    def extract(
        self,
        source: Source,
        result: Result,
        progress: Progress,
        arrived: Callable[[PartialFeatures], None] = lambda _: None,
    ) -> Result:
        """`arrived` is called as an encoder works. The cache keeps what is done if it stops."""
        if source.feature_spec is not None:
            spec = source.feature_spec
            if self.expected and (mismatch := self._mismatch(spec, self.expected)):
                raise SlideError(
                    source.path,
                    f"holds other features than the model learnt from: {mismatch}. Extract them "
                    "as for training, or train a model on these.",
                )
            saved = FeatureSet(source.features(result.grid), provenance_of(spec))
            return replace(result, features=saved)
        encoder = self.encoder
        entry = Entry(result, encoder.provenance)
        features = entry.features
        if not features.done.all():
            try:
                with closing(encode_patches(source.image, result, encoder, features)) as steps:
                    for share in steps:
                        progress.report("Extracting features", share)
                        entry.save_if_due()
                        if share < 1 and features.done.any():
                            arrived(features)
            finally:
                entry.save()
        return replace(result, features=entry.finished())

    def _mismatch(self, spec: FeatureSpec, expected: Provenance) -> str:
        if expected.encoder.startswith(IMPORTED) or spec.name.startswith(IMPORTED):
            return "" if spec.name == expected.encoder else f"{spec.name}, not {expected.encoder}"
        # Precision changes little, and glass only the edges, which version 1 of the files kept.
        wanted = FeatureSpec(
            **expected.model_dump() | spec.model_dump(include={"precision", "glass"}),
            feature_count=self.count or spec.feature_count,
            patch_size=self.extraction.patch_size,
            stride=stride_of(self.extraction),
            mpp=self.extraction.mpp or self.runtime.model_mpp,
        )
        return spec.differences(wanted)


class ExtractionJob:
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


def provenance_of(spec: FeatureSpec) -> Provenance:
    return Provenance.model_validate(spec.model_dump() | {"encoder": spec.name})


def settings_of(spec: FeatureSpec) -> dict[str, Any]:
    """Those of `Extraction` that would give such features, as far as their file says."""
    stated = spec.model_dump(include={"encoding", "stain", "glass", "mpp"})
    if spec.stride and spec.patch_size:
        # A stride that was rounded down can put the overlap just past its limit.
        overlap = min(1 - spec.stride / spec.patch_size, 0.9)
        stated |= {"patch_size": spec.patch_size, "overlap": overlap}
    return stated | {"encoder": _SHORT_NAMES.get(spec.name, spec.name)}


def with_graph(
    result: Result, settings: GraphSettings, device: torch.device, progress: Progress
) -> Result:
    assert result.features is not None
    if not result.slide.positioned:
        settings = settings.model_copy(update={"graph": "feature"})
    values = torch.from_numpy(result.features.values).to(network_device(device))
    graph = build_graph(values, result.grid.origins, result.grid.stride, settings, progress)
    return replace(result, graph=graph)
