"""A training step replayed as one CUDA graph.

HC-GCN has thousands of small kernels, and launching them one by one leaves a GPU idle.
"""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn


def replayed(network: nn.Module, sample: Tensor) -> Callable[[Tensor], Tensor]:
    """The network's forward and backward pass for inputs shaped like `sample`.

    Call it in the mode, and under the autocast (with its cache off), that will be replayed.
    """
    before = [buffer.clone() for buffer in network.buffers()]
    # Recording runs the network a few times. Any trace of that would change a resumed run.
    with torch.random.fork_rng([sample.device]), torch.cuda.device(sample.device):
        replay = torch.cuda.make_graphed_callables(nn.Sequential(network), (sample.clone(),))
    for buffer, value in zip(network.buffers(), before, strict=True):
        buffer.copy_(value)
    return cast(nn.Module, replay)
