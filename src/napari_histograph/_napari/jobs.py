"""Long work off the GUI thread, with progress, time left, Cancel, and plain messages."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import (
    QApplication,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_histograph._napari.parts import TextLabel
from napari_histograph.errors import Cancelled, HistographError, OccupiedError
from napari_histograph.progress import Epoch, Progress, Step

_POLL_MS, _BAR_STEPS = 40, 1000


@dataclass
class _Job:
    future: Future[Any]
    progress: Progress
    done: Callable[[Any], None]
    replace: Callable[[], None] | None
    events: SimpleQueue[Step | Epoch] = field(default_factory=SimpleQueue)


class JobBar(QWidget):
    """Runs one job at a time. A job that is superseded is stopped, and its result is dropped.

    The worker touches nothing of Qt: it fills a queue that a timer reads. So a window that closes
    in mid-job cannot be called back.
    """

    busy_changed = Signal(bool)
    epoch_ended = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.bar, self.message = QProgressBar(), TextLabel()
        self.cancel_button, self.replace_button = QPushButton("Cancel"), QPushButton("Replace it")
        row, column = QHBoxLayout(), QVBoxLayout(self)
        row.addWidget(self.bar, 1)
        row.addWidget(self.cancel_button)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(row)
        column.addWidget(self.message)
        column.addWidget(self.replace_button)
        self._job: _Job | None = None
        self._replace: Callable[[], None] | None = None
        self._stage, self._stage_began = "", 0.0
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        self.cancel_button.clicked.connect(self.cancel)
        self.replace_button.clicked.connect(lambda: self._replace and self._replace())
        QApplication.instance().aboutToQuit.connect(self.cancel)
        self._show_busy(False)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(
        self,
        work: Callable[[Progress], Any],
        done: Callable[[Any], None],
        *,
        replace: Callable[[], None] | None = None,
    ) -> None:
        """Run `work` on a thread, then `done` on this one.

        `replace` is offered to the user if the work would have overwritten something.
        """
        self.cancel()
        events: SimpleQueue[Step | Epoch] = SimpleQueue()
        progress = Progress(events.put)
        pool = ThreadPoolExecutor(1, thread_name_prefix="histograph")
        self._job = _Job(pool.submit(work, progress), progress, done, replace, events)
        pool.shutdown(wait=False)
        self.destroyed.connect(lambda: progress.stop.set())
        self._stage = ""
        self.bar.setRange(0, 0)
        self.cancel_button.setText("Cancel")
        self.say("Starting…")
        self._show_busy(True)
        self._timer.start(_POLL_MS)

    def cancel(self) -> None:
        if self._job:
            self._job.progress.stop.set()
            self.say("Stopping…")

    def abandon(self) -> None:
        """Stop, and never deliver: what the job was for has gone."""
        self.cancel()
        self._end()

    def say(self, text: str, problem: bool = False) -> None:
        self.message.setText(text)
        self.message.set_problem(problem)
        self.replace_button.hide()

    def _poll(self) -> None:
        if (job := self._job) is None:
            return
        finished, step = job.future.done(), None
        for _ in range(job.events.qsize()):
            event = job.events.get()
            if isinstance(event, Epoch):
                self.epoch_ended.emit(event)
            else:
                step = event
        if finished:
            self._end()
            self._deliver(job)
        elif step and not job.progress.stop.is_set():
            self._show_step(step)

    def _deliver(self, job: _Job) -> None:
        error = job.future.exception()
        if error is None:
            job.done(job.future.result())
        elif isinstance(error, OccupiedError) and job.replace:
            self.say(f"{error.path}: {error.cause}.", problem=True)
            self._replace = job.replace
            self.replace_button.show()
        elif isinstance(error, HistographError):
            self.say(str(error), problem=not isinstance(error, Cancelled))
        else:
            logging.getLogger(__name__).error("A job failed", exc_info=error)
            self.say(f"Unexpected fault. {type(error).__name__}: {error}", problem=True)

    def _show_step(self, step: Step) -> None:
        if step.stage != self._stage:
            self._stage, self._stage_began = step.stage, time.monotonic()
        self.bar.setRange(0, _BAR_STEPS)
        self.bar.setValue(round(step.fraction * _BAR_STEPS))
        self.say(step.stage + time_left(time.monotonic() - self._stage_began, step.fraction))

    def _end(self) -> None:
        self._job = None
        self._timer.stop()
        self.say("")
        self._show_busy(False)

    def _show_busy(self, busy: bool) -> None:
        self.bar.setVisible(busy)
        self.cancel_button.setVisible(busy)
        self.replace_button.hide()
        self.busy_changed.emit(busy)


def time_left(elapsed: float, fraction: float) -> str:
    if elapsed < 1 or fraction <= 0:
        return "…"
    return f": about {duration(elapsed * (1 - fraction) / fraction)} left"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
