"""Work off the GUI thread, one job at a time."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QApplication

from napari_histograph._napari.widgets.common.parts import when_destroyed
from napari_histograph.progress import Epoch, Progress, Step

_POLL_MS = 40


def log_failure(error: Exception) -> None:
    logging.getLogger(__name__).error("A job failed", exc_info=error)


@dataclass
class _Job:
    future: Future[Any]
    progress: Progress
    done: Callable[[Any], None]
    events: SimpleQueue[Step | Epoch]


class Runner(QObject):
    """A job that is superseded is stopped, and its result is dropped.

    The worker touches nothing of Qt: it fills a queue that a timer reads. So a window that closes
    in mid-job cannot be called back.
    """

    busy_changed = Signal(bool)
    stepped = Signal(object)
    epoch_ended = Signal(object)
    failed = Signal(object)

    def __init__(self, owner: QObject) -> None:
        super().__init__(owner)
        self._job: _Job | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        self._held = ExitStack()
        when_destroyed(self, self._held.close)
        QApplication.instance().aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(self, work: Callable[[Progress], Any], done: Callable[[Any], None]) -> None:
        """Run `work` on a thread, then `done` on this one."""
        self.cancel()
        events: SimpleQueue[Step | Epoch] = SimpleQueue()
        progress = Progress(events.put)
        self._held.callback(progress.stop.set)
        pool = ThreadPoolExecutor(1, thread_name_prefix="histograph")
        self._job = _Job(pool.submit(work, progress), progress, done, events)
        pool.shutdown(wait=False)
        self._timer.start(_POLL_MS)
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        if self._job:
            self._job.progress.stop.set()

    def abandon(self) -> None:
        """Stop, and never deliver: what the job was for has gone."""
        self._job = None
        self._timer.stop()
        self._held.close()
        self.busy_changed.emit(False)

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
        if not finished:
            if step and not job.progress.stop.is_set():
                self.stepped.emit(step)
            return
        self.abandon()
        if error := job.future.exception():
            self.failed.emit(error)
        else:
            job.done(job.future.result())
