"""What a method gives the training loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from napari_histograph.progress import Progress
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
