"""How soon the next of 500 slides shows, whether memory grows, and how soon a correction is called.

The results are copies of those of a few generated slides. It needs a display.
"""

import shutil
import time
from statistics import median

import napari
import numpy as np
import psutil
from common import generated, options, trained, workspace
from qtpy.QtTest import QTest

import napari_histograph as hg
from napari_histograph._napari.window import furnish

_LOOK_MS = 700  # A brisk reviewer's time on a slide.


def wait_for(condition):
    while not condition():
        QTest.qWait(2)


def main():
    parser = options(__doc__)
    parser.add_argument("--size", type=int, default=17_500)
    args = parser.parse_args()

    with workspace() as out:
        slides = [generated(args.folder, args.size, args.seed + n) for n in range(2)]
        names = list(hg.predict(trained(args.folder), slides, out / "few").calls)
        for number in range(500):
            shutil.copytree(out / "few" / names[number % 2], out / f"results/{number:03}")
        viewer = napari.Viewer()
        viewer.window.resize(1400, 900)
        review = furnish(viewer, None, None)["Review"]
        review.parent().raise_()
        space, start = review.workspace, time.perf_counter()
        review.batch.choose(out / "results")
        wait_for(lambda: space.state.result)
        print(f"list 500 and open the first: {time.perf_counter() - start:.2f} s")
        print(f"patches on it: {len(space.state.result.grid):,}")

        seconds, memory = [], []
        for _ in range(100):
            QTest.qWait(_LOOK_MS)
            before, start = space.state.document, time.perf_counter()
            review.accept_button.click()
            wait_for(lambda before=before: space.state.document is not before)
            viewer.screenshot(flash=False)  # The slide and its evidence have then been drawn.
            seconds.append(time.perf_counter() - start)
            memory.append(psutil.Process().memory_info().rss / 1e9)
        print(f"next slide: median {median(seconds):.2f} s, longest {max(seconds):.2f} s")
        print("peak GB in each 20 switches:", np.reshape(memory, (5, 20)).max(axis=1).round(2))

        wait_for(lambda: not space.busy)
        review.brushes.erase_button.click()
        runs = []
        for column in (0.25, 0.3, 0.35):
            mask, before, start = (
                space.overlays.find("tissue"),
                space.state.result.call,
                time.perf_counter(),
            )
            mask.paint(np.array(mask.data.shape) * (0.45, column), 0)

            def called(before=before):
                return space.state.result.call not in (None, before)

            wait_for(lambda: review.jobs.provisional.text() or called())
            first = time.perf_counter() - start
            wait_for(called)
            runs.append((first, time.perf_counter() - start))
            wait_for(lambda: not space.busy)
        first, final = np.median(runs, axis=0)
        print(f"stroke to provisional call {first:.2f} s, to the final one {final:.2f} s")
        viewer.close()


if __name__ == "__main__":
    main()
