"""Fit a network: validation, the best epoch kept, and a stop or a kill that loses nothing."""

import copy
import io
import math
import pickle
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from napari_histograph.errors import Cancelled, ModelError
from napari_histograph.files.atomic import whole_file
from napari_histograph.metrics.scores import Calls, score
from napari_histograph.progress import Epoch, Progress
from napari_histograph.settings import TrainingSettings
from napari_histograph.training.calibration import calibrate
from napari_histograph.training.lesson import Lesson, Split, Verdicts
from napari_histograph.training.optimisation import Optimisation, class_weights

# In validation loss. Slides that are all called right would otherwise "improve" to the last epoch.
_LEAST_GAIN = 0.005


@dataclass(frozen=True)
class Fit:
    """How training went. `verdicts` are the kept epoch's on the validation slides, calibrated."""

    history: list[Epoch]
    best_epoch: int
    verdicts: Verdicts | None
    temperature: float
    stopped: bool


@dataclass(frozen=True)
class _Best:
    epoch: int
    loss: float
    weights: dict[str, Any]
    logits: Tensor | None


def fit(
    lesson: Lesson,
    split: Split,
    settings: TrainingSettings,
    progress: Progress,
    checkpoint: Path | None = None,
) -> Fit:
    """Leave the epoch of lowest validation loss in `lesson.network`; with no validation, the last.

    Its logits are scaled to suit the validation slides.
    A stop keeps the best so far, and raises `Cancelled` only if no epoch had finished. A run that
    finds its `checkpoint` goes on from there, and ends as if it had never been interrupted.
    """
    optimisation = Optimisation(lesson, settings)
    validation_labels = [split.labels[index] for index in split.validation]
    history, best = _resume(checkpoint, optimisation) if checkpoint else ([], None)
    for epoch in history:
        progress.listener(epoch)
    stopped = False
    try:
        for number in range(len(history) + 1, settings.epochs + 1):
            if _stalled(history, settings.patience):
                break
            loss = optimisation.epoch(
                number, progress.part("Training", number - 1, settings.epochs)
            )
            logits = None
            if validation_labels:
                logits = lesson.validate(optimisation.average, progress.silent())
            if not math.isfinite(loss) or (logits is not None and not logits.isfinite().all()):
                raise ModelError(
                    f"Training diverged in epoch {number}: the loss is no longer a number. "
                    "Lower the learning rate."
                )
            epoch = Epoch(number, loss, None, None)
            if logits is not None:
                epoch = Epoch(number, loss, *_judge(lesson.conclude(logits), validation_labels))
            history.append(epoch)
            if best is None or epoch.validation_loss is None or epoch.validation_loss < best.loss:
                weights = copy.deepcopy(optimisation.average.state_dict())
                best = _Best(number, epoch.validation_loss or 0, weights, logits)
            if checkpoint:
                _save(checkpoint, optimisation, history, best)
            progress.listener(epoch)
    except Cancelled:
        stopped = True
    if best is None:
        raise Cancelled
    lesson.network.load_state_dict(best.weights)
    lesson.network.eval()
    if (kept := best.logits) is None:
        return Fit(history, best.epoch, None, 1.0, stopped)
    temperature = calibrate(
        lambda t: lesson.conclude(kept / t).log_probabilities, split, len(validation_labels)
    ).temperature
    lesson.temper(temperature)
    return Fit(history, best.epoch, lesson.conclude(kept / temperature), temperature, stopped)


def _stalled(history: Sequence[Epoch], patience: int) -> bool:
    losses = [epoch.validation_loss for epoch in history if epoch.validation_loss is not None]
    return len(losses) > patience and min(losses[:-patience]) - min(losses) < _LEAST_GAIN


def _judge(verdicts: Verdicts, labels: Sequence[int]) -> tuple[float, float]:
    truth, logs = torch.tensor(labels), verdicts.log_probabilities
    loss = nll_loss(logs, truth, class_weights(truth, logs.shape[1]).to(logs.dtype))
    return loss.item(), score(Calls.of(labels, logs.exp().numpy(), verdicts.calls.numpy())).macro_f1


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
