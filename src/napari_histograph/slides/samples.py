"""The synthetic cohort and slide, drawn on first use."""

from pathlib import Path

import numpy as np

from napari_histograph.files.cache import cache_folder
from napari_histograph.progress import Progress
from napari_histograph.slides.synthetic import draw_field, draw_slide, write_pyramid

_PATIENTS, _FIELD = 32, 672
_SLIDE = (4096, 3072)


def samples_folder() -> Path:
    return cache_folder() / "demo"


def sample_slide(folder: Path) -> Path:
    path = folder / "synthetic-slide.ome.tif"
    if not path.exists():
        write_pyramid(draw_slide(*_SLIDE, np.random.default_rng(_PATIENTS))[0], path)
    return path


def sample_cohort(folder: Path, progress: Progress) -> Path:
    """A folder of class/patient/slide."""
    cohort = folder / "synthetic-cohort"
    for number in range(_PATIENTS):
        progress.report("Drawing a synthetic cohort", number / _PATIENTS)
        tumour, name = bool(number % 2), f"synthetic-{number:02}"
        path = cohort / ("tumour" if tumour else "normal") / name / f"{name}.ome.tif"
        if not path.exists():
            write_pyramid(draw_field(_FIELD, tumour, np.random.default_rng(number)), path)
    return cohort
