"""Time and peak memory as slides grow. Each step runs in a process of its own."""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import generated, options, timed, trained, workspace

import napari_histograph as hg


def peak():
    """In GB. Linux only."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def extract(slide, out, device):
    tissue = timed(hg.find_patches, slide)[1]
    done = hg.extract(slide, out, device=device)
    return (
        f"{done.patches:,} patches; tissue {tissue:.1f} s; extraction {done.seconds:.0f} s, "
        f"{peak():.2f} GB, of which features {done.patches * 2048 / 1e9:.2f}"
    )


def predict(model, slide, out, device):
    run = hg.predict
    seconds = timed(run, model, slide, out, device=device)[1]
    figures = [f"from cached features, graph, call and saving {seconds:.1f} s, {peak():.2f} GB"]
    for format in ("geojson", "png", "report", "ome-zarr"):
        figures.append(
            f"{format} {timed(hg.export, out / slide.stem, format, out / format)[1]:.1f} s"
        )
    return "; ".join(figures)


def recall(slide, out):
    """Of the eight nearest patches of each of 300, how many the graph has as candidate edges."""
    import h5py
    import torch

    with h5py.File(out / f"{slide.stem}.h5") as file:
        features = torch.from_numpy(file["features"][:])
    pairs, found = hg.load_result(out / slide.stem).graph.pairs, []
    for patch in range(0, len(features), len(features) // 300 + 1):
        nearest = torch.cdist(features[patch, None], features)[0].topk(9, largest=False).indices
        found.append(np.isin(nearest[1:], pairs[(pairs == patch).any(axis=1)]).mean())
    return f"true neighbours among the edges {np.mean(found):.1%}"


def apart(step, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(step, *arguments).result()


def main():
    parser = options(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[8192, 17_500, 55_000, 100_000])
    args = parser.parse_args()

    for words in (["--help"], ["info", generated(args.folder, args.sizes[-1], args.seed)]):
        command = [sys.executable, "-m", "napari_histograph", *words]
        runs = [timed(subprocess.check_output, command)[1] for _ in range(5)]
        print(f"histograph {words[0]}: {np.median(runs):.2f} s")
    with workspace() as out:
        model, cache = trained(args.folder, args.device), args.folder / "cache"
        shutil.rmtree(cache, ignore_errors=True)
        os.environ["HISTOGRAPH_CACHE"] = str(cache)  # It stays, for the window's benchmark.
        for size in args.sizes:
            slide, place = generated(args.folder, size, args.seed), out / str(size)
            print(f"{size:,} px: {apart(extract, slide, place, args.device)}")
            print(f"  {apart(predict, model, slide, place, args.device)}")
            print(f"  {apart(recall, slide, place)}")


if __name__ == "__main__":
    main()
