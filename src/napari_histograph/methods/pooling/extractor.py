"""Where a classifier's features come from: an encoder, or files that already hold them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

from napari_histograph.cohort.checks import CheckedCohort
from napari_histograph.errors import ModelError, SlideError
from napari_histograph.features.cache import features_key
from napari_histograph.features.encoders.catalogue import CONVOLUTIONAL
from napari_histograph.features.encoders.device import pick_device
from napari_histograph.features.encoders.encoder import Encoder, make_encoder
from napari_histograph.features.extraction import provenance_of, with_features, with_saved_features
from napari_histograph.features.files.feature_file import FeatureFile
from napari_histograph.features.files.layouts import IMPORTED, FeatureSpec
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.models.card import GraphMetadata
from napari_histograph.progress import Progress
from napari_histograph.results.result import PartialFeatures, Provenance, Result
from napari_histograph.settings import Runtime, TrainConfig
from napari_histograph.slides.slide import Slide
from napari_histograph.slides.tiling.grid import stride_of

_SHORT_NAMES = {full: short for short, full in CONVOLUTIONAL.items()}


class FeatureExtractor:
    """Gives each slide or feature file the features that one model learns from, or refuses it.

    Attributes:
        config: with the settings of extraction as they turned out, for a model to record.
        provenance: of the features that the model learns from.
    """

    def __init__(
        self,
        config: TrainConfig,
        runtime: Runtime,
        provenance: Provenance,
        count: int | None = None,
    ) -> None:
        self.config, self.provenance, self.device = config, provenance, pick_device(runtime.device)
        self._runtime, self._count = runtime, count

    @classmethod
    def for_cohort(cls, found: CheckedCohort) -> Self:
        """Feature files settle the extraction, whatever the settings say."""
        settings = found.settings
        if (feature_spec := found.feature_spec) is None:
            provenance = make_encoder(settings, settings).provenance
            return cls(settings.config(encoding=provenance.encoding), settings, provenance)
        stated: dict[str, Any] = feature_spec.model_dump(
            include={"encoding", "stain", "glass", "mpp"}
        )
        if feature_spec.stride and feature_spec.patch_size:
            # A stride that was rounded down can put the overlap just past its limit.
            overlap = min(1 - feature_spec.stride / feature_spec.patch_size, 0.9)
            stated |= {"patch_size": feature_spec.patch_size, "overlap": overlap}
        if not all(found.headers[record.slide].positioned for record in found.cohort.records):
            stated["graph"] = "feature"  # For all, or the kind of graph could tell the class.
        config = settings.config(
            encoder=_SHORT_NAMES.get(feature_spec.name, feature_spec.name), **stated
        )
        return cls(config, settings, provenance_of(feature_spec), feature_spec.feature_count)

    @classmethod
    def for_model(cls, config: TrainConfig, metadata: GraphMetadata, runtime: Runtime) -> Self:
        return cls(config, runtime, metadata.features, metadata.feature_count)

    @cached_property
    def _encoder(self) -> Encoder:
        """Made for the first real slide: feature files need no weights."""
        encoder = make_encoder(self.config, self._runtime)
        for form in (encoder, encoder.with_mean_token()):
            if form.weights_checksum == self.provenance.weights_checksum:
                return form
        raise ModelError(
            "The model was trained with other encoder weights than "
            f"{encoder.weights or encoder.weights_checksum}. Choose the file that it was "
            'trained with ("Encoder weights", or --weights), or train it again.'
        )

    def key(self, result: Result) -> str:
        """Identifies the features that `describe` would give."""
        saved = is_feature_file(result.slide.path)
        return features_key(result, self.provenance if saved else self._encoder.provenance)

    def describe(
        self,
        slide: Slide,
        result: Result,
        progress: Progress,
        arrived: Callable[[PartialFeatures], None] = lambda _: None,
    ) -> Result:
        """`result` with its features. `arrived` is called while an encoder is at work."""
        if not isinstance(slide, FeatureFile):
            return with_features(slide, result, self._encoder, progress, arrived)
        if mismatch := self._mismatch(slide.feature_spec):
            raise SlideError(
                slide.path,
                f"holds other features than the model learnt from: {mismatch}. Extract them as "
                "for training, or train a model on these.",
            )
        return with_saved_features(slide, result)

    def _mismatch(self, feature_spec: FeatureSpec) -> str:
        name, config = self.provenance.encoder, self.config
        if name.startswith(IMPORTED) or feature_spec.name.startswith(IMPORTED):
            return "" if feature_spec.name == name else f"{feature_spec.name}, not {name}"
        # Precision changes little, and glass only the edges, which version 1 of the files kept.
        expected = FeatureSpec(
            **self.provenance.model_dump()
            | feature_spec.model_dump(include={"precision", "glass"}),
            feature_count=self._count or feature_spec.feature_count,
            patch_size=config.patch_size,
            stride=stride_of(config),
            mpp=config.mpp or self._runtime.model_mpp,
        )
        return feature_spec.differences(expected)
