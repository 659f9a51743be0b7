"""The longest that a real window stands still during each job on a 100,000 px slide.

A timer asks to run every 5 ms, and the longest gap between its runs is the stall. It needs a
display, and is quickest after large_slide.py, whose features it uses.
"""

import os
import time
from itertools import pairwise

import napari
from common import generated, options, trained, workspace
from large_slide import apart
from qtpy.QtCore import QEventLoop, QTimer

from napari_histograph._napari.widgets.common.jobs import JobBar
from napari_histograph._napari.window import furnish


class Watch:
    def __init__(self, widgets):
        self.parts = [bar for widget in widgets for bar in widget.findChildren(JobBar)]
        self.parts.append(widgets[0].workspace)

    def __call__(self, action, until=None, least=0.6):
        """Do the action, and run the window until it is idle, or `until` holds.

        Returns the seconds that it took, and the longest stall.
        """
        loop, timer, beats, busy = QEventLoop(), QTimer(), [time.perf_counter()], []

        def beat():
            beats.append(time.perf_counter())
            if not (until() if until else not any(part.busy for part in self.parts)):
                busy.append(beats[-1])
            elif beats[-1] > max([beats[0], *busy[-1:]]) + least:
                loop.quit()

        timer.timeout.connect(beat)
        timer.start(5)
        QTimer.singleShot(0, action)
        loop.exec()
        timer.stop()
        stall = max(later - earlier for earlier, later in pairwise(beats))
        return max(busy[-1] - beats[0] if busy else 0, stall), stall


def main():
    parser = options(__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    args = parser.parse_args()

    slide = generated(args.folder, args.size, args.seed)
    model = apart(trained, args.folder)  # Apart, so that the first job here has to import torch.
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    widgets = view, train, classify, _ = list(furnish(viewer, None, model).values())
    watcher, space, camera = Watch(widgets), view.workspace, viewer.scene.camera

    def watch(name, *arguments, **limits):
        took, stall = watcher(*arguments, **limits)
        if name:
            print(f"{name}: {took:.2f} s, longest stall {stall:.2f} s")

    watch("", lambda: None)

    watch("open and draw", lambda: (space.open(slide), viewer.screenshot(flash=False)))
    watch("find tissue", view.tissue_button.click)
    with workspace() as folder:
        end = time.perf_counter() + 25
        watch(
            "first 25 s of classifying",
            classify.classify_button.click,
            lambda: time.perf_counter() > end,
        )
        watch("cancel", classify.jobs.cancel_button.click)

        os.environ["HISTOGRAPH_CACHE"] = str(args.folder / "cache")
        watch("classify", classify.classify_button.click)
        for layer in ("Clusters, level 1", "Graph edges"):
            watch(
                f"show {layer}", lambda layer=layer: classify.evidence.shown.setCurrentText(layer)
            )
        camera.center = tuple(
            space.state.result.grid.centres[len(space.state.result.grid) // 2, ::-1] / 2
        )
        watch("zoom in 30 times", lambda: setattr(camera, "zoom", 30 * camera.zoom))
        watch("move the threshold", lambda: view.edges.slider.setValue(30))
        watch("zoom out", viewer.reset_view)
        classify.export.folder.value = folder / "out"
        watch("export", classify.export.button.click)
        watch("", view.brushes.erase_button.click)
        mask = space.overlays.find("tissue")
        watch(
            "follow a brush stroke, and rescore",
            lambda: mask.paint([n // 3 for n in mask.data.shape], 0),
        )

        watch(
            "check a cohort",
            lambda: setattr(train.cohort.folder, "value", args.folder / "cohort/train"),
        )
        train.out.value, train.cohort.patients.value = folder / "m", "Not known, or one slide each"
        watch("train DiffPool", train.train_button.click)
        train.out.value = folder / "n"
        watch("time HC-GCN", lambda: setattr(train.classifier, "value", "HC-GCN"), least=1.5)
        end = time.perf_counter() + 15
        watch(
            "first 15 s of training HC-GCN",
            train.train_button.click,
            lambda: time.perf_counter() > end,
        )
        watch("cancel", train.jobs.cancel_button.click)
    viewer.close()


if __name__ == "__main__":
    main()
