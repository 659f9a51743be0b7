"""Review a folder by keyboard in a real window, and be killed without warning.

    python reviewer.py RESULTS KEY...

After each key it prints the slide that the key was pressed on.
"""

import os
import signal
import sys
import time

import napari
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_histograph._napari.window import furnish

results, *keys = sys.argv[1:]
viewer = napari.Viewer()
review = furnish(viewer, results, None)["Review"]
viewer.window._qt_window.activateWindow()
for key in keys:
    end = time.monotonic() + 60
    while not (review.workspace.state.result and QApplication.focusWidget()) or review.queue.busy:
        assert time.monotonic() < end
        QTest.qWait(10)
    name = review.workspace.state.document.folder.name
    if len(key) > 1:  # A note, and then the key.
        QTest.keyClick(QApplication.focusWidget(), "n")
        QTest.keyClicks(QApplication.focusWidget(), key[1:])
        QTest.keyClick(QApplication.focusWidget(), "\r")
    QTest.keyClick(QApplication.focusWidget(), key[0])
    print(name, flush=True)
os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
