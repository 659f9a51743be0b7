"""The steps of one epoch, and all the state that they change."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from napari_histograph.progress import Progress
from napari_histograph.settings import TrainingSettings
from napari_histograph.training.lesson import Lesson

_AVERAGED_EPOCHS = 2
_WARM_UP = 0.03


def class_weights(labels: Tensor, classes: int = 0) -> Tensor:
    """Inverse frequency, scaled so that the mean weight of a label is one."""
    counts = labels.bincount(minlength=classes)
    return (counts > 0) * len(labels) / (counts.count_nonzero() * counts.clamp(min=1))


def _real_values(network: nn.Module) -> list[Tensor]:
    return [value for value in network.state_dict().values() if value.is_floating_point()]


class Optimisation:
    """`average` is a running average of the weights: it is what gets validated and kept."""

    def __init__(self, lesson: Lesson, settings: TrainingSettings) -> None:
        self.lesson, self.settings = lesson, settings
        device = next(lesson.network.parameters()).device
        self.class_weights = class_weights(torch.tensor(lesson.labels)).to(device)
        self.optimiser = lesson.optimiser()
        # Halve the rate after two epochs without a lower training loss.
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimiser, factor=0.5, patience=1
        )
        self.scaler = torch.GradScaler(device.type, enabled=lesson.dtype == torch.float16)
        self.average = copy.deepcopy(lesson.network).eval().requires_grad_(False)

    @torch.backends.cudnn.flags(enabled=True, deterministic=True)  # Or a seed would not repeat.
    def epoch(self, number: int, progress: Progress) -> float:
        """Train for one epoch, counted from 1, and return its mean loss."""
        lesson, settings = self.lesson, self.settings
        lesson.network.train()
        averages, currents = _real_values(self.average), _real_values(lesson.network)
        total: Tensor | float = 0.0
        for step, batch in enumerate(lesson.batches(number, self.average, progress.silent())):
            progress.report("Training", step / lesson.steps)
            taken = (number - 1) * lesson.steps + step + 1
            if lesson.anneals:
                self._anneal((taken - 0.5) / (settings.epochs * lesson.steps))
            losses = cross_entropy(batch.logits.float(), batch.labels, reduction="none")
            # torch's weighted mean divides by the weights, which undoes them in a batch of one.
            loss = (
                losses * self.class_weights[batch.labels] * batch.weights
            ).mean() + batch.penalty
            self.optimiser.zero_grad()  # Networks of an ensemble that sit a step out stay still.
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimiser)
            self.scaler.update()
            total = total + loss.detach()
            horizon = min(_AVERAGED_EPOCHS * lesson.steps, 1 + taken / 4)
            torch._foreach_lerp_(averages, currents, 1 / horizon if settings.averaging else 1.0)
        mean = float(total) / lesson.steps
        if not lesson.anneals:
            self.plateau.step(mean)
        return mean

    def _anneal(self, done: float) -> None:
        share = min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        for group in self.optimiser.param_groups:
            group["lr"] = self.settings.learning_rate * share

    def _parts(self) -> tuple[Any, ...]:
        return self.lesson.network, self.average, self.optimiser, self.plateau, self.scaler

    def state(self) -> list[Any]:
        return [self.lesson.random.get_state(), *(part.state_dict() for part in self._parts())]

    def restore(self, state: list[Any]) -> None:
        self.lesson.random.set_state(state[0])
        for part, saved in zip(self._parts(), state[1:], strict=True):
            part.load_state_dict(saved)
