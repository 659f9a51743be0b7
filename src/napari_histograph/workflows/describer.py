"""Where a classifier's features come from: an encoder, or files that already hold them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

from napari_histograph.errors import ModelError, SlideError
from napari_histograph.features.catalogue import CONVOLUTIONAL
from napari_histograph.features.device import pick_device
from napari_histograph.features.encoder import Encoder, make_encoder
from napari_histograph.files.discovery import is_feature_file
from napari_histograph.imaging.feature_file import FeatureFile
from napari_histograph.imaging.feature_layouts import IMPORTED, Making
from napari_histograph.imaging.grid import stride_of
from napari_histograph.imaging.slide import Slide
from napari_histograph.progress import Progress
from napari_histograph.result import PartialFeatures, Provenance, Result
from napari_histograph.settings import Recipe, Runtime
from napari_histograph.storage.card import GraphFacts
from napari_histograph.storage.feature_cache import features_key
from napari_histograph.workflows.extract import provenance_of, with_features, with_saved_features
from napari_histograph.workflows.inspection import Inspection

_SHORT_NAMES = {full: short for short, full in CONVOLUTIONAL.items()}


class Describer:
    """Gives each slide or feature file the features that one model learns from, or refuses it.

    Attributes:
        recipe: with the settings of extraction as they turned out, for a model to record.
        provenance: of the features that the model learns from.
    """

    def __init__(
        self, recipe: Recipe, runtime: Runtime, provenance: Provenance, count: int | None = None
    ) -> None:
        self.recipe, self.provenance, self.device = recipe, provenance, pick_device(runtime.device)
        self._runtime, self._count = runtime, count

    @classmethod
    def for_cohort(cls, found: Inspection) -> Self:
        """Feature files settle the extraction, whatever the settings say."""
        settings = found.settings
        if (making := found.making) is None:
            provenance = make_encoder(settings, settings).provenance
            return cls(settings.recipe(encoding=provenance.encoding), settings, provenance)
        stated: dict[str, Any] = making.model_dump(include={"encoding", "stain", "glass", "mpp"})
        if making.stride and making.patch_size:
            # A stride that was rounded down can put the overlap just past its limit.
            overlap = min(1 - making.stride / making.patch_size, 0.9)
            stated |= {"patch_size": making.patch_size, "overlap": overlap}
        if not all(found.headers[case.slide].positioned for case in found.cohort.cases):
            stated["graph"] = "feature"  # For all, or the kind of graph could tell the class.
        recipe = settings.recipe(encoder=_SHORT_NAMES.get(making.name, making.name), **stated)
        return cls(recipe, settings, provenance_of(making), making.feature_count)

    @classmethod
    def for_model(cls, recipe: Recipe, facts: GraphFacts, runtime: Runtime) -> Self:
        return cls(recipe, runtime, facts.features, facts.feature_count)

    @cached_property
    def _encoder(self) -> Encoder:
        """Made for the first real slide: feature files need no weights."""
        encoder = make_encoder(self.recipe, self._runtime)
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
        if mismatch := self._mismatch(slide.making):
            raise SlideError(
                slide.path,
                f"holds other features than the model learnt from: {mismatch}. Extract them as "
                "for training, or train a model on these.",
            )
        return with_saved_features(slide, result)

    def _mismatch(self, making: Making) -> str:
        name, recipe = self.provenance.encoder, self.recipe
        if name.startswith(IMPORTED) or making.name.startswith(IMPORTED):
            return "" if making.name == name else f"{making.name}, not {name}"
        # Precision changes little, and glass only the edges, which version 1 of the files kept.
        expected = Making(
            **self.provenance.model_dump() | making.model_dump(include={"precision", "glass"}),
            feature_count=self._count or making.feature_count,
            patch_size=recipe.patch_size,
            stride=stride_of(recipe),
            mpp=recipe.mpp or self._runtime.model_mpp,
        )
        return making.differences(expected)
