"""Progress, previews and cancellation, shared by the command line, the widgets and scripts."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Generic, TypeVar

from napari_histograph.errors import Cancelled

T = TypeVar("T")
# The work goes on for this many times what the last preview took, so previews cost about 3%.
_WORK_PER_PREVIEW = 30
_LEAST_SECONDS = 1.5


@dataclass(frozen=True)
class Step:
    """How far the current stage has come, from 0 to 1."""

    stage: str
    fraction: float


@dataclass(frozen=True)
class Epoch:
    """One point of the training curves. Validation values are None without validation slides."""

    number: int
    training_loss: float
    validation_loss: float | None
    validation_f1: float | None

    def summary(self) -> str:
        text = f"Epoch {self.number}: training loss {self.training_loss:.3f}"
        if self.validation_loss is None:
            return text
        return f"{text}, validation loss {self.validation_loss:.3f}, F1 {self.validation_f1:.2f}"


@dataclass(frozen=True)
class Progress:
    """Passes a job's steps and epochs to a listener, and carries the request to stop."""

    listener: Callable[[Step | Epoch], None] = lambda _: None
    stop: Event = field(default_factory=Event)
    _stage: str | None = None
    _start: float = 0.0
    _span: float = 1.0

    def report(self, stage: str, fraction: float) -> None:
        """Tell the listener, or raise `Cancelled` once `stop` is set."""
        self.check()
        self.listener(Step(self._stage or stage, self._start + self._span * fraction))

    def check(self) -> None:
        if self.stop.is_set():
            raise Cancelled

    def part(self, stage: str, index: int, count: int) -> "Progress":
        """The progress of one of `count` equal parts, reported as a share of `stage`."""
        span = self._span / count
        return replace(
            self, _stage=self._stage or stage, _start=self._start + index * span, _span=span
        )

    def without_epochs(self) -> "Progress":
        """For work that trains several models, whose epochs would make no sense as one curve."""
        return replace(self, listener=lambda e: self.listener(e) if isinstance(e, Step) else None)

    def preliminary(self) -> "Progress":
        """For a step before the main one. It gets a bar, unless both are part of a longer job."""
        return self.silent() if self._stage else self

    def silent(self) -> "Progress":
        """For a short step that would send the bar backwards. It can still be stopped."""
        return Progress(stop=self.stop)


class Preview(Generic[T]):
    """Offer it news as often as there is any. It builds and shows some only now and then."""

    def __init__(self, show: Callable[[T], None] | None = None) -> None:
        self._show, self._due = show, time.monotonic() + _LEAST_SECONDS

    def offer(self, build: Callable[[], T], now: bool = False) -> None:
        start = time.monotonic()
        if self._show and (now or start >= self._due):
            self._show(build())
            end = time.monotonic()
            self._due = end + max(_LEAST_SECONDS, _WORK_PER_PREVIEW * (end - start))
