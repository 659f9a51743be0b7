"""Work off the GUI thread, on napari's workers, one job at a time."""

import atexit
import logging
import warnings
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import Any

from napari.qt.threading import WorkerBase, WorkerBaseSignals
from qtpy.QtCore import QObject, QThreadPool, Signal, Slot

from napari_histograph.progress import Epoch, Progress, Step

_THREADS, _STACK_BYTES = 32, 16 * 2**20


def log_failure(error: Exception) -> None:
    logging.getLogger(__name__).error("A job failed", exc_info=error)


class _Signals(WorkerBaseSignals):
    reported = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.stopping = Event()

    @Slot()
    def stop(self) -> None:
        self.stopping.set()


class _Worker(WorkerBase):
    """Runs a function. A generator worker would swallow the RuntimeError that torch raises."""

    def __init__(self, work: Callable[[Progress], Any], done: Callable[[Any], None]) -> None:
        super().__init__(SignalsClass=_Signals)
        self._function, self.done = work, done
        self.warned.connect(lambda warning: warnings.showwarning(*warning))

    def work(self) -> Any:
        # superqt turns on every warning in the process, and napari would pop each one up.
        with suppress(ValueError):
            warnings.filters.remove(("always", None, Warning, None, 0))  # type: ignore[attr-defined]
        return self._function(Progress(self.reported.emit, self.signals.stopping))

    def quit(self) -> None:
        """napari calls this as it quits, and then waits for the work to end."""
        self.signals.stop()


atexit.register(_Worker.await_workers)  # A script can end without Qt's own quit.


class Runner(QObject):
    """A job that is superseded is stopped, and its result is dropped."""

    busy_changed = Signal(bool)
    stepped = Signal(object)
    epoch_ended = Signal(object)
    failed = Signal(object)

    def __init__(self, owner: QObject, failed: Callable[..., object] = log_failure) -> None:
        super().__init__(owner)
        self.failed.connect(failed)
        self._worker: _Worker | None = None
        # With Qt's one thread a core, a thumbnail would wait for training to end. And on macOS
        # its stacks are smaller than Python's own.
        pool = QThreadPool.globalInstance()
        pool.setMaxThreadCount(max(pool.maxThreadCount(), _THREADS))
        pool.setStackSize(max(pool.stackSize(), _STACK_BYTES))

    @property
    def busy(self) -> bool:
        return self._worker is not None

    def start(self, work: Callable[[Progress], Any], done: Callable[[Any], None]) -> None:
        """Run `work` on a thread, then `done` on this one."""
        self.cancel()
        self._worker = worker = _Worker(work, done)
        worker.reported.connect(self._reported)
        worker.returned.connect(self._returned)
        worker.errored.connect(self._errored)
        self.destroyed.connect(worker.signals.stop)
        worker.start()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        """The work may still return what it has so far."""
        if self._worker:
            self._worker.quit()

    def abandon(self) -> None:
        """Stop, and never deliver: what the job was for has gone."""
        self.cancel()
        self._worker = None
        self.busy_changed.emit(False)

    def _heard(self) -> _Worker | None:
        """The worker whose signal is being handled, unless it has been superseded."""
        return self._worker if self._worker and self.sender() is self._worker.signals else None

    @Slot(object)
    def _reported(self, event: Step | Epoch) -> None:
        if worker := self._heard():
            if isinstance(event, Epoch):
                self.epoch_ended.emit(event)
            elif not worker.signals.stopping.is_set():
                self.stepped.emit(event)

    @Slot(object)
    def _returned(self, value: Any) -> None:
        if worker := self._heard():
            self.abandon()
            worker.done(value)

    @Slot(object)
    def _errored(self, error: Exception) -> None:
        if self._heard():
            self.abandon()
            self.failed.emit(error)
