"""Patches a second from an unopened slide to features, beside the peers and the network alone.

As for the peers, imports and loading the network are not timed. Ours includes writing the cache
and the .h5 file.
"""

import argparse
import json
from statistics import median

import torch
from common import timed, tool, workspace

import napari_histograph as hg
from napari_histograph.features.encoder import make_encoder
from napari_histograph.settings import ExtractSettings


def network_alone(settings):
    """Quarters a second on ready tensors, which also warms the network up."""
    encoder = make_encoder(settings, settings)
    batch = encoder.empty_batch(encoder.batch_length(112), 112)
    batch.copy_(torch.randint(256, batch.shape))
    list(encoder.encode([batch] * 5))
    return 40 * len(batch) / timed(lambda: list(encoder.encode([batch] * 40)))[1]


def ours(slide, options):
    with workspace() as folder:
        done, seconds = timed(hg.extract, slide, folder, **options)
    return done.patches / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=8192)
    parser.add_argument("--mpp", type=float, default=0.5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--overlap", type=float, default=0.5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precisions", nargs="+", default=["auto", "float32"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer", nargs=2, action="append", default=[], metavar=("NAME", "PYTHON"))
    args = parser.parse_args()

    with workspace() as folder:
        slide = folder / "slide.svs"
        tool("make_slide.py", slide, "--size", args.size, "--mpp", args.mpp, "--seed", args.seed)
        rates = []
        for name, python in args.peer:
            stride = round(224 * (1 - args.overlap))
            printed = tool(
                "time_peer.py",
                name,
                slide,
                "--stride",
                stride,
                "--device",
                args.device,
                python=python,
            )
            rates.append(json.loads(printed.splitlines()[-1])["patches_per_second"])
            print(f"{name}: {rates[-1]:,.0f} patches/s")
        for precision in args.precisions:
            options = {"device": args.device, "precision": precision, "overlap": args.overlap}
            limit = network_alone(ExtractSettings(**options))
            rate = median(ours(slide, options) for _ in range(args.repeats))
            ratio = f", {rate / max(rates):.1f}x the faster peer" if rates else ""
            print(
                f"{precision}: {rate:,.0f} patches/s{ratio}; network alone {limit:,.0f} quarters/s"
            )


if __name__ == "__main__":
    main()
