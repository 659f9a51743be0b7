"""Opens the slides of a worklist, each prepared before it is asked for."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from qtpy.QtCore import QObject

from napari_histograph._napari.io.opening import Prepared, prepare
from napari_histograph._napari.state.runner import Runner
from napari_histograph._napari.workspace import Workspace


class SlideQueue(QObject):
    """`failed` gets the error of a slide that was asked for. What was open then stays open."""

    def __init__(self, owner: QObject, workspace: Workspace, failed: Callable[..., None]) -> None:
        super().__init__(owner)
        self._workspace, self._waiting = workspace, Runner(self, failed)
        self._pool = ThreadPoolExecutor(1, "ahead")
        self._ahead: dict[Path, Future[Prepared]] = {}

    @property
    def busy(self) -> bool:
        return self._waiting.busy

    def open(self, folder: Path, moved: Path | None = None) -> None:
        future = self._ahead.pop(folder, None)
        if moved or future is None or (future.done() and future.exception()):
            self.expect([])
            future = self._pool.submit(self._prepare, folder, moved)
        if future.done() and not future.exception():
            self._waiting.abandon()
            self._workspace.enter(future.result())
        else:
            self._waiting.start(lambda _: future.result(), self._workspace.enter)

    def expect(self, folders: Iterable[Path | None]) -> None:
        """Prepare these, and forget any others."""
        earlier, self._ahead = self._ahead, {}
        for folder in dict.fromkeys(filter(None, folders)):
            known = earlier.pop(folder, None)
            self._ahead[folder] = known or self._pool.submit(self._prepare, folder)
        for future in earlier.values():
            future.cancel()

    def _prepare(self, folder: Path, moved: Path | None = None) -> Prepared:
        self._workspace.state.wait_for_disk()
        return prepare(folder, moved)
