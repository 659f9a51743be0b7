"""What each family of classifiers implements, to be trained and to call slides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import nn

from napari_histograph.cohort.checked import CheckedRecord
from napari_histograph.features.sources import Source
from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.models.card import GraphMetadata, TileMetadata
from napari_histograph.models.outliers import OutlierDetector
from napari_histograph.progress import Preview, Progress
from napari_histograph.results.result import Result
from napari_histograph.settings import TrainConfig
from napari_histograph.training.metrics import Cost
from napari_histograph.training.module import TrainingModule
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification, Predictions


@dataclass(frozen=True)
class FittedModel:
    """
    Attributes:
        predict: what it would say, once saved, of some of its cohort's slides.
        metadata: what calling a slide needs, besides the weights and the config.
    """

    network: nn.Module
    predict: Callable[[Sequence[int], Progress], Predictions]
    cost: Callable[[], Cost]
    metadata: Callable[[], GraphMetadata | TileMetadata]


class Method(Protocol):
    """Takes in a cohort's slides, and then sets up training on any split of them.

    Attributes:
        config: the settings as they turned out, for the model to record.
        stage: what `add` is doing, for the progress bar.
        inputs: identifies whatever besides the slides and the config decides the outcome.
    """

    config: TrainConfig
    stage: str
    inputs: object

    def add(
        self, record: CheckedRecord, source: Source, result: Result, progress: Progress
    ) -> CheckedRecord:
        """Store one slide's training data, and note in its record whatever else is needed."""

    def share(self, other: "Method") -> bool:
        """Take over what another has kept of the same slides, if this would keep the same."""

    def start(self, task: Classification, split: Split, progress: Progress) -> LinearStart:
        """The linear models that training starts from."""

    def module(self, start: LinearStart, progress: Progress) -> TrainingModule: ...

    def fitted(
        self, module: TrainingModule, task: Classification, records: Sequence[CheckedRecord]
    ) -> FittedModel:
        """Once the module's network has been fitted to `task`."""


@dataclass(frozen=True)
class SlideScores:
    """Classes are indices. `rules` are those of `fusion.RULES`, if the call was voted on."""

    probabilities: Sequence[float]
    winner: int
    rules: Sequence[int] = ()


Called = tuple[Result, SlideScores]


class Predictor(Protocol):
    detectors: dict[str, OutlierDetector]

    def key(self, result: Result) -> str:
        """Identifies what besides the model decides the call on a preprocessed slide."""

    def call(
        self,
        source: Source,
        result: Result,
        progress: Progress,
        preview: Preview[Called],
        earlier: Result | None,
    ) -> Called:
        """`earlier` is this model's on this slide. What still holds of it is not done again."""
