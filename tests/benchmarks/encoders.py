"""Patches a second at 50% overlap for each encoder, beside a plain timm loop.

The plain loop reads whole patches with OpenSlide through a DataLoader. On a GPU it has worker
processes, pinned memory and autocast. It is given its patches, and is timed once they flow.
"""

import time
from functools import cache

import openslide
import timm
import torch
from common import generated, options
from extraction import ours
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import normalize, to_tensor

import napari_histograph as hg
from napari_histograph.features.encoders.catalogue import CONVOLUTIONAL
from napari_histograph.threads import cores

opened = cache(openslide.OpenSlide)


class Patches(Dataset):
    def __init__(self, slide):
        self.slide, self.corners = slide, hg.find_patches(slide).grid.coords.tolist()

    def __len__(self):
        return len(self.corners)

    def __getitem__(self, index):
        patch = opened(self.slide).read_region(self.corners[index], 0, (224, 224)).convert("RGB")
        return normalize(to_tensor(patch), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@torch.inference_mode()
def plain(name, slide, device, seconds=10):
    gpu = device.startswith("cuda")
    network = timm.create_model(name, pretrained=True, num_classes=0).eval().to(device)
    workers, length = (cores(), 256) if gpu else (0, 32)
    done, start = 0, None
    for batch in DataLoader(Patches(slide), length, num_workers=workers, pin_memory=gpu):
        with torch.autocast("cuda", enabled=gpu):
            network(batch.to(device, non_blocking=True)).cpu()
        done, start = (done + len(batch), start) if start else (0, time.perf_counter())
        if time.perf_counter() - start > seconds:
            break
    return done / (time.perf_counter() - start)


def main():
    args = options(__doc__).parse_args()
    slide = generated(args.folder, 8192 if args.device == "cpu" else 40_000, args.seed)
    for encoder, name in CONVOLUTIONAL.items():
        theirs = plain(name, slide, args.device)
        rate = ours(slide, 1, encoder=encoder, device=args.device)
        print(f"{encoder}: plain {theirs:.0f}, ours {rate:.0f} = {rate / theirs:.1f}x")


if __name__ == "__main__":
    main()
