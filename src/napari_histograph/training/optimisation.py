"""The steps of one epoch, and all the state that they change."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.optim.swa_utils import get_ema_multi_avg_fn

from napari_histograph.progress import Progress
from napari_histograph.settings import TrainingSettings
from napari_histograph.training.module import TrainingModule

_AVERAGED_EPOCHS = 2
_WARM_UP = 0.03


def _real_values(network: nn.Module) -> list[Tensor]:
    return [value for value in network.state_dict().values() if value.is_floating_point()]


class Optimisation:
    """`average` is a running average of the weights: it is what gets validated and kept."""

    def __init__(self, module: TrainingModule, settings: TrainingSettings) -> None:
        self.module, self.settings, self.optimiser = module, settings, module.optimiser()
        device = next(module.network.parameters()).device
        # Halve the rate after two epochs without a lower training loss.
        self.plateau = ReduceLROnPlateau(self.optimiser, factor=0.5, patience=1)
        self.scaler = torch.GradScaler(device.type, enabled=module.dtype == torch.float16)
        self.average = copy.deepcopy(module.network).eval().requires_grad_(False)

    @torch.backends.cudnn.flags(enabled=True, deterministic=True)  # Or a seed would not repeat.
    def epoch(self, number: int, progress: Progress) -> float:
        """Train for one epoch, counted from 1, and return its mean loss."""
        module, settings = self.module, self.settings
        module.network.train()
        averages, currents = _real_values(self.average), _real_values(module.network)
        total: Tensor | float = 0.0
        for step, batch in enumerate(module.batches(number, self.average, progress.silent())):
            progress.report("Training", step / module.steps)
            taken = (number - 1) * module.steps + step + 1
            if module.anneals:
                self._anneal((taken - 0.5) / (settings.epochs * module.steps))
            loss = module.task.loss(batch.logits, batch.targets, batch.weights) + batch.penalty
            self.optimiser.zero_grad()  # Networks of an ensemble that sit a step out stay still.
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimiser)
            self.scaler.update()
            total = total + loss.detach()
            horizon = min(_AVERAGED_EPOCHS * module.steps, 1 + taken / 4)
            decay = 1 - 1 / horizon if settings.averaging else 0.0
            get_ema_multi_avg_fn(decay)(averages, currents, None)
        mean = float(total) / module.steps
        if not module.anneals:
            self.plateau.step(mean)
        return mean

    def _anneal(self, done: float) -> None:
        share = min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        for group in self.optimiser.param_groups:
            group["lr"] = self.settings.learning_rate * share

    def _parts(self) -> tuple[Any, ...]:
        return self.module.network, self.average, self.optimiser, self.plateau, self.scaler

    def state(self) -> list[Any]:
        return [self.module.random.get_state(), *(part.state_dict() for part in self._parts())]

    def restore(self, state: list[Any]) -> None:
        self.module.random.set_state(state[0])
        for part, saved in zip(self._parts(), state[1:], strict=True):
            part.load_state_dict(saved)
