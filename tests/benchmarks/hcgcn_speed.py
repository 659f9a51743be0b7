"""Tiles a second in training and in inference, beside a plain eager float32 HC-GCN.

Ours is timed as the product runs it, from bytes, and in training with its augmentation.
"""

import argparse
import sys
from pathlib import Path
from statistics import median

import numpy as np
import torch
from common import timed, workspace

from napari_histograph.features.encoders.device import pick_precision
from napari_histograph.files.cache import Spill
from napari_histograph.methods.tiles.first_guess import first_guess
from napari_histograph.methods.tiles.hcgcn import HCGCN
from napari_histograph.methods.tiles.networks import TileNetwork
from napari_histograph.methods.tiles.store import TileStore
from napari_histograph.methods.tiles.training import VotingModule
from napari_histograph.methods.tiles.voter import Voter
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.training.optimisation import Optimisation
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification

sys.path.append(str(Path(__file__).parents[1]))
import plain_hcgcn


def plain(settings, device, tiles):
    model = HCGCN(8, settings).to(device)
    optimiser = torch.optim.AdamW(model.parameters())
    batches = (tiles.permute(0, 3, 1, 2).contiguous() / 255).split(settings.batch_size)
    labels = torch.zeros(settings.batch_size, dtype=torch.long, device=device)

    def learn():
        model.train()
        for batch in batches:
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(
                plain_hcgcn.network(model, batch.to(device)), labels
            )
            loss.backward()
            optimiser.step()
        loss.item()

    @torch.no_grad()
    def look():
        model.eval()
        return [plain_hcgcn.network(model, batch.to(device)).cpu() for batch in batches]

    return learn, look


def ours(settings, device, tiles, folder):
    dtype = pick_precision(settings.precision, device)
    store = TileStore(Spill(folder, 2**40), settings.tile_size)
    store.add(np.zeros(len(tiles), int), [(np.arange(len(tiles)), tiles.numpy())])
    network = TileNetwork(settings, 8).to(device, memory_format=torch.channels_last)
    guess = first_guess(store, Classification("abcdefgh", [0], [0]), Split([0]), (), Progress())
    module = VotingModule(network, store, guess, settings, dtype, None)
    optimisation, voter = Optimisation(module, settings), Voter(network, dtype, settings.tile_size)
    return (
        lambda: optimisation.epoch(1, Progress()),
        lambda: [voter(batch) for batch in tiles.split(voter.batch_length)],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset")
    parser.add_argument("--precision")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tiles", type=int, default=128)
    args = parser.parse_args()

    settings = resolve(Settings, method="hcgcn", preset=args.preset, precision=args.precision)
    device, side = torch.device(args.device), settings.tile_size
    tiles = torch.randint(256, (args.tiles, side, side, 3), dtype=torch.uint8)
    with workspace() as folder:
        jobs = plain(settings, device, tiles), ours(settings, device, tiles, folder)
        for name, pair in zip(("training", "inference"), zip(*jobs, strict=True), strict=True):
            rounds = [[args.tiles / timed(job)[1] for job in pair] for _ in range(4)][1:]
            slow, fast = map(median, zip(*rounds, strict=True))
            print(f"{name}: plain {slow:,.0f} tiles/s, ours {fast:,.0f}, {fast / slow:.1f}x")


if __name__ == "__main__":
    main()
