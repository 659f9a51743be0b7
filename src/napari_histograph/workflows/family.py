"""The small protocol behind which each family of classifiers trains and calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from napari_histograph.imaging.slide import Slide
from napari_histograph.progress import Progress
from napari_histograph.result import Result
from napari_histograph.settings import Recipe
from napari_histograph.storage.card import GraphFacts, TileFacts
from napari_histograph.storage.examples import Examples
from napari_histograph.training.lesson import Lesson, Split
from napari_histograph.workflows.preview import Preview


class Trainer(Protocol):
    """
    Attributes:
        recipe: the settings as they turned out, for the model to record.
        stage: what `add` is doing, for the progress bar.
        inputs: identifies whatever besides the slides and the recipe decides the outcome.
    """

    recipe: Recipe
    stage: str
    inputs: object

    def add(self, slide: Slide, result: Result, progress: Progress) -> None:
        """Keep what is needed of one slide."""

    def lesson(self, split: Split) -> Lesson: ...

    def examples(self, split: Split) -> Examples | None:
        """A sample of the training patches, if the family has features to compare them by."""

    def facts(self) -> GraphFacts | TileFacts:
        """After training: what calling a slide needs, besides the weights and the recipe."""


@dataclass(frozen=True)
class Verdict:
    """Classes are indices. `rules` are those of `fusion.RULES`, if the call was voted on."""

    probabilities: Sequence[float]
    winner: int
    rules: Sequence[int] = ()


Called = tuple[Result, Verdict]


class Caller(Protocol):
    def key(self, result: Result) -> str:
        """Identifies what besides the model decides the call on a surveyed slide."""

    def call(
        self,
        slide: Slide,
        result: Result,
        progress: Progress,
        later: Progress,
        preview: Preview[Called],
    ) -> Called:
        """The slow first step reports to `progress`, and any after it to `later`.

        Any votes that `result` already has are this model's, and need not be taken again.
        """
