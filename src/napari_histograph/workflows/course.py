"""One recipe on one cohort: its slides are read once, and may then be learnt from many times."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_histograph import __version__
from napari_histograph.cohort.split import deal_folds, hold_out
from napari_histograph.features.appearance import Looks, appearance, feature_appearance
from napari_histograph.files.identity import digest
from napari_histograph.imaging.slide import Slide
from napari_histograph.progress import Progress
from napari_histograph.result import Result
from napari_histograph.storage.cache import CHECKPOINTS, cache_folder
from napari_histograph.storage.card import read_card
from napari_histograph.training.lesson import Lesson, Split
from napari_histograph.training.loop import Fit, fit
from napari_histograph.workflows.family import Trainer
from napari_histograph.workflows.graph_family import GraphTrainer
from napari_histograph.workflows.inspection import Inspection, require_trainable
from napari_histograph.workflows.tile_family import TileTrainer

_MOST_NETWORKS = 10
EARLIER_MODEL = "It started from an earlier model. If that saw these patients, scores are too high."


@dataclass(frozen=True)
class Learnt:
    """Delete `checkpoint` once the outcome is safe. Until then, the same run resumes from it."""

    lesson: Lesson
    fit: Fit
    checkpoint: Path


class Course:
    def __init__(self, found: Inspection, scratch: Path) -> None:
        self.found, self.scratch = require_trainable(found), scratch
        self.trainer: Trainer = (TileTrainer if found.settings.votes else GraphTrainer)(
            found, scratch
        )
        # What each slide is judged by, and what a model keeps besides, to judge feature files by.
        self.looks: list[Looks] = []
        self.spare_looks: list[Looks] = []

    def gather(self, progress: Progress, earlier: "Course | None" = None) -> None:
        """Read the slides, unless an `earlier` course on the same ones has. Any that fail leave."""
        if earlier and self.trainer.share(earlier.trainer):
            self.looks, self.scratch = earlier.looks, earlier.scratch
            return

        def add(slide: Slide, result: Result, part: Progress) -> None:
            pixels = {} if self.found.making else appearance(slide, result)
            described = self.trainer.add(slide, result, part)
            features = feature_appearance(described) if described.features else {}
            self.looks.append(pixels or features)
            self.spare_looks.append(features if pixels else {})

        self.found = require_trainable(self.found.visit(add, self.trainer.stage, progress))

    def split(self, slides: list[int], seed: int) -> Split:
        """Set some of these slides aside for validation or, for an ensemble, each part in turn."""
        found, recipe = self.found, self.trainer.recipe
        labels, groups = ([each[n] for n in slides] for each in (found.labels, found.groups))
        share, folds = recipe.validation_share, []
        if share and recipe.ensemble and not recipe.votes:
            folds = deal_folds(labels, groups, min(round(1 / share), _MOST_NETWORKS), seed)
        held = [
            np.array(slides)[f].tolist() for f in folds or [hold_out(labels, groups, share, seed)]
        ]
        return Split(found.classes, found.labels, found.groups, slides, held, seed)

    def key(self, split: Split) -> str:
        """Identifies what learning from a split gives."""
        parts = split.classes, split.labels, split.groups, split.slides, split.folds, split.seed
        recipe = self.trainer.recipe.model_dump()
        return digest(__version__, recipe, self.trainer.inputs, self.found.contents, parts)

    def learn(self, split: Split, progress: Progress) -> Learnt:
        checkpoint = cache_folder() / CHECKPOINTS / f"{self.key(split)}.pt"
        lesson = self.trainer.lesson(split, progress.preliminary())
        return Learnt(
            lesson, fit(lesson, split, self.trainer.recipe, progress, checkpoint), checkpoint
        )

    @property
    def seen(self) -> set[str]:
        """The marks of the slides that an earlier model, which this starts from, learnt from."""
        start = self.found.settings.start_from
        return set(read_card(start).seen if start else ())
