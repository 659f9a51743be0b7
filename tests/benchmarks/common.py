"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

SHARED = Path(os.environ.get("HISTOGRAPH_SHARED", Path(__file__).resolve().parents[3] / "shared"))


def tool(name, *arguments, python=sys.executable):
    """Run one of the shared tools, and return what it printed."""
    command = [python, SHARED / "tools" / name, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@contextmanager
def workspace():
    """A temporary folder with an empty feature cache, so that nothing is timed from a cache."""
    earlier = os.environ.get("HISTOGRAPH_CACHE", "")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HISTOGRAPH_CACHE"] = str(Path(folder, "cache"))
        yield Path(folder)
    os.environ["HISTOGRAPH_CACHE"] = earlier


def timed(work, *arguments, **options):
    start = time.perf_counter()
    value = work(*arguments, **options)
    return value, time.perf_counter() - start
