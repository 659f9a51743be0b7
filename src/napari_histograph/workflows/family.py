"""What each family of classifiers implements, to be trained and to call slides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import nn

from napari_histograph.imaging.slide import Slide
from napari_histograph.methods.familiarity import Familiarity
from napari_histograph.methods.linear_start import LinearStart
from napari_histograph.methods.normal_class import NormalClass
from napari_histograph.metrics.evaluation import Cost
from napari_histograph.progress import Progress
from napari_histograph.result import Result
from napari_histograph.settings import Recipe
from napari_histograph.storage.card import GraphFacts, TileFacts
from napari_histograph.storage.examples import Examples
from napari_histograph.training.module import TrainingModule
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification, Predictions
from napari_histograph.workflows.preview import Preview


class FittedModel(Protocol):
    """A trained network, with the cohort that it came from."""

    @property
    def network(self) -> nn.Module: ...

    def predict(self, slides: Sequence[int], progress: Progress) -> Predictions:
        """What it would say of these slides once saved."""

    def cost(self) -> Cost: ...

    def examples(self) -> Examples | None:
        """A sample of the training patches, if it has features to compare them by."""

    def facts(self) -> GraphFacts | TileFacts:
        """What calling a slide needs, besides the weights and the recipe."""


class Method(Protocol):
    """Takes in a cohort's slides, and then sets up training on any split of them.

    Attributes:
        recipe: the settings as they turned out, for the model to record.
        stage: what `add` is doing, for the progress bar.
        inputs: identifies whatever besides the slides and the recipe decides the outcome.
    """

    recipe: Recipe
    stage: str
    inputs: object

    def add(self, slide: Slide, result: Result, progress: Progress) -> Result:
        """Keep what is needed of one slide, and return it with any features."""

    def share(self, other: "Method") -> bool:
        """Take over what another has kept of the same slides, if this would keep the same."""

    def start(self, task: Classification, split: Split, progress: Progress) -> LinearStart:
        """The linear models that training starts from."""

    def normal_class(self, start: LinearStart) -> NormalClass: ...

    def module(self, start: LinearStart, progress: Progress) -> TrainingModule: ...

    def fitted(self, network: nn.Module, task: Classification, start: LinearStart) -> FittedModel:
        """Once the module's network has been fitted to `task`."""


@dataclass(frozen=True)
class Verdict:
    """Classes are indices. `rules` are those of `fusion.RULES`, if the call was voted on."""

    probabilities: Sequence[float]
    winner: int
    rules: Sequence[int] = ()


Called = tuple[Result, Verdict]


class Caller(Protocol):
    familiarity: dict[str, Familiarity]

    def key(self, result: Result) -> str:
        """Identifies what besides the model decides the call on a surveyed slide."""

    def call(
        self,
        slide: Slide,
        result: Result,
        progress: Progress,
        later: Progress,
        preview: Preview[Called],
        earlier: Result | None,
    ) -> Called:
        """The slow first step reports to `progress`, and any after it to `later`.

        `earlier` is this model's on this slide, and what still holds of it need not be done again.
        """
