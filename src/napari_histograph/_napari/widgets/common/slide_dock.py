"""What the widgets that work on the open slide have in common."""

from collections import deque
from collections.abc import Callable
from typing import Any

import napari_histograph as api
from napari_histograph._napari.io.opening import ask_for_slide
from napari_histograph._napari.layers import data as layers
from napari_histograph._napari.layers.placement import LayerData
from napari_histograph._napari.widgets.common.forms import setting_field
from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.widgets.common.parts import Dock, TextLabel, in_front
from napari_histograph._napari.workspace import Workspace
from napari_histograph.results.result import Call, Result


class AnalysingDock(Dock):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.workspace, self.jobs = Workspace.of(viewer), JobBar()
        self.state = self.workspace.state
        self._so_far: deque[tuple[Call | None, LayerData | None]] = deque()
        self.state.invalidated.connect(self.jobs.abandon)
        self.state.superseded.connect(self.jobs.abandon)
        self.state.changed.connect(self.refresh)
        self.state.call_outdated.connect(self._repainted)
        self.state.not_saved.connect(self._not_saved)
        self.jobs.runner.stepped.connect(self._show_so_far)
        self.jobs.busy_changed.connect(lambda: self.workspace.overlays.show_so_far(None))

    def refresh(self) -> None:
        """Display the state."""

    def analyse(
        self,
        workflow: Callable[..., Result],
        previewed: bool = True,
        follows: bool = False,
        **options: Any,
    ) -> None:
        """Run a workflow on the open slide, and show the result as layers.

        It is best a lambda that looks the verb up, so that torch is imported off the GUI thread.

        Args:
            previewed: it takes `preview`, and calls that with unfinished results.
            follows: it builds on the open slide's result, whatever picture lies over that.
        """

        def start() -> None:
            if not follows:
                self.workspace.open_picture_in_view()
            self._before_analysis()
            latest: deque[tuple[Call | None, LayerData | None]] = deque(maxlen=1)
            arguments = options | self.workspace.request()
            painting = self.workspace.brush.in_hand  # A preview would cover the mask.
            if previewed:
                arguments["preview"] = lambda part: latest.append(
                    (part.call, None if painting else layers.so_far(part))
                )
            self.state.choose_runtime(options)
            self.state.superseded.emit()  # One analysis at a time, whichever widget began it.
            self._so_far = latest
            self.jobs.start(lambda p: workflow(progress=p, **arguments), self.workspace.take)

        self.jobs.attempt(start)

    def rescore(self, **changes: Any) -> None:
        """Bring the last call up to date, with its own model."""
        if (document := self.state.document) and (earlier := document.called):
            options = self.state.runtime | changes
            self.analyse(lambda **given: api.rescore(earlier, **given), follows=True, **options)

    def find_tissue(self) -> None:
        self.analyse(api.find_patches, previewed=False)

    def reset_painting(self) -> None:
        document = self.state.require_document()
        self.state.forget_painting()
        if (called := document.called) is None:
            self.find_tissue()
        elif called.tissue.repainted:
            self.rescore()
        else:  # The call from before the painting holds again, and needs no model.
            self.analyse(lambda **_: called, previewed=False, follows=True)

    def _before_analysis(self) -> None:
        pass

    def _repainted(self, offer: list[Callable[[], None]]) -> None:
        """The widget that is in front rescores, so that its progress is seen."""
        offer.insert(0 if in_front(self) else len(offer), self.rescore)

    def _not_saved(self, error: Exception) -> None:
        self.jobs.say(f"Not saved. {error}", problem=True)

    def _show_so_far(self) -> None:
        if self._so_far:
            call, layer = self._so_far.pop()
            if call:
                self.jobs.provisional.setText(f"So far: {call.summary()}")
            if not self.workspace.brush.in_hand:
                self.workspace.overlays.show_so_far(layer)


class SlideDock(AnalysingDock):
    """With a way to open a slide, its name, and a field for a pixel size that it lacks."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self.open_button = self.jobs.button("Open a slide…", self._choose_slide)
        self.header = TextLabel()
        self.slide_mpp = setting_field("slide_mpp")
        self.slide_mpp.native.editingFinished.connect(self._before_analysis)

    def refresh(self) -> None:
        document = self.state.document
        self.header.setText(
            f"{document.info.path.name}\n{document.info.summary()}"
            if document
            else "Or drop a slide or a photograph on the window."
        )
        asked = document is not None and document.slide.mpp is None and document.info.positioned
        self.slide_mpp.visible = asked
        self.slide_mpp.value = document.info.mpp if document and asked else None

    def _choose_slide(self) -> None:
        if path := ask_for_slide(self, "Open a slide"):
            self.workspace.open(path)

    def _before_analysis(self) -> None:
        document = self.state.document
        if document and document.slide.mpp is None and not self.slide_mpp.holds(document.info.mpp):
            self.state.give_mpp(self.slide_mpp.value)
