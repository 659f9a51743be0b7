"""How large a network is, and how much arithmetic it does."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


@torch.no_grad()
def cost_of(network: nn.Module, sample: object) -> tuple[int, int]:
    """Parameters, and the FLOPs of its products and convolutions. A multiply-add counts two."""
    with FlopCounterMode(display=False) as counter:
        network(sample)
    return sum(values.numel() for values in network.parameters()), counter.get_total_flops()
