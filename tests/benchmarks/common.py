"""What the benchmarks share."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import napari_histograph as hg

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


def generated(folder, size, seed, mpp=0.5):
    """A slide whose tiles repeat. Nothing in Histograph looks for repeats."""
    path = folder / f"slide-{size}-{seed}-{mpp}.svs"
    if not path.exists():
        tool("make_slide.py", path, "--size", size, "--seed", seed, "--mpp", mpp)
    return path


def trained(folder, device="cpu"):
    """A DiffPool model at 0.5 µm."""
    if not (folder / "model").exists():
        tool("make_cohort.py", folder / "cohort", "--tiles", 4, "--images", 30)
        hg.train(folder / "cohort/train", folder / "model", slide_mpp=0.5, device=device)
    return folder / "model"


def options(description):
    """Those that every part of the suite takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=0, help="for the generated slides")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(__file__).resolve().parents[2] / ".benchmarks",
        help="keeps generated slides and the peers' environments",
    )
    return parser
