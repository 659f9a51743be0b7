"""Fit a network: class weights, validation, the best epoch kept, and a stop that loses nothing."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from napari_histograph.errors import Cancelled, ModelError
from napari_histograph.metrics import Scores, macro_f1, score
from napari_histograph.progress import Epoch, Progress
from napari_histograph.settings import TrainingSettings

_AVERAGED_EPOCHS = 2


@dataclass(frozen=True)
class Batch:
    """(B, classes) logits, (B,) labels, and any loss that the method adds."""

    logits: Tensor
    labels: Tensor
    penalty: Tensor | float = 0.0


class Lesson(Protocol):
    """What a method gives the loop."""

    @property
    def network(self) -> nn.Module: ...

    @property
    def steps(self) -> int:
        """In one epoch."""

    def optimiser(self) -> torch.optim.Optimizer: ...

    def batches(self) -> Iterator[Batch]:
        """One epoch of forward passes, in a seeded order."""

    def logits(self, network: nn.Module, progress: Progress) -> Tensor:
        """(validation slides, classes), from a copy of `self.network` in evaluation mode."""


@dataclass(frozen=True)
class Fit:
    """How training went. `scores` are the kept epoch's, on the validation slides."""

    history: list[Epoch]
    best_epoch: int
    scores: Scores | None
    stopped: bool


def fit(
    lesson: Lesson,
    training_labels: Sequence[int],
    validation_labels: Sequence[int],
    settings: TrainingSettings,
    progress: Progress,
) -> Fit:
    """Leave the epoch of lowest validation loss in `lesson.network`; with no validation, the last.

    A stop keeps the best so far. It raises `Cancelled` only if no epoch had finished.
    """
    run = _Run(lesson, training_labels, settings)
    truth = torch.tensor(validation_labels)
    history: list[Epoch] = []
    best, best_loss, best_epoch, best_logits, stopped = None, math.inf, 0, None, False
    try:
        for number in range(1, settings.epochs + 1):
            share = progress.part("Training", number - 1, settings.epochs)
            epoch, logits = Epoch(number, run.epoch(share), None, None), None
            if validation_labels:
                with torch.no_grad():
                    logits = lesson.logits(run.average, progress.silent()).cpu()
                loss = (cross_entropy(logits, truth, class_weights(truth, logits.shape[1]))).item()
                epoch = Epoch(
                    number, epoch.training_loss, loss, macro_f1(validation_labels, logits.numpy())
                )
            if not math.isfinite(epoch.training_loss + (epoch.validation_loss or 0)):
                raise ModelError(
                    f"Training diverged in epoch {number}: the loss is no longer a number. "
                    "Lower the learning rate."
                )
            history.append(epoch)
            if epoch.validation_loss is None or epoch.validation_loss < best_loss:
                best, best_epoch = copy.deepcopy(run.average.state_dict()), number
                best_loss, best_logits = epoch.validation_loss or 0.0, logits
            progress.listener(epoch)
            if number - best_epoch >= settings.patience:
                break
    except Cancelled:
        stopped = True
    if best is None:
        raise Cancelled
    lesson.network.load_state_dict(best)
    lesson.network.eval()
    scores = (
        None
        if best_logits is None
        else score(validation_labels, best_logits.double().softmax(dim=1).numpy())
    )
    return Fit(history, best_epoch, scores, stopped)


def class_weights(labels: Tensor, classes: int = 0) -> Tensor:
    """Inverse frequency, scaled so that the mean weight of a label is one."""
    counts = labels.bincount(minlength=classes)
    return (counts > 0) * len(labels) / (counts.count_nonzero() * counts.clamp(min=1))


class _Run:
    """The optimiser's state, and a running average of the weights, which is what gets kept."""

    def __init__(self, lesson: Lesson, labels: Sequence[int], settings: TrainingSettings) -> None:
        self.lesson, self.settings = lesson, settings
        self.parameters: list[Tensor] = list(lesson.network.parameters())
        self.weights = class_weights(torch.tensor(labels)).to(self.parameters[0].device)
        self.optimiser = lesson.optimiser()
        # Halve the rate after two epochs without a lower training loss.
        self.schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimiser, factor=0.5, patience=1
        )
        self.average = copy.deepcopy(lesson.network).eval()
        self.steps_taken = 0

    def epoch(self, progress: Progress) -> float:
        self.lesson.network.train()
        averages: list[Tensor] = list(self.average.parameters())
        total: Tensor | float = 0.0
        for step, batch in enumerate(self.lesson.batches()):
            progress.report("Training", step / self.lesson.steps)
            losses = cross_entropy(batch.logits.float(), batch.labels, reduction="none")
            # torch's weighted mean divides by the weights, which undoes them in a batch of one.
            loss = (losses * self.weights[batch.labels]).mean() + batch.penalty
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            total = total + loss.detach()
            self.steps_taken += 1
            horizon = min(_AVERAGED_EPOCHS * self.lesson.steps, 1 + self.steps_taken / 4)
            with torch.no_grad():
                torch._foreach_lerp_(
                    averages, self.parameters, 1 / horizon if self.settings.averaging else 1.0
                )
        mean = float(total) / self.lesson.steps
        self.schedule.step(mean)
        return mean
