"""The tutorial names only controls and pictures that there are."""

import re
from pathlib import Path

from qtpy.QtWidgets import QAbstractButton, QLabel

from napari_histograph._napari.window import WIDGETS

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


def test_each_control_and_picture_of_the_tutorial_exists(window):
    text = PAGE.read_text(encoding="utf-8")
    parts = (
        part
        for d in window.docks
        for kind in (QAbstractButton, QLabel)
        for part in d.findChildren(kind)
    )
    shown = {re.sub(r"^[▸▾] | \(.*\)$", "", part.text()) for part in parts}
    # A tool's button says "Done" only while the tool is in hand.
    assert set(re.findall(r"\*\*(.+?)\*\*", text)) - shown - set(WIDGETS) == {"Done"}
    assert all((PAGE.parent / name).exists() for name in re.findall(r"images/\w+\.jpg", text))
