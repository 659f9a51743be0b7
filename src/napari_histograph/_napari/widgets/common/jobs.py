"""Long work as the user sees it: progress, time left, Cancel, and plain messages."""

import time
from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QProgressBar, QPushButton, QWidget

from napari_histograph._napari.state.runner import Runner, log_failure
from napari_histograph._napari.widgets.common.parts import TextLabel, button, lay_out, row
from napari_histograph.errors import Cancelled, HistographError, OccupiedError
from napari_histograph.progress import Progress, Step

_BAR_STEPS = 1000


class JobBar(QWidget):
    """Shows a `Runner`'s job, and takes no room when it has nothing to say."""

    def __init__(self, quiet: bool = False) -> None:
        """A `quiet` bar shows only what goes wrong: its jobs are over in a moment."""
        super().__init__()
        self._quiet = quiet
        self.bar, self.message, self.provisional = QProgressBar(), TextLabel(), TextLabel()
        self.cancel_button = button("Cancel", self.cancel)
        self.replace_button = button("Replace it", self._overwrite)
        self._running = row(self.bar, self.cancel_button)
        lay_out(self, self._running, self.message, self.replace_button, self.provisional)
        self.runner = Runner(self, self.show_error)
        self.abandon, self.busy_changed = self.runner.abandon, self.runner.busy_changed
        self._replace: Callable[..., None] | None = None
        self._stage, self._stage_began = "", 0.0
        self.runner.busy_changed.connect(self._show_busy)
        self.runner.stepped.connect(self._show_step)
        self._show_busy(False)

    @property
    def busy(self) -> bool:
        return self.runner.busy

    def start(
        self,
        work: Callable[[Progress], Any],
        done: Callable[[Any], None],
        *,
        replace: Callable[..., None] | None = None,
    ) -> None:
        """Run `work` on a thread, then `done` on this one.

        If it would have overwritten something, the user is offered `replace(overwrite=True)`.
        """
        self._replace, self._stage = replace, ""
        self.bar.setRange(0, 0)
        self.cancel_button.setText("Cancel")
        self.runner.start(work, done)

    def cancel(self) -> None:
        if self.busy:
            self.runner.cancel()
            self.say("Stopping…")

    def button(self, text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
        """One whose errors are shown here."""
        return button(text, lambda: self.attempt(action), tip)

    def attempt(self, action: Callable[..., object], *arguments: object) -> None:
        """Do something quick on this thread, and show any error as a job's."""
        try:
            action(*arguments)
        except HistographError as error:
            self.say(str(error), problem=True)

    def say(self, text: str, problem: bool = False) -> None:
        self.message.setText(text)
        self.message.set_problem(problem)
        self.replace_button.hide()
        self.setVisible(bool(text))

    def show_error(self, error: Exception) -> None:
        if isinstance(error, OccupiedError) and self._replace:
            self.say(f"{error.path}: {error.cause}.", problem=True)
            self.replace_button.show()
        elif isinstance(error, HistographError):
            self.say(str(error), problem=not isinstance(error, Cancelled))
        else:
            log_failure(error)
            self.say(f"Unexpected fault. {type(error).__name__}: {error}", problem=True)

    def _overwrite(self) -> None:
        self.attempt(lambda: self._replace and self._replace(overwrite=True))

    def _show_step(self, step: Step) -> None:
        if step.stage != self._stage:
            self._stage, self._stage_began = step.stage, time.monotonic()
        self.bar.setRange(0, _BAR_STEPS)
        self.bar.setValue(round(step.fraction * _BAR_STEPS))
        self.say(step.stage + time_left(time.monotonic() - self._stage_began, step.fraction))

    def _show_busy(self, busy: bool) -> None:
        self.provisional.setText("")
        shown = busy and not self._quiet
        self._running.setVisible(shown)
        self.say("Starting…" if shown else "")


def time_left(elapsed: float, fraction: float) -> str:
    if elapsed < 1 or fraction <= 0:
        return "…"
    return f": about {duration(elapsed * (1 - fraction) / fraction)} left"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
