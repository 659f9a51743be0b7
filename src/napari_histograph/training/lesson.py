"""What a method gives the training loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from napari_histograph.progress import Progress


@dataclass(frozen=True)
class Split:
    """`training` and `validation` index `labels`, which index `classes`."""

    classes: Sequence[str]
    labels: Sequence[int]
    training: Sequence[int]
    validation: Sequence[int]


@dataclass(frozen=True)
class Batch:
    """(B, classes) logits, (B,) labels, and any loss that the method adds."""

    logits: Tensor
    labels: Tensor
    penalty: Tensor | float = 0.0


@dataclass(frozen=True)
class Verdicts:
    """(slides, classes) and (slides,), on the CPU. A voted call need not be the likeliest class."""

    log_probabilities: Tensor
    calls: Tensor


class Lesson(Protocol):
    """
    Attributes:
        steps: in one epoch.
        labels: those that an epoch shows, from which classes are weighted.
        random: the source of all of its randomness, which a checkpoint saves.
        anneals: the rate follows a cosine to zero. Otherwise it halves when the loss stalls.
        dtype: of the forward pass.
    """

    steps: int
    labels: Sequence[int]
    random: torch.Generator
    anneals: bool
    dtype: torch.dtype

    @property
    def network(self) -> nn.Module: ...

    def optimiser(self) -> torch.optim.Optimizer: ...

    def batches(self, epoch: int, average: nn.Module, progress: Progress) -> Iterator[Batch]:
        """One epoch of forward passes. `average` is the network so far, in evaluation mode."""

    def validate(self, average: nn.Module, progress: Progress) -> Verdicts: ...
