"""The time of each step, and the peak memory, for one generated slide of any size."""

import argparse
import resource
import time

import numpy as np
import torch
from common import timed, tool, workspace

import napari_histograph as hg


def recall(result):
    """Of the eight nearest patches of each of 300, how many the graph has as candidate edges."""
    features, pairs = torch.from_numpy(result.features.values), result.graph.pairs
    found = []
    for patch in range(0, len(features), len(features) // 300 + 1):
        nearest = torch.cdist(features[patch, None], features)[0].topk(9, largest=False).indices
        found.append(np.isin(nearest[1:], pairs[(pairs == patch).any(axis=1)]).mean())
    return np.mean(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=32768)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--formats", nargs="*", default=["geojson", "png", "report", "ome-zarr"])
    args = parser.parse_args()

    with workspace() as folder:
        slide, model, out = folder / "slide.svs", folder / "model", folder / "out"
        tool("make_slide.py", slide, "--size", args.size, "--seed", 7)
        tool("make_cohort.py", folder, "--tiles", 4, "--images", 30)
        hg.train(folder / "train", model, slide_mpp=0.5, device=args.device)
        print(f"open: {timed(hg.info, slide)[1]:.2f} s")
        found, seconds = timed(hg.find_patches, slide)
        print(f"tissue and {len(found.grid):,} patches: {seconds:.2f} s")
        stages = {}
        progress = hg.Progress(lambda step: stages.setdefault(step.stage, time.perf_counter()))
        result = hg.classify(model, slide, device=args.device, progress=progress)
        ends = [*stages.values(), time.perf_counter()]
        for (stage, start), end in zip(stages.items(), ends[1:], strict=True):
            print(f"{stage.lower()}: {end - start:.2f} s")
        print(f"true neighbours among the edges: {recall(result):.1%}")
        seconds = timed(hg.predict, model, slide, out, device=args.device)[1]
        print(f"predict and save, from cached features: {seconds:.2f} s")
        for format in args.formats:
            print(f"{format}: {timed(hg.export, out / 'slide', format, out / format)[1]:.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main()
