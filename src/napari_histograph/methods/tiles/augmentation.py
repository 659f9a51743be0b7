"""The looks that one tile is given in training."""

import torch
from torch import Tensor

_LOOKS_A_BATCH = 4


def augment(tiles: Tensor, jitter: float, random: torch.Generator) -> Tensor:
    """Flips, quarter turns and stain jitter, for (B, 3, S, S) bytes in a random order.

    A few tiles share each look: one call for each tile would cost as much as the network.
    """
    from torchvision.transforms.v2 import functional

    looks = []
    for part in tiles.chunk(_LOOKS_A_BATCH):
        flip, turns, *amounts = torch.rand(8, generator=random).tolist()
        brightness, contrast, saturation, *tint = (1 + jitter * (2 * a - 1) for a in amounts)
        image = functional.horizontal_flip(part) if flip < 0.5 else part
        image = image.rot90(int(4 * turns), dims=(2, 3)) / 255
        # A power of the light that passes is more or less of the stain in that channel.
        image = torch.stack([image[:, n] ** power for n, power in enumerate(tint)], dim=1)
        image = functional.adjust_saturation(image, saturation)
        image = functional.adjust_contrast(image, contrast)
        looks.append(functional.adjust_brightness(image, brightness))
    return torch.cat(looks) * 255
