"""A saved model, which turns a preprocessed slide into a call."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from napari_histograph.features.appearance import FILTERS, appearance, feature_appearance
from napari_histograph.features.preprocessing import Preprocessor, cropped
from napari_histograph.features.sources import Source
from napari_histograph.files.identity import digest
from napari_histograph.methods.method import Called, Predictor, SlideScores
from napari_histograph.methods.pooling.method import PoolingPredictor
from napari_histograph.methods.tiles.method import TilePredictor
from napari_histograph.models.card import TileMetadata, read_card
from napari_histograph.models.outliers import is_outlier
from napari_histograph.progress import Preview, Progress
from napari_histograph.results.fusion import RULES
from napari_histograph.results.result import (
    CLOSE_CALL,
    RULES_DISAGREE,
    UNFAMILIAR,
    Call,
    Region,
    Result,
)
from napari_histograph.settings import Runtime, TrainConfig
from napari_histograph.training.metrics import at_prevalence

_CLOSE_CALL = 0.2


class Classifier:
    """A saved model, at the scale that it learnt at."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.card = card = read_card(folder)
        self.identity, self._folder = card.identity, folder.absolute()
        self._predictor: Predictor = (
            TilePredictor(folder, card, card.facts, runtime)
            if isinstance(card.facts, TileMetadata)
            else PoolingPredictor(folder, card, card.facts, runtime)
        )
        mpp = card.settings.mpp or runtime.model_mpp
        self.preprocessor = Preprocessor(card.settings.model_copy(update={"mpp": mpp}))

    def key(self, result: Result) -> str:
        return digest(self.identity, self._predictor.key(result))

    def require_fit(self, source: Source, result: Result) -> None:
        def familiar() -> bool:
            known = self._predictor.detectors
            judged = FILTERS in known and bool(known[FILTERS].limit.isfinite())
            return judged and not is_outlier(known, appearance(source, result))

        source.require_fit(result, familiar)

    def classify(
        self,
        source: Source,
        result: Result,
        progress: Progress,
        preview: Callable[[Result], None] | None = None,
        earlier: Result | None = None,
        region: Region | None = None,
    ) -> Result:
        known = self._predictor.detectors
        # Of the whole slide: any small part of one is unlike the mean of whole training slides.
        appearances = appearance(source, result) if FILTERS in known else {}
        result = cropped(result, region)
        new = result.slide.mark not in self.card.seen

        def named(called: Called, unfinished: bool = False) -> Result:
            outlier = is_outlier(known, appearances or feature_appearance(called[0]))
            return self._named(*called, outlier and new, unfinished)

        def show(called: Called) -> None:
            assert preview is not None
            preview(named(called, unfinished=True))

        paced = Preview(show if preview else None)
        if earlier and earlier.call:
            same = earlier.call.key == self.key(replace(earlier, slide=result.slide))
            earlier = earlier if same else None
        return named(self._predictor.call(source, result, progress, paced, earlier))

    def _named(
        self, result: Result, scores: SlideScores, outlier: bool, unfinished: bool
    ) -> Result:
        card, classes = self.card, self.card.classes
        call = Call(
            classes=classes,
            normal=card.normal,
            probabilities=tuple(at_prevalence(scores.probabilities, card.thresholds).tolist()),
            thresholds=card.thresholds,
            prediction=classes[scores.winner],
            rules={rule: classes[named] for rule, named in zip(RULES, scores.rules, strict=False)},
            flags=(),
            model=self.identity,
            method=card.settings.method,
            key=self.key(result),
            about=(*card.summary(), f"Trained by Histograph {card.histograph_version}."),
            features=result.features and result.features.provenance,
        )
        flags = {
            UNFAMILIAR: outlier,
            CLOSE_CALL: call.lead < _CLOSE_CALL,
            RULES_DISAGREE: len(set(scores.rules)) > 1,
            "tissue repainted": result.tissue.repainted,
            "no positions": not result.slide.positioned and _joins_by_place(card.settings),
            "region only": result.region is not None,
            "unfinished": unfinished,
        }
        call = call.model_copy(update={"flags": tuple(filter(flags.get, flags))})
        return replace(result, call=call, model=self._folder)


def _joins_by_place(config: TrainConfig) -> bool:
    return config.graph != "feature" and "graph" not in config.unused
