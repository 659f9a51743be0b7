"""What a method gives the training loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor, nn

from napari_histograph.progress import Progress


@dataclass(frozen=True)
class Split:
    """`slides` and `folds` index `labels` and `groups`, and `labels` index `classes`.

    Attributes:
        groups: a number that a patient's slides, and copies of an image, share.
        slides: those that may be learnt from.
        folds: for each network of an ensemble, those of `slides` that it is validated on instead.
        seed: of the training too.
    """

    classes: Sequence[str]
    labels: Sequence[int]
    groups: Sequence[int]
    slides: Sequence[int]
    folds: Sequence[Sequence[int]] = ((),)
    seed: int = 0

    @property
    def validation(self) -> list[int]:
        return [index for fold in self.folds for index in fold]

    @cached_property
    def lessons(self) -> list[list[int]]:
        """What each network is trained on."""
        return [sorted(set(self.slides) - set(fold)) for fold in self.folds]

    @property
    def training(self) -> list[int]:
        """What any network is trained on."""
        return sorted(set().union(*self.lessons))


@dataclass(frozen=True)
class Batch:
    """(B, classes) logits, (B,) labels, any loss that the method adds, and (B,) weights."""

    logits: Tensor
    labels: Tensor
    penalty: Tensor | float = 0.0
    weights: Tensor | float = 1.0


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

    def validate(self, average: nn.Module, progress: Progress) -> Tensor:
        """Logits, on the CPU: a row for each validation slide, or for each of their tiles."""

    def conclude(self, logits: Tensor) -> Verdicts:
        """What the rows of `validate` say of each slide."""

    def temper(self, temperature: float) -> None:
        """Divide the network's logits by this from now on."""
