"""How long training a network on tiles will take here, found by trying a little of it."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_histograph.errors import SettingsError
from napari_histograph.files.atomic import scratch
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.storage.cache import cache_folder
from napari_histograph.training.lesson import Split
from napari_histograph.workflows.inspection import inspect, require_trainable
from napari_histograph.workflows.tile_family import TileTrainer

_SLIDES_TRIED = 6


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
    found = require_trainable(inspect(Path(cohort), slides, settings, progress))
    cases = found.cohort.cases
    sample = replace(
        found, cohort=replace(found.cohort, cases=cases[:: len(cases) // _SLIDES_TRIED + 1])
    )
    with scratch(cache_folder()) as spill:
        trainer = TileTrainer(found, spill)
        start = time.perf_counter()
        tried = len(sample.visit(trainer.add, trainer.stage, progress).cohort.cases)
        reading = time.perf_counter() - start
        if not tried:
            raise SettingsError("None of the slides that were tried for an estimate has tissue.")
        classes = list(found.cohort.classes)
        everything = Split(
            classes, [n % len(classes) for n in range(tried)], range(tried), range(tried)
        )
        training = trainer.lesson(everything, progress).rehearse(progress)
    return len(cases) / tried * (reading + training)
