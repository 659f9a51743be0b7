"""One config on one cohort: its slides are read once, and may then be learnt from many times."""

from collections.abc import Container
from dataclasses import replace
from functools import cache
from pathlib import Path

import napari_histograph
from napari_histograph.cohort.checked import CheckedCohort, CheckedRecord
from napari_histograph.cohort.checks import require_trainable
from napari_histograph.features.appearance import appearance
from napari_histograph.features.sources import Source
from napari_histograph.files.cache import CHECKPOINTS, Spill, cache_folder
from napari_histograph.files.discovery import stem
from napari_histograph.files.identity import digest
from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.methods.method import FittedModel, Method
from napari_histograph.methods.pooling.method import PoolingMethod
from napari_histograph.methods.tiles.method import TileMethod
from napari_histograph.models.card import read_card
from napari_histograph.models.normal_class import NormalClass, candidates, find_normal_class
from napari_histograph.progress import Progress
from napari_histograph.results.result import Result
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
    def __init__(self, cohort: CheckedCohort, spill: Spill) -> None:
        self.cohort, self._spill, settings = require_trainable(cohort), spill, cohort.settings
        candidates(list(cohort.classes), settings.normal_class)  # A wrong name fails now.
        self.method: Method = (TileMethod if settings.votes else PoolingMethod)(cohort, spill)

    def gather(self, progress: Progress, earlier: "Experiment | None" = None) -> None:
        """Read the slides, unless an `earlier` one has. Any that fail, for it or now, leave."""
        if earlier:
            self.cohort = replace(earlier.cohort, settings=self.cohort.settings)
            if self.method.share(earlier.method):
                return
            del earlier.method  # What it kept makes room, in memory and on disk.
            self._spill.clear()
        self.cohort = require_trainable(self.cohort.visit(self._add, self.method.stage, progress))

    def _add(
        self, record: CheckedRecord, source: Source, result: Result, progress: Progress
    ) -> CheckedRecord:
        record = replace(record, appearance=appearance(source, result))
        return self.method.add(record, source, result, progress)

    @property
    def task(self) -> Classification:
        return Classification.of(self.cohort)

    @property
    def order(self) -> list[int]:
        """The slides by their own names: neither folders nor a sheet's order may move a call."""
        headers = [record.header for record in self.cohort.records]
        keys = [(stem(header.path.name), header.fingerprint) for header in headers]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def split(self, seed: int, test: Container[int] = ()) -> Split:
        """Set some slides aside for validation or, for an ensemble, each part in turn."""
        task, config = self.task, self.method.config
        slides = [index for index in self.order if index not in test]
        share, folds = config.validation_share, []
        if share and config.ensemble and not config.votes:
            folds = task.folds(slides, min(round(1 / share), _MOST_NETWORKS), seed)
        return Split(slides, folds or [task.hold_out(slides, share, seed)], seed)

    def key(self, split: Split) -> str:
        """Identifies what learning from a split gives."""
        cohort, method = self.cohort, self.method
        revisions = [record.header.revision for record in cohort.records]
        data = cohort.contents, revisions, vars(self.task)
        parts = split.slides, split.folds, split.seed
        return digest(code_version(), method.config.model_dump(), method.inputs, data, parts)

    def checkpoint(self, split: Split) -> Path:
        """Delete it once the outcome is safe. Until then, the same run resumes from it."""
        return cache_folder() / CHECKPOINTS / f"{self.key(split)}.pt"

    def start(self, split: Split, progress: Progress) -> LinearStart:
        return self.method.start(self.task.in_order_of(split.slides), split, progress)

    def normal_class(self, start: LinearStart) -> NormalClass:
        setting = self.method.config.normal_class
        return find_normal_class(start.task.classes, setting, lambda: start.normal)

    def fit(self, start: LinearStart, progress: Progress) -> tuple[FittedModel, Fit]:
        task, method = self.task, self.method
        module = method.module(start, progress.preliminary())
        outcome = fit(module, task, method.config, progress, self.checkpoint(start.split))
        return method.fitted(module, task, self.cohort.records), outcome

    @property
    def seen(self) -> set[str]:
        """The marks of the slides that an earlier model, which this starts from, learnt from."""
        start = self.cohort.settings.start_from
        return set(read_card(start).seen if start else ())
