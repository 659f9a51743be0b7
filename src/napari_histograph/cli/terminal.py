"""What the terminal shows: progress on standard error, and the outcome on standard output."""

import json
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import rich.progress
import typer
from rich.console import Console

from napari_histograph.errors import SlideError
from napari_histograph.progress import Epoch, Progress, Step


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage. Ctrl-C asks the work to stop, and a second Ctrl-C ends it at once."""
    bars = rich.progress.Progress(console=Console(stderr=True), redirect_stdout=False)

    def show(event: Step | Epoch) -> None:
        if isinstance(event, Epoch):
            bars.console.print(event.summary(), highlight=False)
            return
        if not bars.tasks or bars.tasks[-1].description != event.stage:
            finish()
            bars.add_task(event.stage, total=1)
        bars.update(bars.task_ids[-1], completed=event.fraction)

    def finish() -> None:
        for task in bars.task_ids[-1:]:
            bars.update(task, completed=1)

    def interrupt(*_: object) -> None:
        progress.stop.set()
        signal.signal(signal.SIGINT, usual)

    progress = Progress(show)
    usual = signal.signal(signal.SIGINT, interrupt)
    try:
        with bars:
            yield progress
            finish()
    finally:
        signal.signal(signal.SIGINT, usual)


def conclude(
    as_json: bool,
    facts: Mapping[str, object],
    lines: Iterable[str],
    failures: Sequence[SlideError] = (),
) -> None:
    """Print the outcome, and leave with status 1 if any slide failed."""
    for failure in failures:
        print(f"Failed: {failure}", file=sys.stderr)
    if as_json:
        print(json.dumps({**facts, "failures": list(map(str, failures))}, default=str))
    else:
        print(*lines, sep="\n")
    if failures:
        raise typer.Exit(1)
