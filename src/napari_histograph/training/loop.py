"""Fit a network: validation, the best epoch kept, and a stop or a kill that loses nothing."""

import copy
import io
import math
import pickle
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from napari_histograph.errors import Cancelled, ModelError
from napari_histograph.files.atomic import whole_file
from napari_histograph.progress import Epoch, Progress
from napari_histograph.settings import TrainingSettings
from napari_histograph.training.metrics import Scores
from napari_histograph.training.module import TrainingModule
from napari_histograph.training.optimisation import Optimisation
from napari_histograph.training.task import Calibration, Classification, Predictions

# In validation loss. Slides that are all called right would otherwise "improve" to the last epoch.
_LEAST_GAIN = 0.005


@dataclass(frozen=True)
class Fit:
    """How training went.

    Attributes:
        scores: the kept epoch's on the validation slides, if there were any.
        at_chance: whether luck explains those.
    """

    history: list[Epoch]
    best_epoch: int
    stopped: bool
    calibration: Calibration
    scores: Scores | None
    at_chance: bool


@dataclass(frozen=True)
class _Best:
    epoch: int
    loss: float
    weights: dict[str, Any]
    logits: Tensor | None


def fit(
    module: TrainingModule,
    task: Classification,
    settings: TrainingSettings,
    progress: Progress,
    checkpoint: Path | None = None,
) -> Fit:
    """Leave the epoch of lowest validation loss in `module.network`; with no validation, the last.

    Its outputs are then calibrated, and in the order of `task`, which the module's need not be.
    A stop keeps the best so far, and raises `Cancelled` only if no epoch had finished. A run that
    finds its `checkpoint` goes on from there, and ends as if it had never been interrupted.
    """
    history, best, stopped = _epochs(module, settings, progress, checkpoint)
    module.network.load_state_dict(best.weights)
    module.network.eval()
    slides, order = module.split.validation, list(map(module.task.classes.index, task.classes))

    def predictions(temperature: float) -> Predictions:
        assert best.logits is not None
        return module.predictions(best.logits / temperature)

    found = module.task.calibrate(
        lambda temperature: predictions(temperature).log_probabilities, slides, module.split.slides
    )
    for layer in module.output_layers():
        for values in layer.parameters():
            values.data = values.data[order] / found.temperature
    scores = (
        task.scores(predictions(found.temperature).reordered(order), slides) if slides else None
    )
    at_chance = scores is not None and task.at_chance(scores, found)
    calibration = replace(found, thresholds=[found.thresholds[label] for label in order])
    return Fit(history, best.epoch, stopped, calibration, scores, at_chance)


def _epochs(
    module: TrainingModule, settings: TrainingSettings, progress: Progress, checkpoint: Path | None
) -> tuple[list[Epoch], _Best, bool]:
    """The history, the best epoch, and whether the user stopped it."""
    optimisation = Optimisation(module, settings)
    history, best = _resume(checkpoint, optimisation) if checkpoint else ([], None)
    for epoch in history:
        progress.listener(epoch)
    try:
        while len(history) < settings.epochs and not _stalled(history, settings.patience):
            part = progress.part("Training", len(history), settings.epochs)
            epoch, logits = _epoch(optimisation, len(history) + 1, part)
            history.append(epoch)
            if best is None or epoch.validation_loss is None or epoch.validation_loss < best.loss:
                weights = copy.deepcopy(optimisation.average.state_dict())
                best = _Best(epoch.number, epoch.validation_loss or 0, weights, logits)
            if checkpoint:
                _save(checkpoint, optimisation, history, best)
            progress.listener(epoch)
    except Cancelled:
        if best is None:
            raise
        return history, best, True
    assert best is not None
    return history, best, False


def _epoch(
    optimisation: Optimisation, number: int, progress: Progress
) -> tuple[Epoch, Tensor | None]:
    module, loss = optimisation.module, optimisation.epoch(number, progress)
    task, slides = module.task, module.split.validation
    logits = module.validate(optimisation.average, progress.silent()) if slides else None
    if not math.isfinite(loss) or (logits is not None and not logits.isfinite().all()):
        raise ModelError(
            f"Training diverged in epoch {number}: the loss is no longer a number. "
            "Lower the learning rate."
        )
    if logits is None:
        return Epoch(number, loss, None, None), None
    found = module.predictions(logits)
    held_out = task.loss(found.log_probabilities, task.targets(slides), task.weights(slides))
    return Epoch(number, loss, held_out.item(), task.scores(found, slides).macro_f1), logits


def _stalled(history: Sequence[Epoch], patience: int) -> bool:
    losses = [epoch.validation_loss for epoch in history if epoch.validation_loss is not None]
    return len(losses) > patience and min(losses[:-patience]) - min(losses) < _LEAST_GAIN


def _save(path: Path, optimisation: Optimisation, history: list[Epoch], best: _Best) -> None:
    state = optimisation.state(), list(map(astuple, history)), tuple(vars(best).values())
    torch.save(state, content := io.BytesIO())  # Given a file, it hides a full disk.
    with whole_file(path) as temporary:
        temporary.write_bytes(content.getbuffer())


def _resume(path: Path, optimisation: Optimisation) -> tuple[list[Epoch], _Best | None]:
    try:
        state, history, best = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):  # Absent or damaged.
        return [], None
    optimisation.restore(state)
    return [Epoch(*epoch) for epoch in history], _Best(*best)
