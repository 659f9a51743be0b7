"""Patches a second from an unopened slide to features, beside the peers.

As for the peers, imports and loading the network are not timed. Ours includes writing the cache
and the .h5 file. Each peer is installed in an environment of its own.
"""

import json
import subprocess
import sys
from statistics import median

import torch
from common import SHARED, generated, options, timed, tool, workspace

import napari_histograph as hg

PEERS = {
    "lazyslide": ["lazyslide", "timm", f"torch=={torch.__version__.partition('+')[0]}"],
    "tiatoolbox": ["tiatoolbox>=2"],
}
REAL = SHARED / "data/slides/cmu-1-small-region.svs"


def environment(folder, peer):
    python = folder / peer / "bin/python"
    if not (folder / peer / "ready").exists():
        for command in (
            [sys.executable, "-m", "venv", folder / peer],
            [python, "-m", "pip", "install", "--quiet", "uv"],
            [python, "-m", "uv", "pip", "install", "--quiet", "openslide-bin", *PEERS[peer]],
        ):
            subprocess.run(command, check=True)
        (folder / peer / "ready").touch()
    return python


def theirs(peer, slide, overlap, args):
    arguments = [peer, slide, "--stride", round(224 * (1 - overlap)), "--device", args.device]
    printed = tool("time_peer.py", *arguments, python=environment(args.folder, peer))
    return json.loads(printed.splitlines()[-1])["patches_per_second"]


def ours(slide, repeats=3, **settings):
    """The median rate, after a run that loads the network."""
    rates = []
    for path in [REAL if REAL.exists() else slide, *[slide] * repeats]:
        with workspace() as folder:
            done, seconds = timed(hg.extract, path, folder, **settings)
        rates.append(done.patches / seconds)
    return median(rates[1:])


def main():
    args = options(__doc__).parse_args()
    usual = generated(args.folder, 8192, args.seed)
    for name, slide, overlap in (
        ("generated, 50% overlap", usual, 0.5),
        ("generated, no overlap", usual, 0),
        ("generated at 0.25 µm, 50% overlap", generated(args.folder, 16384, args.seed, 0.25), 0.5),
        ("CMU-1, 50% overlap", REAL, 0.5),
    ):
        peers = {peer: theirs(peer, slide, overlap, args) for peer in PEERS}
        figures = [f"{peer} {rate:.0f}" for peer, rate in peers.items()]
        for precision in ("auto", "float32"):
            rate = ours(slide, overlap=overlap, precision=precision, device=args.device)
            figures.append(f"{precision} {rate:.0f} = {rate / max(peers.values()):.1f}x")
        print(f"{name}: {', '.join(figures)}")


if __name__ == "__main__":
    main()
