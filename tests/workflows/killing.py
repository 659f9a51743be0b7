"""Run a workflow, kill it at chosen moments, and run it again. It prints what differs.

    python killing.py WORKFLOW MOMENTS FOLDER ARGUMENT...

A moment is just before an operation on a file, which is where a kill can do harm. Each run is a
fork of this process, so that torch is imported once.
"""

import os
import random
import signal
import sys
import traceback
from itertools import count
from pathlib import Path

import timm  # noqa: F401

import napari_histograph as hg

OPERATIONS = ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir", "shutil.rmtree")
name, moments, root, *arguments = sys.argv[1:]
workflow = getattr(hg, name)
options = {
    "train": {"encoder": "texture", "method": "attention", "epochs": 3, "validation_share": 0.5},
    "extract": {"encoder": "texture"},
}.get(name, {})


def run(folder, kill_at=None):
    """The exit status. A run that ends by itself notes how many moments it had."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    passed = count()

    def hook(event, details):
        if event in OPERATIONS and str(details[0]).startswith(root) and next(passed) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    os.environ["HISTOGRAPH_CACHE"] = str(folder / "cache")
    sys.addaudithook(hook)
    try:
        # A model that was finished just before the kill is replaced by the same one.
        again = {"overwrite": True} if name == "train" and (folder / "out").exists() else {}
        assert not workflow(*arguments, folder / "out", **options, **again).failures
        (folder / "moments").write_text(str(next(passed)))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def contents(folder):
    paths = [*(folder / "out").rglob("*"), *folder.rglob(".histograph-*")]
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in paths}


unbroken = Path(root, "unbroken")
assert run(unbroken) == 0
expected = contents(unbroken)
for moment in random.Random(0).sample(range(int((unbroken / "moments").read_text())), int(moments)):
    folder = Path(root, str(moment))
    statuses, found = (run(folder, moment), run(folder)), contents(folder)
    differing = [str(path) for path in expected | found if found.get(path) != expected.get(path)]
    print(moment, "same" if (statuses, differing) == ((-9, 0), []) else (statuses, differing))
