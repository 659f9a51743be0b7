"""Quarters a second from an unopened slide to its file, against the network on ready tensors."""

from statistics import median

import numpy as np
import torch
from common import generated, options, timed, workspace

import napari_histograph as hg
from napari_histograph.features.encoders.encoder import make_encoder
from napari_histograph.features.encoders.network import encode
from napari_histograph.settings import ExtractSettings


def network_alone(settings, batches=60):
    encoder = make_encoder(settings, settings)
    batch = encoder.empty_batch(encoder.batches(2**15, 112)[0].stop, 112)
    batch.copy_(torch.randint(256, batch.shape))
    seconds = timed(lambda: list(encode(encoder, lambda _: batch, range(batches))))[1]
    return batches * len(batch) / seconds


def main():
    args = options(__doc__).parse_args()
    settings = ExtractSettings(device=args.device)
    network_alone(settings, 4)
    # A scanner's 40x is seldom 0.25 µm exactly, and then costs more to resample.
    for mpp in (0.5, 0.25, 0.2527):
        slide = generated(args.folder, round(8192 / round(mpp, 2)), args.seed, mpp)
        origins = hg.find_patches(slide).grid.origins
        corners = origins + 112 * np.indices((2, 2)).reshape(2, -1).T[:, None]
        quarters, runs = len(np.unique(corners.reshape(-1, 2), axis=0)), []
        for _ in range(3):
            limit = network_alone(settings)
            with workspace() as folder:
                rate = quarters / timed(hg.extract, slide, folder, device=args.device)[1]
            runs.append((rate, limit, rate / limit))
        rate, limit, share = map(median, zip(*runs, strict=True))
        print(f"{mpp} µm: {rate:.0f} of {limit:.0f} quarters/s = {share:.0%}")


if __name__ == "__main__":
    main()
