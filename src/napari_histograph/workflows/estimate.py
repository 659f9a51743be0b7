"""How long training a network on tiles will take here, found by trying a little of it."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_histograph.cohort.checked import check_cohort
from napari_histograph.cohort.checks import require_trainable
from napari_histograph.errors import SettingsError
from napari_histograph.files.cache import spill
from napari_histograph.keywords import takes
from napari_histograph.methods.tiles.method import TileMethod
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification

_SLIDES_TRIED = 6


@takes(Settings)
def estimate(
    cohort: str | Path,
    *,
    slides: str | Path | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> float:
    """The seconds that `train` would take with these arguments, for a method whose tiles vote."""
    settings, progress = resolve(Settings, **options), progress or Progress()
    if not settings.votes:
        raise SettingsError(f"{settings.method} ends when it stops improving, so has no estimate.")
    checked = require_trainable(check_cohort(Path(cohort), slides, settings, progress))
    records = checked.records
    sample = replace(checked, records=records[:: len(records) // _SLIDES_TRIED + 1])
    with spill() as room:
        method = TileMethod(checked, room)
        start = time.perf_counter()
        tried = len(sample.visit(method.add, method.stage, progress).records)
        reading = time.perf_counter() - start
        if not tried:
            raise SettingsError("None of the slides that were tried for an estimate has tissue.")
        classes = list(checked.classes)
        task = Classification(classes, [n % len(classes) for n in range(tried)], range(tried))
        # With no guesses to compare, names alone say whether tiles will have to be ranked.
        guess = replace(method.start(task, Split(range(tried)), progress), normals=())
        training = method.module(guess, progress).rehearse(progress)
    return len(records) / tried * (reading + training)
