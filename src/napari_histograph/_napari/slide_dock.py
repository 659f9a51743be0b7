"""What the widgets that work on the open slide have in common."""

from collections import deque
from collections.abc import Callable
from typing import Any

import napari_histograph as api
from napari_histograph._napari import layers
from napari_histograph._napari.forms import setting_field, typed
from napari_histograph._napari.jobs import JobBar
from napari_histograph._napari.parts import Dock
from napari_histograph._napari.placement import LayerData
from napari_histograph._napari.workspace import Workspace
from napari_histograph.errors import HistographError
from napari_histograph.progress import Progress
from napari_histograph.result import Result
from napari_histograph.settings import Runtime, resolve


class SlideDock(Dock):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.workspace, self.jobs = Workspace.of(viewer), JobBar()
        self.slide_mpp = setting_field("slide_mpp")
        self.slide_mpp.native.editingFinished.connect(lambda: self.attempt(self._give_mpp))
        self.workspace.invalidated.connect(self.jobs.abandon)
        self.workspace.changed.connect(self.refresh)
        self._so_far: deque[LayerData] = deque()
        self.jobs.runner.stepped.connect(self._show_so_far)
        self.jobs.busy_changed.connect(lambda _: self.workspace.show_so_far(None))

    def refresh(self) -> None:
        """Show the state of the workspace."""
        document = self.workspace.document
        asked = document is not None and document.slide.mpp is None
        self.slide_mpp.visible = asked
        self.slide_mpp.value = f"{document.info.mpp or ''}" if document and asked else ""

    def attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except HistographError as error:
            self.jobs.say(str(error), problem=True)

    def analyse(self, workflow: str, **options: Any) -> None:
        """Run a workflow on the open slide, and show the result as layers."""

        def start() -> None:
            self._give_mpp()
            arguments = options | self.workspace.request()
            latest: deque[LayerData] = deque(maxlen=1)
            self._so_far = latest
            if workflow != "find_patches":
                arguments["preview"] = lambda result: latest.append(layers.so_far(result))

            def work(progress: Progress) -> tuple[Result, dict[str, LayerData]]:
                # Looked up here, so that torch is imported off the GUI thread.
                result = getattr(api, workflow)(progress=progress, **arguments)
                return result, layers.overlays(result)

            self.jobs.start(work, lambda found: self.workspace.show(*found))

        self.attempt(start)

    def _show_so_far(self) -> None:
        if self._so_far:
            self.workspace.show_so_far(self._so_far.pop())

    def _give_mpp(self) -> None:
        document = self.workspace.document
        if document and document.slide.mpp is None:
            self.workspace.give_mpp(resolve(Runtime, slide_mpp=typed(self.slide_mpp)).slide_mpp)
