"""The small protocol behind which each family of classifiers trains and calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from napari_histograph.errors import SettingsError
from napari_histograph.files.discovery import fold
from napari_histograph.imaging.slide import Slide
from napari_histograph.methods.familiarity import Familiarity
from napari_histograph.metrics.evaluation import Cost
from napari_histograph.progress import Progress
from napari_histograph.result import NOTHING_FOUND, Result
from napari_histograph.settings import Recipe
from napari_histograph.storage.card import GraphFacts, TileFacts
from napari_histograph.storage.examples import Examples
from napari_histograph.training.lesson import Lesson, Split, Verdicts
from napari_histograph.workflows.preview import Preview


def normal_classes(classes: Sequence[str], named: str | None) -> list[str]:
    """Those that could mean "nothing found": the one named, or else the likeliest first."""
    sought = [fold(named)] if named else NOTHING_FOUND
    matches = [label for name in sought for label in classes if fold(label) == name]
    if named and not matches and fold(named) != "none":
        raise SettingsError(
            f"normal_class = {named!r} is not one of {', '.join(classes)}, or none."
        )
    return matches


def normal_index(classes: Sequence[str], named: str | None) -> int | None:
    return next(map(classes.index, normal_classes(classes, named)), None)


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

    def add(self, slide: Slide, result: Result, progress: Progress) -> Result:
        """Keep what is needed of one slide, and return it with any features."""

    def share(self, other: "Trainer") -> bool:
        """Take over what another has kept of the same slides, if this would keep the same."""

    def lesson(self, split: Split, progress: Progress) -> Lesson:
        """The methods below are about the last lesson, once it has been learnt."""

    def test(self, slides: Sequence[int], progress: Progress) -> Verdicts:
        """What a saved model would say of these slides."""

    def cost(self) -> Cost: ...

    def examples(self, split: Split) -> Examples | None:
        """A sample of the training patches, if the family has features to compare them by."""

    def facts(self) -> GraphFacts | TileFacts:
        """What calling a slide needs, besides the weights and the recipe."""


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
    ) -> Called:
        """The slow first step reports to `progress`, and any after it to `later`.

        Any votes that `result` already has are this model's, and need not be taken again.
        """
