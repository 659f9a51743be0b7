"""What a method gives the training loop, and what can be asked of any network."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from napari_histograph.progress import Progress
from napari_histograph.training.metrics import Cost
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification, Predictions


@dataclass(frozen=True)
class Batch:
    """(B, outputs) logits, (B,) targets and weights, and any loss that the method adds."""

    logits: Tensor
    targets: Tensor
    weights: Tensor
    penalty: Tensor | float = 0.0


class TrainingModule(Protocol):
    """A network, with the data that it learns from.

    Attributes:
        steps: in one epoch.
        random: the source of all of its randomness, which a checkpoint saves.
        anneals: the rate follows a cosine to zero. Otherwise it halves when the loss stalls.
        dtype: of the forward pass.
    """

    task: Classification
    split: Split
    steps: int
    random: torch.Generator
    anneals: bool
    dtype: torch.dtype

    @property
    def network(self) -> nn.Module: ...

    def output_layers(self) -> list[nn.Linear]:
        """Those of the network whose rows are the task's outputs."""

    def optimiser(self) -> torch.optim.Optimizer: ...

    def batches(self, epoch: int, average: nn.Module, progress: Progress) -> Iterator[Batch]:
        """One epoch of forward passes. `average` is the network so far, in evaluation mode."""

    def validate(self, average: nn.Module, progress: Progress) -> Tensor:
        """Logits, on the CPU: a row for each validation slide, or for each of their tiles."""

    def predictions(self, logits: Tensor) -> Predictions:
        """What the rows of `validate` say of each slide."""


def last_linear(network: nn.Module) -> nn.Linear:
    return [part for part in network.modules() if isinstance(part, nn.Linear)][-1]


@torch.no_grad()
def cost_of(network: nn.Module, sample: object, times: int = 1) -> Cost:
    """Parameters, and the FLOPs of its products and convolutions. A multiply-add counts two."""
    with FlopCounterMode(display=False) as counter:
        network(sample)
    return Cost(sum(map(Tensor.numel, network.parameters())), times * counter.get_total_flops())
