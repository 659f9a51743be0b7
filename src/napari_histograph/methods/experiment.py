"""One config on one cohort: its slides are read once, and may then be learnt from many times."""

from collections.abc import Container
from functools import cache
from pathlib import Path

import numpy as np

import napari_histograph
from napari_histograph.cohort.checks import CheckedCohort, require_trainable
from napari_histograph.cohort.split import deal_folds, hold_out
from napari_histograph.features.appearance import Appearance, appearance, feature_appearance
from napari_histograph.files.cache import CHECKPOINTS, cache_folder
from napari_histograph.files.discovery import stem
from napari_histograph.files.identity import digest
from napari_histograph.files.spill import Spill
from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.methods.method import FittedModel, Method
from napari_histograph.methods.pooling.method import PoolingMethod
from napari_histograph.methods.tiles.method import TileMethod
from napari_histograph.models.card import read_card
from napari_histograph.models.normal_class import candidates
from napari_histograph.progress import Progress
from napari_histograph.results.result import Result
from napari_histograph.slides.slide import Slide
from napari_histograph.training.loop import Fit, fit
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification

_MOST_NETWORKS = 10
EARLIER_MODEL = "It started from an earlier model. If that saw these patients, scores are too high."


@cache
def code_version() -> str:
    """Of the source itself. A number raised by hand would one day be forgotten."""
    files = sorted(Path(napari_histograph.__file__).parent.rglob("*.py"))
    return digest(*(path.read_bytes() for path in files if "_napari" not in path.parts[-4:]))


class Experiment:
    def __init__(self, found: CheckedCohort, spill: Spill) -> None:
        self.found, self._spill, settings = require_trainable(found), spill, found.settings
        candidates(found.classes, settings.normal_class)  # A wrong name fails now.
        self.method: Method = (TileMethod if settings.votes else PoolingMethod)(found, spill)
        # What each slide is judged by, and what a model keeps besides, to judge feature files by.
        self.appearances: list[Appearance] = []
        self.spare_appearances: list[Appearance] = []

    def gather(self, progress: Progress, earlier: "Experiment | None" = None) -> None:
        """Read the slides, unless an `earlier` one on the same slides has. Any that fail leave."""
        if earlier and self.method.share(earlier.method):
            self.appearances = earlier.appearances
            return

        def add(slide: Slide, result: Result, part: Progress) -> None:
            pixels = {} if self.found.feature_spec else appearance(slide, result)
            described = self.method.add(slide, result, part)
            features = feature_appearance(described) if described.features else {}
            self.appearances.append(pixels or features)
            self.spare_appearances.append(features if pixels else {})

        if earlier:  # What it kept makes room, in memory and on disk.
            del earlier.method
            self._spill.clear()
        self.found = require_trainable(self.found.visit(add, self.method.stage, progress))

    @property
    def task(self) -> Classification:
        return Classification.of(self.found)

    @property
    def order(self) -> list[int]:
        """The slides by their own names: neither folders nor a sheet's order may move a call."""
        headers = [self.found.headers[record.slide] for record in self.found.cohort.records]
        keys = [(stem(header.path.name), header.fingerprint) for header in headers]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def split(self, seed: int, test: Container[int] = ()) -> Split:
        """Set some slides aside for validation or, for an ensemble, each part in turn."""
        task, config = self.task, self.method.config
        slides = [index for index in self.order if index not in test]
        strata, groups = ([each[n] for n in slides] for each in (task.strata, task.groups))
        share, folds = config.validation_share, []
        if share and config.ensemble and not config.votes:
            folds = deal_folds(strata, groups, min(round(1 / share), _MOST_NETWORKS), seed)
        folds = folds or [hold_out(strata, groups, share, seed)]
        return Split(slides, [np.array(slides)[held].tolist() for held in folds], seed)

    def key(self, split: Split) -> str:
        """Identifies what learning from a split gives."""
        found, method = self.found, self.method
        revisions = [found.headers[record.slide].revision for record in found.cohort.records]
        data = found.contents, revisions, found.classes, found.labels, found.groups
        parts = split.slides, split.folds, split.seed
        return digest(code_version(), method.config.model_dump(), method.inputs, data, parts)

    def checkpoint(self, split: Split) -> Path:
        """Delete it once the outcome is safe. Until then, the same run resumes from it."""
        return cache_folder() / CHECKPOINTS / f"{self.key(split)}.pt"

    def start(self, split: Split, progress: Progress) -> LinearStart:
        return self.method.start(self.task.in_order_of(split.slides), split, progress)

    def fit(self, start: LinearStart, progress: Progress) -> tuple[FittedModel, Fit]:
        task, method = self.task, self.method
        module = method.module(start, progress.preliminary())
        outcome = fit(module, task, method.config, progress, self.checkpoint(start.split))
        return method.fitted(module.network, task, start), outcome

    @property
    def seen(self) -> set[str]:
        """The marks of the slides that an earlier model, which this starts from, learnt from."""
        start = self.found.settings.start_from
        return set(read_card(start).seen if start else ())
