"""One slide, and what is known of it so far."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.results.result import Result
from napari_histograph.results.review import Review
from napari_histograph.slides.slide import Slide, SlideInfo


@dataclass(eq=False)
class Document:
    """All of the slide's layers point here. Once it is open, only `State` changes it.

    Attributes:
        info: the slide's header, with any pixel size that the user gave.
        folder: the result folder that it was opened from.
        called: the last result that had a call. Painting takes the call out of `result`.
        drawn: what is on each layer that the user draws on, by the layer's key.
    """

    slide: Slide
    info: SlideInfo
    folder: Path | None = None
    review: Review = field(default_factory=Review)
    result: Result | None = None
    called: Result | None = None
    drawn: dict[str, list[Annotation]] = field(default_factory=dict)

    @property
    def awaits_call(self) -> bool:
        """It had a call, and has been painted since."""
        return bool(self.called and self.result and not self.result.call)

    @property
    def annotations(self) -> tuple[Annotation, ...]:
        return (*self.review.annotations, *(a for drawn in self.drawn.values() for a in drawn))

    @property
    def review_with_drawings(self) -> Review:
        return replace(self.review, annotations=self.annotations)

    def take(self, result: Result | None) -> None:
        self.result, self.called = result, result if result and result.call else None

    def __deepcopy__(self, _: object) -> "Document":
        """napari copies a layer's metadata with the layer. There is still one slide."""
        return self
