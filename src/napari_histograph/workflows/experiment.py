"""One recipe on one cohort: its slides are read once, and may then be learnt from many times."""

from collections.abc import Container
from functools import cache
from pathlib import Path

import numpy as np

import napari_histograph
from napari_histograph.cohort.split import deal_folds, hold_out
from napari_histograph.features.appearance import Looks, appearance, feature_appearance
from napari_histograph.files.discovery import stem
from napari_histograph.files.identity import digest
from napari_histograph.files.spill import Spill
from napari_histograph.imaging.slide import Slide
from napari_histograph.methods.linear_start import LinearStart
from napari_histograph.methods.normal_class import candidates
from napari_histograph.progress import Progress
from napari_histograph.result import Result
from napari_histograph.storage.cache import CHECKPOINTS, cache_folder
from napari_histograph.storage.card import read_card
from napari_histograph.training.loop import Fit, fit
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification
from napari_histograph.workflows.family import FittedModel, Method
from napari_histograph.workflows.graph_family import GraphMethod
from napari_histograph.workflows.inspection import Inspection, require_trainable
from napari_histograph.workflows.tile_family import TileMethod

_MOST_NETWORKS = 10
EARLIER_MODEL = "It started from an earlier model. If that saw these patients, scores are too high."


@cache
def code_version() -> str:
    """Of the source itself. A number raised by hand would one day be forgotten."""
    files = sorted(Path(napari_histograph.__file__).parent.rglob("*.py"))
    return digest(*(path.read_bytes() for path in files if "_napari" not in path.parts[-4:]))


class Experiment:
    def __init__(self, found: Inspection, spill: Spill) -> None:
        self.found, self._spill, settings = require_trainable(found), spill, found.settings
        candidates(found.classes, settings.normal_class)  # A wrong name fails now.
        self.method: Method = (TileMethod if settings.votes else GraphMethod)(found, spill)
        # What each slide is judged by, and what a model keeps besides, to judge feature files by.
        self.looks: list[Looks] = []
        self.spare_looks: list[Looks] = []

    def gather(self, progress: Progress, earlier: "Experiment | None" = None) -> None:
        """Read the slides, unless an `earlier` one on the same slides has. Any that fail leave."""
        if earlier and self.method.share(earlier.method):
            self.looks = earlier.looks
            return

        def add(slide: Slide, result: Result, part: Progress) -> None:
            pixels = {} if self.found.making else appearance(slide, result)
            described = self.method.add(slide, result, part)
            features = feature_appearance(described) if described.features else {}
            self.looks.append(pixels or features)
            self.spare_looks.append(features if pixels else {})

        if earlier:  # What it kept makes room, in memory and on disk.
            del earlier.method
            self._spill.clear()
        self.found = require_trainable(self.found.visit(add, self.method.stage, progress))

    @property
    def task(self) -> Classification:
        found, balance = self.found, self.method.recipe.balance_patients
        patients = [case.patient for case in found.cohort.cases]
        return Classification(found.classes, found.labels, found.groups, patients, balance)

    @property
    def order(self) -> list[int]:
        """The slides by their own names: neither folders nor a sheet's order may move a call."""
        headers = [self.found.headers[case.slide] for case in self.found.cohort.cases]
        keys = [(stem(header.path.name), header.fingerprint) for header in headers]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def split(self, seed: int, test: Container[int] = ()) -> Split:
        """Set some slides aside for validation or, for an ensemble, each part in turn."""
        task, recipe = self.task, self.method.recipe
        slides = [index for index in self.order if index not in test]
        strata, groups = ([each[n] for n in slides] for each in (task.strata, task.groups))
        share, folds = recipe.validation_share, []
        if share and recipe.ensemble and not recipe.votes:
            folds = deal_folds(strata, groups, min(round(1 / share), _MOST_NETWORKS), seed)
        folds = folds or [hold_out(strata, groups, share, seed)]
        return Split(slides, [np.array(slides)[held].tolist() for held in folds], seed)

    def key(self, split: Split) -> str:
        """Identifies what learning from a split gives."""
        found, method = self.found, self.method
        revisions = [found.headers[case.slide].revision for case in found.cohort.cases]
        data = found.contents, revisions, found.classes, found.labels, found.groups
        parts = split.slides, split.folds, split.seed
        return digest(code_version(), method.recipe.model_dump(), method.inputs, data, parts)

    def checkpoint(self, split: Split) -> Path:
        """Delete it once the outcome is safe. Until then, the same run resumes from it."""
        return cache_folder() / CHECKPOINTS / f"{self.key(split)}.pt"

    def start(self, split: Split, progress: Progress) -> LinearStart:
        return self.method.start(self.task.in_order_of(split.slides), split, progress)

    def fit(self, start: LinearStart, progress: Progress) -> tuple[FittedModel, Fit]:
        task, method = self.task, self.method
        module = method.module(start, progress.preliminary())
        outcome = fit(module, task, method.recipe, progress, self.checkpoint(start.split))
        return method.fitted(module.network, task, start), outcome

    @property
    def seen(self) -> set[str]:
        """The marks of the slides that an earlier model, which this starts from, learnt from."""
        start = self.found.settings.start_from
        return set(read_card(start).seen if start else ())
